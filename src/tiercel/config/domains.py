"""Finds the domains: those that are configured, then those that the tests folder or a project's `paths` imply."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.absence import Absence
from tiercel.config.model import LEVELS, Domain, Workspace
from tiercel.config.validation import (
    ConfigError,
    check_known,
    check_name,
    check_variables,
    dependency_order,
    is_name,
    subkey,
)
from tiercel.tree import Subtrees, real_path, walk, within

_NO_ENV = schema.Env()
_DEEPEST_MOVE = 3


def can_name_domain(name: str) -> bool:
    return is_name(name) and not _is_selector_word(name)


def domain_name(package: str) -> str:
    """The name of the domain that stands for a package."""
    name = re.sub(r"\W+", "-", package.lower()).strip("-")[:70] or "package"
    return f"{name}-package" if _is_selector_word(name) else name


def overlay(absence: Absence, base: schema.Env, own: schema.Env, key: str) -> schema.Env:
    """Validates the `env` at `key`, and lays it over `base`, key by key and variable by variable."""
    if own == _NO_ENV and base.set is not None:
        return base
    for text in own.pythonpath or ():
        paths.existing(absence.root, text, f"{key}.pythonpath", absence.generated)
    paths.expand(absence.root, own.build_inputs or (), f"{key}.build-inputs", absence.generated)
    check_variables(own.set or (), f"{key}.set")
    changes = {name: value for name, value in structs.asdict(own).items() if value is not None}
    return structs.replace(base, **changes | {"set": (base.set or {}) | (own.set or {})})


def levels_in(folder: Path) -> Iterator[str]:
    """The levels that have a folder in this one."""
    return (level for level in LEVELS if os.path.isdir(f"{folder}{os.sep}{level}"))


def named_paths(config: schema.Config, root: Path) -> dict[str, list[Path]]:
    """For each domain, what its projects name in `paths`. A level's folder in there is no project of its own."""
    found: dict[str, list[Path]] = {}
    for id, section in config.projects.items():
        for text in section.paths or ():
            found.setdefault(id.partition(":")[0], []).append(Path(os.path.normpath(root / text)))
    return found


def find_domains(config: schema.Config, absence: Absence, tests: Path | None, exclude: Subtrees) -> dict[str, Domain]:
    sections = dict(config.domains)
    if tests:
        named = Subtrees(path for own in named_paths(config, absence.root).values() for path in own)
        for name in filter(can_name_domain, sorted(set(os.listdir(tests)) - sections.keys())):
            if (
                any(tests / name / level not in named for level in levels_in(tests / name))
                and tests / name not in exclude
            ):
                sections[name] = schema.Domain()
    for id, section in config.projects.items():
        if section.paths or section.delegate or section.sweep or id in absence.projects:
            sections.setdefault(id.partition(":")[0], schema.Domain())

    env = overlay(absence, _NO_ENV, config.env, "env")
    found = {name: _domain(absence, name, section, tests, env) for name, section in sections.items()}
    for domain in found.values():
        for used in domain.uses:
            check_known(used, found, f"domains.{domain.name}.uses", "a domain")
    uses = {domain.name: domain.uses for domain in found.values()}
    dependency_order(uses, "domains.{}.uses", "Give what they share a domain of its own.")
    return found


def _domain(absence: Absence, name: str, section: schema.Domain, tests: Path | None, env: schema.Env) -> Domain:
    root, key = absence.root, subkey("domains", name)
    check_name(name, key)
    if _is_selector_word(name):
        raise ConfigError(key, f'cannot be a domain: the selector "{name}" means something else. Rename it.')
    home, levels = root, tests / name if tests else None
    if section.root is not None:
        home = paths.folder(root, section.root, f"{key}.root")
        if home != root or not (levels and levels.is_dir()):
            levels = paths.tests_folder(home) or levels
    sources = paths.expand_before_tasks(root, section.sources, f"{key}.sources", absence.generated)
    return Domain(
        name=name,
        root=home,
        tests=levels,
        sources=tuple(path if (real := real_path(path, root)) == str(path) else Path(real) for path in sources),
        uses=section.uses,
        env=overlay(absence, env, section.env, f"{key}.env"),
    )


def _is_selector_word(name: str) -> bool:
    return name in ("all", "none", *LEVELS) or name.isdigit()


def moved_levels(workspace: Workspace, domains: Iterable[str]) -> Iterator[Path]:
    """Finds the tests of those domains that have no project, in case their tests folder was renamed or moved.

    These are the folders that are named as a level, in the domain's own root or else in a folder named as the domain.
    """
    tested = {project.domain for project in workspace.projects.values() if not project.delegate}
    untested = [workspace.domains[name] for name in domains if name not in tested]
    for root in {domain.root for domain in untested if domain.sources or domain.uses or domain.root != workspace.root}:
        if within(root, workspace.exclude):
            continue
        names = {domain.name for domain in untested if domain.root == root}
        roots = (domain.root for domain in workspace.domains.values())
        skip = set(map(str, (*roots, *workspace.outputs, *workspace.exclude, *workspace.sources)))
        for here, folders, _ in walk(root, skip):
            if root != workspace.root or os.path.basename(here) in names:
                yield from (Path(here, name) for name in folders if name in LEVELS)
            if len(Path(here).relative_to(root).parts) == _DEEPEST_MOVE:
                folders.clear()
