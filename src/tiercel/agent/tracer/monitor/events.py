"""Python 3.14: notes the events that coverage.py's sysmon core listens to, and leaves the work for later.

That core is coverage.py's default there, and its numbers are the ones to match. What makes it slow in a
short process is its import and that it tokenizes each source, and `Replay` does both once for the run.
"""

from __future__ import annotations

from ...compat import coverage_tracing
from .base import Monitor, Watch, identity, monitoring, rebuild

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..packing import Arc
    from ..scope import Scope
    from .base import Shape


class EventWatch(Watch):
    __slots__ = ("branches", "last_line", "returns", "steps")

    def __init__(self, code: CodeType, name: str) -> None:
        super().__init__(code, name)
        self.steps: list[tuple[int | None, int]] = []
        """Each line that ran for the first time, after the one that did so before it since a return."""
        self.branches: list[tuple[int, int]] = []
        self.returns: list[int] = []
        self.last_line: int | None = None

    def facts(self) -> tuple[Any, ...]:
        return self.steps.copy(), self.branches.copy(), self.returns.copy()


class EventMonitor(Monitor):
    kind = "events"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        watches, changed, disable = self.watches, self.changed, monitoring.DISABLE

        def on_line(code: CodeType, line: int) -> object:
            watch = watches[identity[code]]
            watch.steps += ((watch.last_line, line),)
            watch.last_line = line
            changed[watch] = None
            return disable

        def on_branch(code: CodeType, source: int, target: int) -> object:
            watch = watches[identity[code]]
            watch.branches += ((source, target),)
            changed[watch] = None
            return disable

        def on_return(code: CodeType, offset: int, value: object) -> object:
            watch = watches[identity[code]]
            watch.returns += (offset,)
            watch.last_line = None
            changed[watch] = None
            return disable

        self.listen(
            local={
                "LINE": on_line,
                "BRANCH_LEFT": on_branch,
                "BRANCH_RIGHT": on_branch,
                "PY_RETURN": on_return,
            },
            everywhere={},
        )

    def watch(self, code: CodeType, name: str) -> Watch | None:
        # coverage.py counts no line of a deferred annotation.
        return None if code.co_name == "__annotate__" else EventWatch(code, name)


class Replay:
    """Turns one code object's events into the arcs of coverage.py's sysmon core, with that core's own resolver."""

    def __init__(self, name: str, shape: Shape, statements: dict[str, dict[int, int]]) -> None:
        self._name = name
        self._code = rebuild(shape)
        self._lines = coverage_tracing.line_map(self._code)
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
            self._statements[self._name] = coverage_tracing.multiline_map(self._name)
        resolve = coverage_tracing.branch_resolver(self._code, self._lines, self._statements[self._name])
        if arc := resolve(source, target):
            return arc
        start, end = self._lines.get(source), self._lines.get(target)
        return None if start is None or end is None or start == end else (start, end)
