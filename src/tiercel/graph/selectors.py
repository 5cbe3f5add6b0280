"""Turns selectors (names, indexes, paths and node ids) into the projects and tests that they stand for."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from tiercel.config.model import LEVELS, Project, Workspace
from tiercel.errors import TiercelError, did_you_mean
from tiercel.graph.cells import is_pick, left_out, split_cell, without_picks
from tiercel.tree import Subtrees, relative, within

NONE = "none"
_MOST_LISTED = 60
_Near = Callable[[Path], list[Project]]


class Selection(Struct):
    """What some selectors select."""

    whole: set[str]
    """Projects that run whole."""
    targets: dict[str, list[str]]
    """For projects that run in part, absolute paths and node ids."""
    domains: set[str]
    everywhere: bool = False
    """Whether a selector spoke of every domain: `all`, or a bare level."""


def named(workspace: Workspace) -> dict[str, list[Project]]:
    """Every selector that is a name, with its projects."""
    return dict(workspace.projects_by_name)


def scope(workspace: Workspace, cwd: Path) -> str:
    """The selector that a folder implies: the innermost domain whose sources or tests hold it, else `all`."""
    if cwd == workspace.root:
        return "all"
    domains = workspace.domains.values()
    places = [(path, domain.name) for domain in domains for path in (*domain.sources, domain.tests) if path]
    places += [(path, project.domain) for project in workspace.projects.values() for path in project.places]
    around = [(len(path.parts), name) for path, name in places if path != workspace.root and within(cwd, [path])]
    deepest = max(around, default=(0, ""))[0]
    return ",".join(dict.fromkeys(name for depth, name in around if depth == deepest)) or "all"


def numbered(workspace: Workspace, selectors: Sequence[str]) -> tuple[Project, list[int]] | None:
    """A project and the numbers of its cases, if that is what the selectors are: `16 1`, or `shop:unit 1 2`."""
    first, *rest = without_picks(selectors) or [""]
    if not rest or not all(word.isdecimal() for word in rest):
        return None
    indexed, passed_over = _indexed(workspace, first), left_out(workspace, selectors)
    projects = workspace.projects.values()
    found = [indexed] if indexed else [project for project in projects if first in (project.id, project.name)]
    if len(cells := [project for project in found if project.id not in passed_over]) != 1 and found:
        raise TiercelError(f"Cases are numbered in one cell. Name one, such as {found[0].id}.")
    return (cells[0], [int(word) for word in rest]) if cells else None


def _indexed(workspace: Workspace, word: str) -> Project | None:
    if not word.isdecimal():
        return None
    if not 1 <= int(word) <= len(workspace.projects):
        last = len(workspace.projects)
        raise TiercelError(f"There is no project {word}: the indexes of `tiercel test --list` go from 1 to {last}.")
    return list(workspace.projects.values())[int(word) - 1]


def holds(project: Project, path: Path) -> bool:
    """Whether a test file or a folder is among the project's own."""
    return within(path, project.paths) and not within(path, project.ignore)


def covers(selected: Collection[str], target: str) -> bool:
    """Whether a path or a node id is, or lies inside, one of the selected folders, files and node ids."""
    return target in selected or any(target[:at] in selected for at, letter in enumerate(target) if letter in "/:[")


