"""Validates the sections that are used as they are written: gates, the cache, benchmarks, clients and deploys."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path, PurePosixPath

from tiercel.config import paths, schema
from tiercel.config.absence import Absence, owned
from tiercel.config.footprints import size_in_bytes
from tiercel.config.model import LEVELS, Workspace
from tiercel.config.validation import ConfigError, check_known, check_name, check_variables, subkey
from tiercel.tree import Subtrees, relative

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def check_sections(workspace: Workspace) -> None:
    root, config = workspace.root, workspace.config
    if config.footprint is not None:
        check_known(config.footprint, workspace.footprints, "footprint", "a footprint")
    if paths.inside(root, config.coverage.dir, "coverage.dir") == root:
        raise ConfigError("coverage.dir", "must be a folder below the workspace, not the workspace itself.")
    _check_releases(config, workspace.absence)
    _check_gates(workspace)
    _check_audit(config.audit)
    _check_cache(workspace.absence, config)
    _check_benchmarks(root, config)


def _check_gates(workspace: Workspace) -> None:
    gates, generated = workspace.config.gates, workspace.absence.generated
    for level in gates.levels:
        check_known(level, LEVELS, "gates.levels", "a level")
    for domain in gates.domains:
        check_known(domain, workspace.code_domains, "gates.domains", "a domain")
    for pattern in gates.paths:
        # Every command loads the configuration, so a pattern that is plainly sound is not followed to its end.
        plain = not os.path.isabs(pattern) and ".." not in pattern
        if not (plain and any(paths.find_glob(workspace.root, pattern))):
            paths.expand(workspace.root, [pattern], "gates.paths", generated)
    paths.expand(workspace.root, gates.not_sources, "gates.not-sources", generated)
    for kind, sections in (("levels", gates.levels), ("domains", gates.domains), ("paths", gates.paths)):
        for name, thresholds in sections.items():
            if thresholds.statements is None and thresholds.branches is None:
                raise ConfigError(subkey(f"gates.{kind}", name), 'sets no floor. Give it "statements" or "branches".')
    if gates.baseline is not None:
        path = paths.inside(workspace.root, gates.baseline, "gates.baseline")
        if path.suffix != ".json":
            raise ConfigError("gates.baseline", f'names "{gates.baseline}", but must name a .json file.')
    elif gates.patch == "baseline":
        raise ConfigError("gates.patch", 'is "baseline", but there is none. Set baseline = "coverage/baseline.json".')


def _check_audit(audit: schema.Audit) -> None:
    if not audit.mirror and audit != schema.Audit():
        key = "exceptions" if audit.exceptions else "mirror-levels"
        raise ConfigError(f"audit.{key}", "has no effect without mirror = true. Set that, or take it out.")
    for level in audit.mirror_levels:
        check_known(level, LEVELS, "audit.mirror-levels", "a level")


def _check_cache(absence: Absence, config: schema.Config) -> None:
    cache_max_age(config)
    cache_max_size(config)
    for id, project in config.projects.items():
        key = f"{subkey('projects', id)}.inputs"
        for pattern in project.inputs:
            # A pattern may match nothing today, but a typo in its folder would never match.
            paths.inside(absence.root, pattern, key)
            fixed = takewhile(lambda part: not glob.has_magic(part), PurePosixPath(pattern).parts)
            paths.existing(absence.root, "/".join(fixed) or ".", key, absence.generated)


def cache_max_age(config: schema.Config) -> float | None:
    """For how many seconds a result may be reused; None for no limit."""
    if config.cache_max_age is None:
        return None
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", config.cache_max_age.strip().lower()):
        return float(found[1]) * _SECONDS[found[2]]
    raise ConfigError("cache-max-age", f'must be a time such as "90m", "12h" or "7d", not "{config.cache_max_age}".')


def cache_max_size(config: schema.Config) -> int:
    """How many bytes the cache may hold."""
    if size := size_in_bytes(config.cache_max_size):
        return size
    raise ConfigError("cache-max-size", f'must be a size such as "500MiB", not "{config.cache_max_size}".')


def _check_benchmarks(root: Path, config: schema.Config) -> None:
    for name, case in config.benchmarks.items():
        check_name(name, key := subkey("benchmarks", name))
        paths.inside(root, case.cwd, f"{key}.cwd")
        check_variables(case.set, f"{key}.set")
        for opponent in case.opponents:
            check_name(opponent, subkey(f"{key}.opponents", opponent))
        if name in case.opponents:
            raise ConfigError(subkey(f"{key}.opponents", name), "has the name of its benchmark. Give it another.")


def _check_releases(config: schema.Config, absence: Absence) -> None:
    for name, client in config.clients.items():
        check_name(name, subkey("clients", name))
        _check_docs(client.docs, absence, f"clients.{name}.docs")
    targets: dict[str, str] = {}
    for name, deploy in config.deploys.items():
        check_name(name, subkey("deploys", name))
        if deploy.product is not None:
            check_known(deploy.product, config.products, f"deploys.{name}.product", "a product")
        _check_clients(config, deploy, f"deploys.{name}.clients")
        _check_ships(config, absence, deploy, f"deploys.{name}.ships")
        for key, target in (("publish", deploy.publish), ("publish-private", deploy.publish_private)):
            if target is not None and not target.strip():
                raise ConfigError(f"deploys.{name}.{key}", "is empty. Name a git remote or a folder.")
            if target and targets.setdefault(os.path.normpath(target), name) != name:
                other = targets[os.path.normpath(target)]
                raise ConfigError(f"deploys.{name}.{key}", f'is also the target of "{other}". Give each its own.')


def check_products(root: Path, config: schema.Config) -> None:
    """Each product owns plain paths that no other product owns."""
    claims = []
    for name, product in config.products.items():
        check_name(name, subkey("products", name))
        for text in product.owns:
            path = _plain_path(root, text, key := f"products.{name}.owns")
            if path == root / "pyproject.toml":
                raise ConfigError(key, f'names "{text}", which holds the table and so belongs to no product.')
            claims.append((name, path))
    owners = {path: name for name, path in reversed(claims)}
    tops = Subtrees(owners)
    for name, path in claims:
        if other := next((owners[top] for top in tops.tops_around(path) if owners[top] != name), None):
            problem = f'overlaps "{other}" at {relative(path, root)}. What products share belongs to none of them.'
            raise ConfigError(f"products.{name}.owns", problem)


def _plain_path(root: Path, text: str, key: str) -> Path:
    path = paths.inside(root, text, key)
    if path == root or (re.search("[*?]", text) and not path.exists()):  # `app/[id]` is a name, also while absent
        raise ConfigError(key, f'names "{text}". Name folders or files below the workspace, without patterns.')
    if path.parent.resolve() != path.parent or (path.is_symlink() and path.is_dir()):
        raise ConfigError(key, f'names "{text}", which lies behind a link. Name the folder that it leads to.')
    return path


def _check_ships(config: schema.Config, absence: Absence, deploy: schema.Deploy, key: str) -> None:
    root = absence.root
    if deploy.ships == ():
        raise ConfigError(key, "is empty. Name the folders and files that the artifact holds, or take it out.")
    others = {name: product for name, product in config.products.items() if name != deploy.product}
    owners = {top: name for name, product in others.items() for top in owned(root, product)}
    withheld = Subtrees(owners)
    for text in deploy.ships or ():
        if tops := withheld.tops_around(_plain_path(root, text, key)):
            problem = f'names "{text}", which belongs to the product "{owners[tops[0]]}". This deploy withholds that.'
            raise ConfigError(key, problem)
        if not (absence.explains(text) or absence.generated.overlaps(root / text)):
            paths.existing(root, text, key)
            paths.refuse_leftovers(root, text, key)


def _check_clients(config: schema.Config, deploy: schema.Deploy, key: str) -> None:
    origins: dict[str, tuple[str | None, str | None]] = {}
    for client in deploy.clients:
        check_known(client, config.clients, key, "a client")
        for report in config.clients[client].docs.coverage:
            if origins.setdefault(report.id, (report.suite, report.path)) != (report.suite, report.path):
                raise ConfigError(key, f'name two different reports "{report.id}".')
    canonical = [client for client in dict.fromkeys(deploy.clients) if config.clients[client].docs.canonical]
    if len(canonical) > 1:
        raise ConfigError(key, f"name more than one canonical client: {', '.join(canonical)}. Keep one.")


def _check_docs(docs: schema.Docs, absence: Absence, key: str) -> None:
    for index, report in enumerate(docs.coverage):
        check_name(report.id, f"{key}.coverage[{index}].id")
        if (report.suite is None) == (report.path is None):
            raise ConfigError(f"{key}.coverage[{index}]", 'needs either "suite" or "path".')
        if report.path is not None:
            paths.inside(absence.root, report.path, f"{key}.coverage[{index}].path")
    for part, names in (("coverage", [report.id for report in docs.coverage]), ("views", list(docs.views))):
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ConfigError(f"{key}.{part}", f'has "{twice}" twice. Keep one.')
    if docs.api_docs and not (docs.api_docs.modules and all(re.fullmatch(_MODULE, m) for m in docs.api_docs.modules)):
        raise ConfigError(f"{key}.api-docs.modules", 'must list modules by their import names, such as "shop.cart".')
    if docs.openapi and (docs.openapi.app is None) == (docs.openapi.file is None):
        raise ConfigError(f"{key}.openapi", 'needs either "app" or "file".')
    if docs.openapi and docs.openapi.app is not None and not re.fullmatch(f"{_MODULE}:{_MODULE}", docs.openapi.app):
        raise ConfigError(f"{key}.openapi.app", 'must be "module:name", such as "shop.server:app".')
    for part, text in docs_paths(docs):
        check = paths.inside if absence.explains(text) else paths.folder if part == "references" else paths.existing
        check(absence.root, text, f"{key}.{part}")


def docs_paths(docs: schema.Docs) -> Iterator[tuple[str, str]]:
    """The files and folders that a client's site is made from, each after its key."""
    yield from (("references", text) for text in docs.references)
    if docs.api_docs and docs.api_docs.readme is not None:
        yield "api-docs.readme", docs.api_docs.readme
    if docs.openapi and docs.openapi.file is not None:
        yield "openapi.file", docs.openapi.file


def refuse_leftovers(config: schema.Config, absence: Absence) -> None:
    """No folder that the configuration names may be only the caches that a rename left behind."""
    named = [(f"{subkey('checks', name)}.cwd", check.cwd) for name, check in config.checks.items()]
    named += [
        (f"{subkey('services', name)}.cwd", service.cwd) for name, service in config.services.items() if service.cwd
    ]
    for name, domain in config.domains.items():
        named += [(f"{subkey('domains', name)}.sources", text) for text in domain.sources]
        named += [(f"{subkey('domains', name)}.root", domain.root)] if domain.root else []
    for id, project in config.projects.items():
        named += [(f"{subkey('projects', id)}.paths", text) for text in project.paths or ()]
    for key, text in named:
        if not (absence.explains(text) or absence.generated.overlaps(absence.root / text)):
            paths.refuse_leftovers(absence.root, text, key)
