"""The matrix: a project that lists Pythons or has variants becomes one project for each cell."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import structs

from tiercel.config import schema
from tiercel.config.domains import overlay
from tiercel.config.model import MAX_PROJECTS, Cell, Project, Workspace
from tiercel.config.names import check_known, check_name
from tiercel.config.reading import TableError, subkey

DEFAULT = "default"
"""The name of the variant that overrides nothing."""
_DEEPEST = 6
_PLATFORMS = {"linux": "linux", "macos": "darwin", "darwin": "darwin", "windows": "win32", "win32": "win32"}
_PLATFORMS |= {name: name for name in ("freebsd", "openbsd", "netbsd", "sunos", "aix", "cygwin")}


def counts(project: Project) -> bool:  # TEMPORARY: read `project.counts`
    return project.counts


def off_platform(env: schema.Env) -> str | None:
    """Why a project with this `env` is skipped here, if it is."""
    if env.platforms is None or any(sys.platform.startswith(_PLATFORMS[name]) for name in env.platforms):
        return None
    return f"it runs only on {', '.join(env.platforms)}, and this is {sys.platform}"


def with_cells(workspace: Workspace) -> Workspace:
    root, table = workspace.root, workspace.table
    declared = [one for key, env in _declared(table) for one in _checked(root, key, env)]
    if not declared:
        return workspace

    cells: dict[str, list[Project]] = {}
    room = MAX_PROJECTS
    for id, one in workspace.projects.items():
        cells[id] = list(islice(_cells(root, one, table.projects.get(id)), room + 1))
        if (room := room - len(cells[id])) < 0:
            raise TableError("projects", f"are too many with their cells; the limit is {MAX_PROJECTS:,}.")
    projects: dict[str, Project] = {}
    for cell in (cell for own in cells.values() for cell in own):
        if projects.setdefault(cell.id, cell) is not cell:
            raise TableError("env", f'makes two cells named "{cell.id}". List each Python once, or rename a variant.')
    known = dict.fromkeys(word for _, env in declared for word in (*_pythons(env), *(env.variants or ())) if word)
    known |= dict.fromkeys(word for project in projects.values() for word in _words(project))
    for key, env in declared:
        for word in env.advisory or ():
            check_known(word, known, f"{key}.advisory", "a listed Python, a variant or a cell")
    for id, section in table.projects.items():
        own = dict.fromkeys(word for cell in cells.get(id, ()) for word in _words(cell))
        for word in (section.advisory or section.env.advisory or ()) if id in cells else ():
            check_known(
                word, own, f"{subkey('projects', id)}.advisory", "a Python, a variant or a cell of this project"
            )
    shared = {
        cell.id: tuple(cells[other][0].id for other in others)
        for id, others in workspace.shared.items()
        for cell in cells[id]
    }
    return structs.replace(workspace, projects=projects, shared=shared)


def _declared(table: schema.Table) -> Iterator[tuple[str, schema.Env]]:
    """Each `env` that has a key of the matrix, after its own key."""

    def bears(env: schema.Env) -> bool:
        return _has_cells(env) or env.advisory is not None or env.platforms is not None

    if bears(table.env):
        yield "env", table.env
    yield from ((f"{subkey('domains', name)}.env", one.env) for name, one in table.domains.items() if bears(one.env))
    for id, section in table.projects.items():
        if section.delegate and _has_cells(section.env):
            raise TableError(f"{subkey('projects', id)}.env", "has a matrix, which a delegated project cannot have.")
        for suffix, env in ((".env", section.env), ("", _shorthand(section))):
            if bears(env):
                yield subkey("projects", id) + suffix, env


def _shorthand(section: schema.Project) -> schema.Env:
    return schema.Env(advisory=section.advisory, platforms=section.platforms)


def _has_cells(env: schema.Env) -> bool:
    return isinstance(env.python, tuple) or bool(env.variants)


def _pythons(env: schema.Env) -> tuple[str | None, ...]:
    return env.python if isinstance(env.python, tuple) else (env.python,)


def _checked(root: Path, key: str, env: schema.Env) -> Iterator[tuple[str, schema.Env]]:
    """An `env` and its variants, each after its key."""
    if env.python == () or (isinstance(env.python, tuple) and not all(_labels(env.python))):
        raise TableError(f"{key}.python", 'must list versions or paths, such as ["3.12", "3.13"].')
    if env.platforms == ():
        raise TableError(f"{key}.platforms", "is empty, so the tests would run nowhere. Name a platform.")
    for name in env.platforms or ():
        check_known(name, _PLATFORMS, f"{key}.platforms", "a platform")
    yield key, env
    for name, variant in (env.variants or {}).items():
        check_name(name, inner := subkey(f"{key}.variants", name))
        if name == DEFAULT:
            raise TableError(inner, "has the name of the cells that no variant overrides. Rename it.")
        if variant.variants is not None:
            raise TableError(f"{inner}.variants", "is not a known key: a variant has no variants of its own.")
        overlay(root, schema.Env(), variant, inner)
        yield from _checked(root, inner, variant)


def _cells(root: Path, project: Project, section: schema.Project | None) -> Iterator[Project]:
    base = overlay(root, project.env, _shorthand(section), "") if section else project.env
    if project.delegate:  # it has no Python of Tiercel's, whatever it inherits
        base = structs.replace(base, python=None, variants=None)
    if not _has_cells(base):
        yield _settled(structs.replace(project, env=base))
        return
    variants = {name: overlay(root, base, variant, "") for name, variant in (base.variants or {}).items()}
    for variant, env in {DEFAULT: base, **variants}.items():
        listed = isinstance(base.python, tuple) or isinstance(env.python, tuple)
        for python, label in zip(_pythons(env), _labels(_pythons(env)), strict=True):
            parts = [label * listed, variant * (variant != DEFAULT)]
            name = "-".join(filter(None, parts)) or DEFAULT
            cell = Cell(name, python if listed else None, variant if variants else None)
            own = structs.replace(env, python=python, variants=None)
            yield _settled(structs.replace(project, id=f"{project.id}@{name}", env=own, cell=cell))


def _settled(project: Project) -> Project:
    advisory = not set(project.env.advisory or ()).isdisjoint(_words(project))
    return structs.replace(project, advisory=advisory, skipped=off_platform(project.env) or project.skipped)


def _words(project: Project) -> list[str]:
    """Those by which `advisory` can name it."""
    cell = project.cell
    return [word for word in (project.python, cell and cell.variant, cell and cell.name) if isinstance(word, str)]


def _labels(pythons: tuple[str | None, ...]) -> list[str]:
    """As part of a selector and of a file's name. Of paths, as little of their ends as tells them apart."""
    parts = [Path(python or "").parts for python in pythons]
    depth = next((n for n in range(1, _DEEPEST) if len({one[-n:] for one in parts}) == len(parts)), _DEEPEST)
    return [re.sub(r"[^\w.]+", "-", "/".join(one[-depth:]))[:60].strip("-.") for one in parts]
