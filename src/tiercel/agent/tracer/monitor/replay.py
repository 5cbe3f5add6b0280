"""Turns the events that `events` noted into the arcs of coverage.py's sysmon core, with its own resolver.

These are internals of coverage.py, so `choice` allows them only for the versions that were compared.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from coverage import bytecode
from coverage.sysmon import compute_multiline_map

from ..arcs import Arc
from .base import rebuild

if TYPE_CHECKING:
    from .base import Shape

_line_map: Any = vars(bytecode).get("ByteToLine") or vars(bytecode)["bytes_to_lines"]  # renamed in 7.18.1


class Replay:
    """For one code object."""

    def __init__(self, name: str, shape: Shape, statements: dict[str, dict[int, int]]) -> None:
        self._name = name
        self._code = rebuild(shape)
        self._lines = _line_map(self._code)
        self._statements = statements
        self._branches: dict[tuple[int, int], Arc | None] = {}

    def arcs(self, steps: set[tuple[int | None, int]], branches: set[tuple[int, int]], returns: set[int]) -> set[Arc]:
        arcs = {(line, line) for _, line in steps}
        arcs.update((before, line) for before, line in steps if before is not None)
        exits = map(self._lines.get, returns)
        arcs.update((line, -self._code.co_firstlineno) for line in exits if line is not None)
        for branch in branches:
            if branch not in self._branches:
                self._branches[branch] = self._resolve(*branch)
        arcs.update(filter(None, map(self._branches.get, branches)))
        return arcs

    def _resolve(self, source: int, target: int) -> Arc | None:
        if self._name not in self._statements:
            self._statements[self._name] = compute_multiline_map(self._name)
        resolver = bytecode.BranchArcResolver(self._code, self._lines, self._statements[self._name])
        if arc := resolver.resolve(source, target):
            return arc
        start, end = self._lines.get(source), self._lines.get(target)
        return None if start is None or end is None or start == end else (start, end)
