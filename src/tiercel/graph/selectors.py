"""What each selector names."""

from __future__ import annotations

import os
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from tiercel.config.model import LEVELS, Project, Workspace
from tiercel.errors import TiercelError, did_you_mean
from tiercel.graph.cells import is_pick, left_out, split_cell, without_picks
from tiercel.tree import relative, within

NONE = "none"
_MOST_LISTED = 60


class Selection(Struct):
    whole: set[str]
    """Projects that run whole."""
    targets: dict[str, list[str]]
    """For projects that run in part, absolute paths and node ids."""
    domains: set[str]
    everywhere: bool = False
    """Whether a selector spoke of every domain: `all`, or a bare level."""


def named(workspace: Workspace) -> dict[str, list[Project]]:
    """Every selector that is a name, with its projects."""
    found: dict[str, list[Project]] = defaultdict(list)
    found["all"] = list(workspace.projects.values())
    for level in LEVELS:
        if chosen := [project for project in found["all"] if project.level == level]:
            found[level] = chosen
    for domain in workspace.domains:
        found[domain] = []
    for project in found["all"]:
        for name in dict.fromkeys((project.domain, f"{project.domain}:{project.level}", project.name, project.id)):
            found[name].append(project)
    return dict(found)


def scope(workspace: Workspace, cwd: Path) -> str:
    """The selector that a folder implies: the innermost domain whose sources or tests hold it, else `all`."""
    if cwd == workspace.root:
        return "all"
    places = [(path, one.name) for one in workspace.domains.values() for path in (*one.sources, one.tests) if path]
    for project in workspace.projects.values():
        own = [workspace.root / project.delegate.cwd] if project.delegate else project.paths
        places += [(path, project.domain) for path in own]
    around = [(len(path.parts), name) for path, name in places if path != workspace.root and within(cwd, [path])]
    deepest = max(around, default=(0, ""))[0]
    return ",".join(dict.fromkeys(name for depth, name in around if depth == deepest)) or "all"


def numbered(workspace: Workspace, selectors: Sequence[str]) -> tuple[Project, list[int]] | None:
    """A project and the numbers of its cases, if that is what the selectors are: `16 1`, or `shop:unit 1 2`."""
    first, *rest = without_picks(selectors) or [""]
    if not rest or not all(word.isdecimal() for word in rest):
        return None
    indexed, passed_over = _indexed(workspace, first), left_out(workspace, selectors)
    found = [indexed] if indexed else [one for one in workspace.projects.values() if first in (one.id, one.name)]
    if len(cells := [one for one in found if one.id not in passed_over]) != 1 and found:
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
    return not project.delegate and within(path, project.paths) and not within(path, project.ignore)


def covers(selected: Collection[str], target: str) -> bool:
    """Whether a path or a node id is, or lies inside, one of the selected folders, files and node ids."""
    return target in selected or any(target[:at] in selected for at, letter in enumerate(target) if letter in "/:[")


def select(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Selection:
    names = {level: list[Project]() for level in LEVELS} | named(workspace)
    selection = Selection(set(), defaultdict(list), set())
    words, places = list(_words(workspace, selectors, cwd)), _Places(workspace)
    for word in without_picks(words):
        cell, path = split_cell(word)
        if word in names:
            selection.whole.update(project.id for project in names[word])
            if word in ("all", *LEVELS):
                selection.everywhere = True
            else:
                selection.domains.add(word.partition(":")[0])
        elif word == NONE:
            continue
        elif project := _indexed(workspace, word):
            _add(selection, project)
        elif start := _start_of(workspace, path, cwd):
            _select_path(places, selection, path, start, cell)
        else:
            raise _unknown(path, list(named(workspace)))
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


class _Places:
    """Finds the projects around a path without asking each: `--failed` can name thousands of paths."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @cached_property
    def _owned(self) -> list[tuple[str, str]]:
        projects = self.workspace.projects.values()
        return sorted((os.path.join(path, ""), project.id) for project in projects for path in project.paths)

    def near(self, path: Path) -> list[Project]:
        """Those with a path of their own that is this one, or lies above or below it."""
        owned, ids = self._owned, set[str]()
        for place in (path, *path.parents):
            start = os.path.join(place, "")
            end = start + (chr(sys.maxunicode) if place == path else "\0")
            ids.update(id for _, id in owned[bisect_left(owned, (start,)) : bisect_left(owned, (end,))])
        return [self.workspace.projects[id] for id in ids]


def _select_path(places: _Places, selection: Selection, word: str, cwd: Path, cell: str | None) -> None:
    workspace = places.workspace
    text, colons, case = word.partition("::")
    path = _located(workspace, cwd / text)
    if colons and path.is_dir():
        raise TiercelError(f'"{word}" names a case in a folder. A node id starts with a file.')
    found = False
    for project in places.near(path):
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
    """For the listings of nox and doit."""
    if len(projects) == 1:
        return f"the project {projects[0].id}"
    return f"{'all' if name == 'all' else 'the'} {len(projects)} {'' if name == 'all' else f'{name} '}projects"


def from_root(workspace: Workspace, selectors: Sequence[str], cwd: Path, root: str = ".") -> list[str]:
    """The same selection, for a run from whose folder the workspace, or a copy of it, is at `root`."""
    names, found = {NONE, *LEVELS, *named(workspace)}, []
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
            found.append(f"@{cell}:" * bool(cell) + f"{root}/{inside}{colons}{case}")
    return found


def _located(workspace: Workspace, given: Path) -> Path:
    path = Path(os.path.normpath(given))
    return path if path.is_relative_to(workspace.root) else path.resolve()
