"""Projects: discovered from `<tests>/<level>/` folders, shaped by the table, and put in order."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from pathlib import Path

from msgspec import structs

from tiercel.config import leftovers, paths, schema
from tiercel.config.domains import overlay
from tiercel.config.model import LEVELS, MAX_PROJECTS, Domain, Project
from tiercel.config.names import check_known, check_name
from tiercel.config.pruning import Absent
from tiercel.config.reading import TableError, subkey
from tiercel.tree import above, relative, within

_ORDERS = {"audit": 1, "unit": 2, "contract": 3, "integration": 9, "e2e": 10}
_FIRST_AREA, _LAST_AREA = 4, 8
_NOT_TESTS = frozenset({"conftest.py", "__init__.py", "__pycache__"})
_PYTEST_ONLY = ("paths", "markers", "parallel", "isolation", "pytest_args", "cache", "inputs", "network", "sweep")
_VIRTUALENV_ONLY = ("python", "install", "groups", "extras", "requirements", "build_inputs")


def projects(root: Path, table: schema.Table, domains: dict[str, Domain], exclude: set[Path]) -> list[Project]:
    sections = dict(table.projects)
    for domain in domains.values():
        for level in LEVELS:
            if domain.tests and (domain.tests / level).is_dir() and not within(domain.tests / level, exclude):
                sections.setdefault(f"{domain.name}:{level}", schema.Project())
    if len(sections) > MAX_PROJECTS:
        raise TableError("projects", f"number {len(sections):,}; the limit is {MAX_PROJECTS:,}.")

    areas: Counter[str] = Counter()
    found = [_project(root, id, section, domains, areas, id in table.projects) for id, section in sections.items()]
    found = _carve(found, exclude)
    found = [project for project in found if project.id in table.projects or _holds_more(project)]
    last = max(_ORDERS["e2e"], *(project.order for project in found), 0) + 1
    found = [project if project.order else structs.replace(project, order=last) for project in found]
    rank = {name: index for index, name in enumerate(domains)}
    return sorted(found, key=lambda project: (project.order, rank[project.domain]))


def _project(
    root: Path, id: str, section: schema.Project, domains: dict[str, Domain], areas: Counter[str], is_named: bool
) -> Project:
    key = subkey("projects", id)
    if id.count(":") not in (1, 2):
        raise TableError(key, 'must be named "domain:level" or "domain:level:area".')
    name, level, *area = id.split(":")
    check_known(name, domains, key, "a domain")
    check_known(level, LEVELS, key, "a level")
    domain, order = domains[name], _ORDERS[level]
    if area:
        check_name(area[0], key)
        order = min(_FIRST_AREA + areas[f"{name}:{level}"], _LAST_AREA)
        areas[f"{name}:{level}"] += 1

    if section.delegate:
        _check_delegate(root, section, section.delegate, key)
        own: tuple[Path, ...] = ()
        order = 0  # after all others, once their orders are known
    elif section.paths:
        own = paths.expand(root, section.paths, f"{key}.paths")
    else:
        folder = (domain.tests or root / "tests" / name).joinpath(level, *area)
        own = () if section.sweep and not folder.exists() else (paths.folder(root, relative(folder, root), key),)
        if own and is_named and (state := leftovers.remains(root, folder)):
            raise TableError(key, f'names "{relative(folder, root)}", which {state}.')
    parallel = level in ("unit", "contract") if section.parallel is None else section.parallel
    served = bool(section.requires or section.sweep)
    cacheable = level in ("unit", "contract") and not (section.delegate or served)
    return Project(
        id=id,
        domain=name,
        level=level,
        order=section.group_order or order,
        root=domain.root,
        paths=own,
        env=overlay(root, domain.env, section.env, f"{key}.env"),
        markers=section.markers,
        parallel=parallel,
        isolation=section.isolation or ("file" if parallel and not served else "project"),
        pytest_args=section.pytest_args,
        timeout=section.timeout,
        delegate=section.delegate,
        cache=cacheable if section.cache is None else section.cache,
        inputs=section.inputs,
        skips=section.skips,
        xfail=section.xfail,
        skipped=section.delegate.why if isinstance(section.delegate, Absent) else None,
        requires=section.requires,
        loopback=section.network == "loopback",
        sweep=section.sweep,
    )


def _check_delegate(root: Path, section: schema.Project, delegate: schema.Delegate, key: str) -> None:
    paths.inside(root, delegate.cwd, f"{key}.delegate.cwd")
    for name in _PYTEST_ONLY:
        if getattr(section, name) not in (None, ()):
            raise TableError(f"{key}.{name.replace('_', '-')}", "does not apply to a delegated project.")
    for name in _VIRTUALENV_ONLY:
        if getattr(section.env, name) is not None:
            raise TableError(f"{key}.env.{name.replace('_', '-')}", "does not apply to a delegated project.")


def _carve(found: list[Project], exclude: set[Path]) -> list[Project]:
    """Takes out of each project what is excluded, and the areas of its own level."""
    below: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(exclude):
        for parent in path.parents:
            below[parent].append(path)
    areas: dict[str, list[Path]] = defaultdict(list)
    for project in found:
        if ":" in project.part and not project.markers:
            areas[project.id.rpartition(":")[0]] += project.paths
    return [
        structs.replace(
            project,
            paths=tuple(path for path in project.paths if not within(path, exclude)),
            ignore=(
                *(path for top in project.paths for path in below.get(top, ())),
                *(path for path in areas.get(project.id, ()) if path not in project.paths),
            ),
        )
        for project in found
    ]


def _holds_more(project: Project) -> bool:
    """False for a level's folder that holds nothing but its areas."""
    entries = [entry for entry in project.paths[0].iterdir() if entry.name[0] != "."]
    return not project.ignore or any(entry.name not in _NOT_TESTS and entry not in project.ignore for entry in entries)


def shared(root: Path, found: list[Project]) -> dict[str, tuple[str, ...]]:
    """Which projects share files with which. That is an error unless markers tell their tests apart."""
    owners: dict[str, list[Project]] = defaultdict(list)
    for project in found:
        for path in project.paths:
            owners[os.path.realpath(path)].append(project)
    sharing: dict[str, dict[str, None]] = defaultdict(dict)
    for name, inner in owners.items():
        outer = [project for top in (name, *above(name, os.sep)) for project in owners.get(top, ())]
        for one, other in ((one, other) for one in inner for other in outer if one is not other):
            path = Path(name)
            if within(path, other.ignore):
                continue
            if not (one.markers and other.markers):
                raise TableError(
                    subkey("projects", one.id),
                    f'overlaps "{other.id}" at {relative(path, root)}. '
                    'Narrow their "paths", or give both "markers" that tell their tests apart.',
                )
            sharing[one.id][other.id] = sharing[other.id][one.id] = None
    return {id: tuple(others) for id, others in sharing.items()}
