"""Finds the workspace, and loads it from its configuration and its tree."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tiercel.agent import log
from tiercel.config import outputs, paths, schema, sections
from tiercel.config.absence import Absence
from tiercel.config.cells import with_cells
from tiercel.config.domains import domain_name, find_domains, overlay
from tiercel.config.footprints import footprints
from tiercel.config.model import Domain, Project, Workspace
from tiercel.config.packages import Package, find_sources, read_package
from tiercel.config.products import with_products
from tiercel.config.projects import find_overlaps, find_projects, with_checks
from tiercel.config.reading import read_toml, section
from tiercel.config.services import with_services
from tiercel.config.validation import ConfigError, check_known, convert, subkey
from tiercel.errors import TiercelError
from tiercel.tree import Subtrees, relative

_PACKAGE_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")


def load(start: Path | str = ".") -> Workspace:
    """The workspace that holds `start`: the nearest folder with a configuration, else the nearest package."""
    start = Path(start).resolve()
    if not start.exists():
        raise TiercelError(f"{start} does not exist.")
    root, raw = _find(start)
    with naming_file(root, start):
        return _workspace(root, raw)


@contextmanager
def naming_file(root: Path, start: Path | str) -> Iterator[None]:
    """Puts the configuration's file, as seen from `start`, in front of the message about a bad key."""
    try:
        yield
    except ConfigError as error:
        raise TiercelError(f"{relative(root / 'pyproject.toml', Path(start).resolve())}: {error}") from None


def _find(start: Path) -> tuple[Path, object]:
    package = None
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            tools = read_toml(folder / "pyproject.toml").get("tool")
            if isinstance(tools, dict) and "tiercel" in tools:
                return folder, tools["tiercel"]
        if package is None and any((folder / name).is_file() for name in _PACKAGE_FILES):
            package = folder
    if package is None and paths.tests_folder(start) is None:
        raise TiercelError(
            f"No pyproject.toml, setup.py or tests folder is in {start} or above it. "
            "Run Tiercel inside a package or a workspace. For packages below this folder, run `tiercel init`."
        )
    return package or start, None


def _workspace(root: Path, raw: Any) -> Workspace:
    """`raw` is `[tool.tiercel]` as TOML gives it, or None if there is none."""
    config, package = convert({} if raw is None else raw, schema.Config), read_package(root)
    log.hide(os.environ.get(name, "") for service in config.services.values() for name in service.secrets)
    is_empty = config == schema.Config()
    if "dir" not in section(raw or {}, "coverage"):
        folder, why = outputs.reports_folder(package, has_config=raw is not None)
        log.debug("reports go to %s/: %s", folder, why or "the default")
        config = replace(config, coverage=replace(config.coverage, dir=folder))
    sections.check_products(root, config)
    absence = Absence(root)
    absence.find(config)
    if absence.missing or absence.artifact:
        from tiercel.config.pruning import Pruner

        log.debug("this %s rightly lacks %s", "artifact" if absence.artifact else "tree", absence.missing)
        config = Pruner(config, absence).prune()
    sections.refuse_leftovers(config, absence)
    tests = paths.tests_folder(root) if config.tests is None else paths.folder(root, config.tests, "tests")
    exclude = paths.expand(root, config.exclude, "exclude", absence.generated)
    domains = find_domains(config, absence, tests, Subtrees(exclude))
    # A package with no configuration may have `tests/api/unit/` by chance; it is still one ordinary package.
    if not domains or is_empty:
        domains, projects = _as_one_package(package, config, absence, tests, exclude)
    else:
        projects = find_projects(config, absence, domains, Subtrees(exclude))
    for project in projects:
        log.hide_variables(project.env.set or {})
    log.debug("the workspace is %s, with %d domains and %d projects", root, len(domains), len(projects))
    workspace = Workspace(
        root=root,
        config=config,
        absence=absence,
        tests=tests,
        exclude=exclude,
        domains=domains,
        projects={project.id: project for project in projects},
        footprints=footprints(config),
        shared=find_overlaps(root, projects),
        sites_folder=outputs.sites_folder(package) if config.clients else "public",
        has_table=raw is not None,
    )
    sections.check_sections(workspace)
    workspace = with_checks(with_cells(with_products(with_services(workspace))))
    if config.tasks or _has_commands_or_needs(config):
        from tiercel.config.tasks import with_tasks

        return with_tasks(workspace)
    return workspace


def _has_commands_or_needs(config: schema.Config) -> bool:
    sections: list[schema.Domain | schema.Project | schema.Service | schema.Deploy] = [*config.domains.values()]
    sections += [*config.projects.values(), *config.services.values(), *config.deploys.values()]
    has_delegates = any(project.delegate for project in config.projects.values())
    return bool(config.checks) or has_delegates or any(section.needs for section in sections)


def _as_one_package(
    package: Package, config: schema.Config, absence: Absence, tests: Path | None, exclude: tuple[Path, ...]
) -> tuple[dict[str, Domain], list[Project]]:
    """One domain with one project, which runs what plain pytest would."""
    root = package.folder
    for id in config.projects:
        check_known(id.partition(":")[0], (), subkey("projects", id), "a domain")
    name = domain_name(package.name or root.name)
    env = overlay(absence, schema.Env(), config.env, "env")
    own = (tests,) if tests and config.tests else (root,)
    project = Project(f"{name}:unit", name, "unit", 2, root, own, env, ignore=exclude, implicit=True, cache=True)
    return {name: Domain(name, root, tests, find_sources(package), (), env)}, [project]
