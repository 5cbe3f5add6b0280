"""Finds the tests of a domain whose tests folder was renamed or moved, so that it has no project."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tiercel.config.model import LEVELS, Workspace
from tiercel.config.pruning import Absent
from tiercel.tree import walk, within

_DEEPEST = 3


def moved_levels(workspace: Workspace, domains: Iterable[str]) -> Iterator[Path]:
    """Folders named as a level: in such a domain's own root, or else in a folder named as the domain."""
    projects = workspace.projects.values()
    tested = {one.domain for one in projects if not one.delegate or isinstance(one.delegate, Absent)}
    untested = [workspace.domains[name] for name in domains if name not in tested]
    roots = {domain.root for domain in workspace.domains.values()}
    for root in {domain.root for domain in untested if domain.sources or domain.uses or domain.root != workspace.root}:
        names = {domain.name for domain in untested if domain.root == root}
        skip = set(map(str, (*roots, *workspace.outputs, *workspace.exclude, *workspace.sources)))
        for here, folders, _ in () if within(root, workspace.exclude) else walk(root, skip):
            if root != workspace.root or os.path.basename(here) in names:
                yield from (Path(here, name) for name in folders if name in LEVELS)
            if len(Path(here).relative_to(root).parts) == _DEEPEST:
                folders.clear()