def select(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Selection:
    """Raises `TiercelError` for a selector that names nothing. Paths are relative to `cwd`."""
    names = workspace.projects_by_name
    selection = Selection(set(), defaultdict(list), set())
    words, near = list(_words(workspace, selectors, cwd)), cache(lambda: _finder_of_projects(workspace))
    for word in without_picks(words):
        cell, path = split_cell(word)
        if word in names or word in LEVELS:
            selection.whole.update(project.id for project in names.get(word, ()))
            if word in ("all", *LEVELS):
                selection.everywhere = True
            else:
                selection.domains.add(word.partition(":")[0])
        elif word == NONE:
            continue
        elif project := _indexed(workspace, word):
            _add(selection, project)
        elif start := _start_of(workspace, path, cwd):
            _select_path(workspace, near(), selection, path, start, cell)
        else:
            if word in workspace.config.tasks:
                raise TiercelError(f'"{word}" is a task, and no selector. Run it with `tiercel run {word}`.')
            raise _unknown(path, list(names))
    for id in left_out(workspace, words):
        selection.whole.discard(id)
        selection.targets.pop(id, None)
    return selection


def _start_of(workspace: Workspace, word: str, cwd: Path) -> Path | None:
    """What a path is relative to. Ids are shown from the workspace, and may be pasted in any folder."""
    path = word.partition("::")[0]
    return next((start for start in (cwd, workspace.root) if path and os.path.exists(start / path)), None)


def _words(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Iterator[str]:
    for selector in selectors:
        if "::" in selector or is_pick(selector) or _start_of(workspace, split_cell(selector)[1], cwd):
            yield selector
        else:
            yield from [word.strip() for word in selector.split(",") if word.strip()] or [selector]


def _add(selection: Selection, project: Project, target: str | None = None) -> None:
    selection.domains.add(project.domain)
    if target is None:
        selection.whole.add(project.id)
    else:
        selection.targets[project.id].append(target)


def _finder_of_projects(workspace: Workspace) -> _Near:
    """Finds the projects at, above or below a path without asking each, since `--failed` can name thousands."""
    owners: dict[Path, list[str]] = defaultdict(list)
    for project in workspace.projects.values():
        for path in project.paths:
            owners[path].append(project.id)
    tops = Subtrees(owners)

    def near(path: Path) -> list[Project]:
        ids = {id for top in (*tops.tops_around(path), *tops.tops_in(path)) for id in owners[top]}
        return [workspace.projects[id] for id in ids]

    return near


def _select_path(
    workspace: Workspace, near: _Near, selection: Selection, word: str, cwd: Path, cell: str | None
) -> None:
    text, colons, case = word.partition("::")
    path = _located(workspace, cwd / text)
    if colons and path.is_dir():
        raise TiercelError(f'"{word}" names a case in a folder. A node id starts with a file.')
    found = False
    for project in near(path):
        if cell and not (project.cell and project.cell.name == cell):
            continue
        below = [own for own in project.paths if own.is_relative_to(path)]
        if below and not colons:
            for target in [None] if len(below) == len(project.paths) else map(str, below):
                _add(selection, project, target)
        elif holds(project, path):
            _add(selection, project, f"{path}{colons}{case}")
        else:
            continue
        found = True
    if not found:
        cause = "the table excludes it" if within(path, workspace.exclude) else "it is in no project"
        cause += f" with the cell {cell}" if cell else ""
        raise TiercelError(f'"{text}" selects nothing: {cause}. `tiercel test --list` shows the projects.')


def _unknown(word: str, valid: list[str]) -> TiercelError:
    if "/" in word or "::" in word or word.endswith(".py"):
        return TiercelError(f'"{word.partition("::")[0]}" is not a file or a folder, nor a selector.')
    listed = ", ".join(valid[:_MOST_LISTED])
    if len(valid) > _MOST_LISTED:
        listed += f", and {len(valid) - _MOST_LISTED:,} more (see `tiercel test --list`)"
    return TiercelError(f'"{word}" is not a selector.{did_you_mean(word, valid)}\nSelectors: {listed}')


def describe(name: str, projects: Sequence[Project]) -> str:
    """What a name selects, in words, for the listings of nox and doit."""
    if len(projects) == 1:
        return f"the project {projects[0].id}"
    return f"all {len(projects)} projects" if name == "all" else f"the {len(projects)} {name} projects"


def from_root(workspace: Workspace, selectors: Sequence[str], cwd: Path, root: str = ".") -> list[str]:
    """The same selection, for a run from whose folder the workspace, or a copy of it, is at `root`."""
    names, found = {NONE, *LEVELS, *workspace.projects_by_name}, []
    for word in _words(workspace, selectors, cwd):
        if word in names or is_pick(word):
            found.append(word)
        elif project := _indexed(workspace, word):
            found.append(project.id)
        else:
            cell, target = split_cell(word)
            text, colons, case = target.partition("::")
            path = _located(workspace, (_start_of(workspace, target, cwd) or cwd) / text)
            inside = relative(path, workspace.root) if path.is_relative_to(workspace.root) else "."
            prefix = f"@{cell}:" if cell else ""
            found.append(f"{prefix}{root}/{inside}{colons}{case}")
    return found


def _located(workspace: Workspace, given: Path) -> Path:
    path = Path(os.path.normpath(given))
    return path if path.is_relative_to(workspace.root) else path.resolve()
