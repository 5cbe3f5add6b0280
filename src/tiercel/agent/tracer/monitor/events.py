"""Python 3.14: notes the events that coverage.py's sysmon core listens to, and leaves the work for later.

That core is coverage.py's default there, and its numbers are the ones to match. What makes it slow in a
short process is its import and that it tokenizes each source, and `replay` does both once for the run.
"""

from __future__ import annotations

from .base import Monitor, Watch, monitoring
from .quiet import identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..scope import Scope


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
