"""The matrix: a project that lists Pythons or has variants becomes one project for each cell."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import structs

from tiercel.config import schema
from tiercel.config.absence import Absence
from tiercel.config.domains import overlay
from tiercel.config.model import MAX_PROJECTS, Cell, Project, Workspace
from tiercel.config.validation import ConfigError, check_known, check_name, subkey

DEFAULT = "default"
"""The name of the variant that overrides nothing."""
_DEEPEST = 6
_PLATFORMS = {"linux": "linux", "macos": "darwin", "darwin": "darwin", "windows": "win32", "win32": "win32"}
_PLATFORMS |= {name: name for name in ("freebsd", "openbsd", "netbsd", "sunos", "aix", "cygwin")}


def off_platform(env: schema.Env) -> str | None:
    """Why a project with this `env` is skipped here, if it is."""
    if env.platforms is None or any(sys.platform.startswith(_PLATFORMS[name]) for name in env.platforms):
        return None
    return f"it runs only on {', '.join(env.platforms)}, and this is {sys.platform}"


def with_cells(workspace: Workspace) -> Workspace:
    absence, config = workspace.absence, workspace.config
    declared = [pair for key, env in _declared(config) for pair in _checked(absence, key, env)]
    if not declared:
        return workspace

    cells: dict[str, list[Project]] = {}
    room = MAX_PROJECTS
    for id, project in workspace.projects.items():
        cells[id] = list(islice(_cells(absence, project, config.projects.get(id)), room + 1))
        if (room := room - len(cells[id])) < 0:
            raise ConfigError("projects", f"are too many with their cells; the limit is {MAX_PROJECTS:,}.")
    projects: dict[str, Project] = {}
    for cell in (cell for own in cells.values() for cell in own):
        if projects.setdefault(cell.id, cell) is not cell:
            raise ConfigError("env", f'makes two cells named "{cell.id}". List each Python once, or rename a variant.')
    _check_advisory(config, declared, cells)
    shared = {
        cell.id: tuple(cells[other][0].id for other in others)
        for id, others in workspace.shared.items()
        for cell in cells[id]
    }
    return structs.replace(workspace, projects=projects, shared=shared)


def _check_advisory(
    config: schema.Config, declared: list[tuple[str, schema.Env]], cells: dict[str, list[Project]]
) -> None:
    known = dict.fromkeys(word for _, env in declared for word in (*_pythons(env), *(env.variants or ())) if word)
    known |= dict.fromkeys(word for own in cells.values() for cell in own for word in _advisory_names(cell))
    for key, env in declared:
        for word in env.advisory or ():
            check_known(word, known, f"{key}.advisory", "a listed Python, a variant or a cell")
    for id, section in config.projects.items():
        own = dict.fromkeys(word for cell in cells.get(id, ()) for word in _advisory_names(cell))
        for word in (section.advisory or section.env.advisory or ()) if id in cells else ():
            check_known(
                word, own, f"{subkey('projects', id)}.advisory", "a Python, a variant or a cell of this project"
            )


def _declared(config: schema.Config) -> Iterator[tuple[str, schema.Env]]:
    """Each `env` that sets anything of the matrix, with its key."""

    def is_of_matrix(env: schema.Env) -> bool:
        return _has_cells(env) or env.advisory is not None or env.platforms is not None

    if is_of_matrix(config.env):
        yield "env", config.env
    for name, domain in config.domains.items():
        if is_of_matrix(domain.env):
            yield f"{subkey('domains', name)}.env", domain.env
    for id, section in config.projects.items():
        if section.delegate and _has_cells(section.env):
            raise ConfigError(f"{subkey('projects', id)}.env", "has a matrix, which a delegated project cannot have.")
        for suffix, env in ((".env", section.env), ("", _shorthand(section))):
            if is_of_matrix(env):
                yield subkey("projects", id) + suffix, env


def _shorthand(section: schema.Project) -> schema.Env:
    return schema.Env(advisory=section.advisory, platforms=section.platforms)


def _has_cells(env: schema.Env) -> bool:
    return isinstance(env.python, tuple) or bool(env.variants)


def _pythons(env: schema.Env) -> tuple[str | None, ...]:
    return env.python if isinstance(env.python, tuple) else (env.python,)


def _checked(absence: Absence, key: str, env: schema.Env) -> Iterator[tuple[str, schema.Env]]:
    """Validates an `env`, and yields it and its variants, each with its key."""
    if env.python == () or (isinstance(env.python, tuple) and not all(_labels(env.python))):
        raise ConfigError(f"{key}.python", 'must list versions or paths, such as ["3.12", "3.13"].')
    if env.platforms == ():
        raise ConfigError(f"{key}.platforms", "is empty, so the tests would run nowhere. Name a platform.")
    for name in env.platforms or ():
        check_known(name, _PLATFORMS, f"{key}.platforms", "a platform")
    yield key, env
    for name, variant in (env.variants or {}).items():
        check_name(name, inner := subkey(f"{key}.variants", name))
        if name == DEFAULT:
            raise ConfigError(inner, "has the name of the cells that no variant overrides. Rename it.")
        if variant.variants is not None:
            raise ConfigError(f"{inner}.variants", "is not a known key: a variant has no variants of its own.")
        overlay(absence, schema.Env(), variant, inner)
        yield from _checked(absence, inner, variant)


def _cells(absence: Absence, project: Project, section: schema.Project | None) -> Iterator[Project]:
    base = overlay(absence, project.env, _shorthand(section), "") if section else project.env
    if not project.runs_pytest:  # it has no Python of Tiercel's, whatever it inherits
        base = structs.replace(base, python=None, variants=None)
    if not _has_cells(base):
        yield _with_advisory_and_platform(structs.replace(project, env=base))
        return
    variants = {name: overlay(absence, base, variant, "") for name, variant in (base.variants or {}).items()}
    for variant, env in {DEFAULT: base, **variants}.items():
        listed = isinstance(base.python, tuple) or isinstance(env.python, tuple)
        for python, label in zip(_pythons(env), _labels(_pythons(env)), strict=True):
            parts = [label if listed else "", "" if variant == DEFAULT else variant]
            name = "-".join(filter(None, parts)) or DEFAULT
            cell = Cell(name, python if listed else None, variant if variants else None)
            own = structs.replace(env, python=python, variants=None)
            yield _with_advisory_and_platform(structs.replace(project, id=f"{project.id}@{name}", env=own, cell=cell))


def _with_advisory_and_platform(project: Project) -> Project:
    advisory = not set(project.env.advisory or ()).isdisjoint(_advisory_names(project))
    return structs.replace(project, advisory=advisory, skipped=off_platform(project.env) or project.skipped)


def _advisory_names(project: Project) -> list[str]:
    """The words by which `advisory` can name a project."""
    cell = project.cell
    return [word for word in (project.python, cell and cell.variant, cell and cell.name) if isinstance(word, str)]


def _labels(pythons: tuple[str | None, ...]) -> list[str]:
    """A label for each Python, fit for a selector and a file's name. A path gives as little of its end as is unique."""
    parts = [Path(python or "").parts for python in pythons]
    depth = next((n for n in range(1, _DEEPEST) if len({path[-n:] for path in parts}) == len(parts)), _DEEPEST)
    return [re.sub(r"[^\w.]+", "-", "/".join(path[-depth:]))[:60].strip("-.") for path in parts]
