"""Finds the workspace and loads it, checked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tiercel.config import outputs, paths, schema
from tiercel.config.benchmarks import check_benchmarks
from tiercel.config.caching import check_caching
from tiercel.config.cells import with_cells
from tiercel.config.checks import with_checks
from tiercel.config.domains import domain_name, domains, overlay
from tiercel.config.footprints import footprints
from tiercel.config.gates import check_gates
from tiercel.config.model import Domain, Project, Workspace
from tiercel.config.names import check_known
from tiercel.config.packages import find_sources, read_package, section
from tiercel.config.projects import projects, shared
from tiercel.config.reading import TableError, convert, read_toml, subkey
from tiercel.config.releases import as_present, check_releases, with_products
from tiercel.config.services import with_services
from tiercel.errors import TiercelError
from tiercel.tree import relative

_PACKAGE_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")


def load(start: Path | str = ".") -> Workspace:
    """The workspace that holds `start`: the nearest folder with a table, else the nearest package."""
    start = Path(start).resolve()
    if not start.exists():
        raise TiercelError(f"{start} does not exist.")
    root, raw = _find(start)
    with naming_file(root, start):
        return _workspace(root, raw)


@contextmanager
def naming_file(root: Path, start: Path | str) -> Iterator[None]:
    """Puts the table's file, as seen from `start`, in front of a bad key."""
    try:
        yield
    except TableError as error:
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
    """`raw` is the table as TOML gives it, or None if there is none."""
    table = convert({} if raw is None else raw, schema.Table)
    is_empty = table == schema.Table()
    if "dir" not in section(raw or {}, "coverage"):
        folder, _ = outputs.reports_folder(read_package(root), has_table=raw is not None)
        table = replace(table, coverage=replace(table.coverage, dir=folder))
    table = as_present(root, table)
    tests = paths.tests_folder(root) if table.tests is None else paths.folder(root, table.tests, "tests")
    exclude = paths.expand(root, table.exclude, "exclude")
    found = domains(root, table, tests, set(exclude))
    # A package with no table may have `tests/api/unit/` by chance; it is still one ordinary package.
    if not found or is_empty:
        found, ordered = _implicit(root, table, tests, exclude)
    else:
        ordered = projects(root, table, found, set(exclude))
    workspace = Workspace(
        root=root,
        table=table,
        tests=tests,
        exclude=exclude,
        domains=found,
        projects={project.id: project for project in ordered},
        footprints=footprints(table),
        shared=shared(root, ordered),
        sites_folder=outputs.sites_folder(read_package(root)) if table.clients else "public",
    )
    if table.footprint is not None:
        check_known(table.footprint, workspace.footprints, "footprint", "a footprint")
    if paths.inside(root, table.coverage.dir, "coverage.dir") == root:
        raise TableError("coverage.dir", "must be a folder below the workspace, not the workspace itself.")
    check_releases(root, table)
    check_gates(workspace)
    check_caching(root, table)
    check_benchmarks(root, table)
    return with_checks(with_cells(with_products(with_services(workspace))))


def _implicit(
    root: Path, table: schema.Table, tests: Path | None, exclude: tuple[Path, ...]
) -> tuple[dict[str, Domain], list[Project]]:
    for id in table.projects:
        check_known(id.partition(":")[0], (), subkey("projects", id), "a domain")
    package = read_package(root)
    name = domain_name(package.name or root.name)
    env = overlay(root, schema.Env(), table.env, "env")
    own = (tests,) if tests and table.tests else (root,)
    project = Project(f"{name}:unit", name, "unit", 2, root, own, env, ignore=exclude, implicit=True, cache=True)
    return {name: Domain(name, root, tests, find_sources(package), (), env)}, [project]
