"""Finds the projects: from `<tests>/<level>/` folders and from the configuration, in the order in which they run."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.absence import Absence
from tiercel.config.domains import levels_in, named_paths, overlay
from tiercel.config.model import CHECKS, LEVELS, MAX_PROJECTS, Domain, Project, Workspace
from tiercel.config.validation import ConfigError, check_known, check_name, subkey
from tiercel.tree import Subtrees, above, real_path, relative, within

_ORDERS = {"audit": 1, "unit": 2, "contract": 3, "integration": 9, "e2e": 10}
_FIRST_AREA, _LAST_AREA = 4, 8
_NOT_TESTS = frozenset({"conftest.py", "__init__.py", "__pycache__"})
_PYTEST_ONLY = (
    "paths", "cwd", "runner", "markers", "parallel", "isolation", "together", "split_at", "start_first", "max_groups",
    "runner_script", "pytest_args", "network", "sweep",
)  # fmt: skip
_VIRTUALENV_ONLY = ("python", "install", "groups", "extras", "requirements", "build_inputs")


def find_projects(
    config: schema.Config, absence: Absence, domains: dict[str, Domain], exclude: Subtrees
) -> list[Project]:
    sections = dict(config.projects)
    named = named_paths(config, absence.root)
    anywhere = [path for own in named.values() for path in own]
    for domain in domains.values():
        taken = named.get(domain.name, ()) if domain.name in config.domains else anywhere
        if domain.tests:
            for level in levels_in(domain.tests):
                folder = os.path.join(domain.tests, level)
                if folder not in exclude and not within(folder, taken):
                    sections.setdefault(f"{domain.name}:{level}", schema.Project())
    if len(sections) > MAX_PROJECTS:
        raise ConfigError("projects", f"number {len(sections):,}; the limit is {MAX_PROJECTS:,}.")

    areas: Counter[str] = Counter()
    found = [_project(absence, id, section, domains, areas, id in config.projects) for id, section in sections.items()]
    if areas or config.exclude:
        found = _without_excluded_and_areas(found, exclude)
        found = [project for project in found if project.id in config.projects or not _holds_only_areas(project)]
    last = max(_ORDERS["e2e"], *(project.order for project in found), 0) + 1
    found = [project if project.order else structs.replace(project, order=last) for project in found]
    rank = {name: index for index, name in enumerate(domains)}
    return sorted(found, key=lambda project: (project.order, rank[project.domain]))


def _project(
    absence: Absence, id: str, section: schema.Project, domains: dict[str, Domain], areas: Counter[str], is_listed: bool
) -> Project:
    """`areas` counts those of each level so far: each area runs after the one before it."""
    root, key, absent = absence.root, subkey("projects", id), absence.projects.get(id)
    if id.count(":") not in (1, 2):
        raise ConfigError(key, 'must be named "domain:level" or "domain:level:area".')
    name, level, *area = id.split(":")
    check_known(name, domains, key, "a domain")
    check_known(level, LEVELS, key, "a level")
    domain, order = domains[name], _ORDERS[level]
    if area:
        check_name(area[0], key)
        order = min(_FIRST_AREA + areas[f"{name}:{level}"], _LAST_AREA)
        areas[f"{name}:{level}"] += 1

    own: tuple[Path, ...] = ()
    folder = None
    if elsewhere := absent or section.delegate:
        folder = paths.inside(root, elsewhere.cwd, f"{key}.delegate.cwd")
        _refuse_keys_of_pytest(section, key)
        order = 0  # after all others, once their orders are known
    elif section.paths:
        own = paths.expand_before_tasks(root, section.paths, f"{key}.paths", absence.generated)
    else:
        usual = relative(os.path.join(domain.tests or root / "tests" / name, level, *area), root)
        if not section.sweep or (root / usual).exists():
            own = (paths.folder(root, usual, key, absence.generated),)
        if is_listed:
            paths.refuse_leftovers(root, usual, key)
    parallel = level in ("unit", "contract") if section.parallel is None else section.parallel
    has_services = bool(section.requires or section.sweep)
    cacheable = level in ("unit", "contract") and not (elsewhere or has_services)
    return Project(
        id=id,
        domain=name,
        level=level,
        order=section.group_order or order,
        root=domain.root,
        paths=own,
        env=overlay(absence, domain.env, section.env, f"{key}.env"),
        cwd=None if section.cwd is None else paths.folder(root, section.cwd, f"{key}.cwd", absence.generated),
        runner=section.runner or "pytest",
        runner_script=_runner_script(absence, section, f"{key}.runner-script"),
        markers=section.markers,
        parallel=parallel,
        isolation=section.isolation or ("file" if parallel and not has_services else "project"),
        together=tuple(tuple(_name(root, text, f"{key}.together") for text in group) for group in section.together),
        split=_starts(root, section.split_at, f"{key}.split-at"),
        start_first=tuple(_name(root, text, f"{key}.start-first") for text in section.start_first),
        max_groups=section.max_groups,
        pytest_args=section.pytest_args,
        timeout=section.timeout,
        delegate=section.delegate,
        absent=absent,
        folder=folder,
        cache=cacheable if section.cache is None else section.cache,
        inputs=section.inputs,
        skips=section.skips,
        xfail=section.xfail,
        skipped=absent.why if absent else None,
        requires=section.requires,
        loopback=section.network == "loopback",
        sweep=section.sweep,
    )


def _runner_script(absence: Absence, section: schema.Project, key: str) -> Path | None:
    if section.runner_script is None:
        return None
    if section.runner != "django":
        raise ConfigError(key, 'applies only with runner = "django".')
    return paths.existing(absence.root, section.runner_script, key, absence.generated)


def _name(root: Path, text: str, key: str) -> str:
    return relative(paths.inside(root, text, key), root)


def _starts(root: Path, ids: tuple[str, ...], key: str) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for id in dict.fromkeys(ids):
        file, _, test = id.partition("::")
        if not test:
            raise ConfigError(key, f'has "{id}". Name the test at which a new part begins, as in "{file}::test_total".')
        name = _name(root, file, key)
        found[name] = (*found.get(name, ()), test)
    return found


def _refuse_keys_of_pytest(section: schema.Project, key: str) -> None:
    for name in _PYTEST_ONLY:
        if getattr(section, name) not in (None, ()):
            raise ConfigError(f"{key}.{name.replace('_', '-')}", "does not apply to a delegated project.")
    for name in _VIRTUALENV_ONLY:
        if getattr(section.env, name) is not None:
            problem = "does not apply to a delegated project. To give its runner a virtualenv, set delegate.env."
            raise ConfigError(f"{key}.env.{name.replace('_', '-')}", problem)


def _without_excluded_and_areas(found: list[Project], exclude: Subtrees) -> list[Project]:
    """Takes out of each project what is excluded, and the areas of its own level."""
    areas: dict[str, list[Path]] = defaultdict(list)
    for project in found:
        if ":" in project.part and not project.markers:
            areas[project.id.rpartition(":")[0]] += project.paths
    return [
        structs.replace(
            project,
            paths=tuple(path for path in project.paths if path not in exclude),
            ignore=(
                *(path for top in project.paths for path in sorted(exclude.tops_in(top)) if path != top),
                *(path for path in areas.get(project.id, ()) if path not in project.paths),
            ),
        )
        for project in found
    ]


def _holds_only_areas(project: Project) -> bool:
    return bool(project.ignore) and all(
        entry.name.startswith(".") or entry.name in _NOT_TESTS or entry in project.ignore
        for entry in project.paths[0].iterdir()
    )


def find_overlaps(root: Path, found: list[Project]) -> dict[str, tuple[str, ...]]:
    """Which projects share files with which. That is an error unless markers tell their tests apart."""
    owners: dict[str, list[Project]] = defaultdict(list)
    for project in found:
        for path in project.paths:
            owners[real_path(path, root)].append(project)
    overlaps: dict[str, dict[str, None]] = defaultdict(dict)
    for name, here in owners.items():
        around = [project for top in (name, *above(name, os.sep)) for project in owners.get(top, ())]
        for inner, outer in product(here, around):
            if inner is outer or within(name, outer.ignore):
                continue
            if not (inner.markers and outer.markers):
                raise ConfigError(
                    subkey("projects", inner.id),
                    f'overlaps "{outer.id}" at {relative(name, root)}. '
                    'Narrow their "paths", or give both "markers" that tell their tests apart.',
                )
            overlaps[inner.id][outer.id] = overlaps[outer.id][inner.id] = None
    return {id: tuple(others) for id, others in overlaps.items()}


def with_checks(workspace: Workspace) -> Workspace:
    """Adds a project for each check, at the audit's order, in a domain that holds nothing else."""
    root, config = workspace.root, workspace.config
    if not config.checks:
        return workspace
    if CHECKS in workspace.domains:
        raise ConfigError(CHECKS, f'needs the selector "{CHECKS}", which is the name of a domain. Rename the domain.')
    checks, env = {}, schema.Env()
    for name, check in config.checks.items():
        check_name(name, key := subkey(CHECKS, name))
        if not (why := workspace.absence.explains(check.cwd)):
            paths.folder(root, check.cwd, f"{key}.cwd", workspace.absence.generated)
        id, order = f"{CHECKS}:audit:{name}", _ORDERS["audit"]
        checks[id] = Project(id, CHECKS, "audit", order, root, (), env, timeout=check.timeout, check=check, skipped=why)
    domains = workspace.domains | {CHECKS: Domain(CHECKS, root, None, (), (), env)}
    return structs.replace(workspace, domains=domains, projects=checks | workspace.projects)
