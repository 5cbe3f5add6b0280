"""Selectors for the cells of a matrix.

The picks `python=3.13` and `variant=old` narrow all that the other selectors name. `@CELL:PATH` is a path or a node
id in one cell.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.config.model import Project, Workspace

AXES = ("python", "variant")


def is_pick(selector: str) -> bool:
    """Whether the selector picks cells, as --python and --variant do."""
    return selector.startswith(("python=", "variant="))


def without_picks(selectors: Iterable[str]) -> tuple[str, ...]:
    return tuple(selector for selector in selectors if not is_pick(selector))


def in_cell(project: Project, target: str) -> str:
    """The selector for a path or a node id in this project's cell alone."""
    return f"@{project.cell.name}:{target}" if project.cell else target


def split_cell(selector: str) -> tuple[str | None, str]:
    """The cell that a selector names, if any, and the rest of the selector."""
    found = re.fullmatch(r"@([\w.-]+):(?!:)(.+)", selector, re.DOTALL)
    return (found[1], found[2]) if found else (None, selector)


def left_out(workspace: Workspace, selectors: Sequence[str]) -> set[str]:
    """The cells that the picks pass over. A project that has no such axis is not narrowed by it, so is never lost."""
    passed_over: set[str] = set()
    for axis in AXES:
        picks = (selector.partition("=") for selector in selectors)
        if wanted := {value.strip() for name, _, values in picks if name == axis for value in values.split(",")}:
            cells = {id: getattr(project.cell, axis, None) for id, project in workspace.projects.items()}
            known = dict.fromkeys(filter(None, cells.values()))
            if (unknown := min(wanted - known.keys(), default=None)) is not None:
                key = "lists it in env.python" if axis == "python" else "has it among env.variants"
                have = f" The table has {', '.join(known)}." if known else ""
                raise TiercelError(f'--{axis} is "{unknown}", but no project {key}.{have}')
            passed_over |= {id for id, value in cells.items() if value and value not in wanted}
    if passed_over and all(id in passed_over for id, project in workspace.projects.items() if project.cell):
        raise TiercelError("No cell has both that --python and that --variant. `tiercel test --list` shows the cells.")
    return passed_over
