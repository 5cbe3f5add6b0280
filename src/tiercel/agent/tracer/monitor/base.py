"""What both monitors share: the tool, a `Watch` for each measured code object, and the rules for callbacks.

No event is raised inside a callback, so a finalizer that ran there, such as the `finally` of an abandoned
generator, would go unmeasured. The interpreter collects garbage when a function starts, after a call of a C
function, and at a jump backwards. So a callback is `uninterrupted`, has no loop, and calls nothing except
through `without_gc`.
"""

from __future__ import annotations

import atexit
import os
import sys
from gc import disable, enable, isenabled
from marshal import dumps, loads
from sys import _getframe
from zlib import compress, decompress

from ..base import Inexact, Tracer, write_file
from ..opcodes import RESUME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType
    from typing import Any, TypeVar

    from ..scope import Scope

    Function = TypeVar("Function", bound=Callable[..., Any])
    Shape = tuple[bytes, bytes, bytes, int]

monitoring: Any = getattr(sys, "monitoring", None)
_TOOL_NAME = "tiercel"
# The least wanted ids come first, so that a debugger (0), a nested coverage.py (1), a profiler (2) and
# Hypothesis (3) find theirs free.
_TOOL_IDS = (4, 5, 3, 2, 1, 0)
_AFTER_YIELD_FROM = 2


class Watch:
    """What was seen of one code object. It is turned into arcs by the reader, once for all processes."""

    __slots__ = ("code", "name")

    def __init__(self, code: CodeType, name: str) -> None:
        self.code = code
        self.name = name

    def facts(self) -> tuple[Any, ...]:
        """A copy that `marshal` can write."""
        raise NotImplementedError


class Monitor(Tracer):
    """A tracer that listens to `sys.monitoring`. Its `kind` names the layout of its data files."""

    kind: str

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.watches: dict[int, Any] = {}
        """By the code's id, since hashing a code object reads all of it."""
        self.changed: dict[Watch, None] = {}
        """The watches that changed since the last fork."""
        self._settling: list[Watch] = []
        self._settled: list[bytes] = []
        self.tool = claim_tool()
        self._global_events = self._local_events = 0
        self._recording_events: list[str] = []
        self._muted: dict[int, Any] = {}

    def watch(self, code: CodeType, name: str) -> Watch | None:
        """The watch for a code object of a measured file, if it needs one."""
        raise NotImplementedError

    def instrument(self, code: CodeType) -> None:
        monitoring.set_local_events(self.tool, code, self._local_events)

    def listen(self, local: dict[str, Callable[..., Any]], everywhere: dict[str, Callable[..., Any]]) -> None:
        """Starts measuring, with callbacks by event name: for measured code, and for all code."""
        names, done, begin = self.scope.names, monitoring.DISABLE, without_gc(self._begin)

        def on_start(code: CodeType, offset: int) -> object:
            if code.co_filename not in names or names[code.co_filename]:
                begin(code)
            return done

        self._recording_events = [*local, *everywhere]  # PY_START only prepares a code object
        everywhere = {"PY_START": on_start, **everywhere}
        for event, callback in (local | everywhere).items():
            monitoring.register_callback(self.tool, getattr(monitoring.events, event), uninterrupted(callback))
        self._local_events = sum(getattr(monitoring.events, event) for event in local)
        self._global_events = sum(getattr(monitoring.events, event) for event in everywhere)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._settle)
        # Finalizers still run when the interpreter has emptied the modules that the callbacks use.
        for event in local | everywhere:
            atexit.register(monitoring.register_callback, self.tool, getattr(monitoring.events, event), None)
        monitoring.set_events(self.tool, self._global_events)

    def save(self, path: str) -> None:
        fresh = _describe([*self.changed, *self._settling])
        write_file(path, self.kind, (self._settled.copy(), fresh))

    def pause(self) -> None:
        self._muted = mute(self.tool, *self._recording_events)

    def resume(self) -> None:
        unmute(self.tool, self._muted)

    def doubt(self) -> str | None:
        tool = self.tool
        if monitoring.get_tool(tool) != _TOOL_NAME or monitoring.get_events(tool) != self._global_events:
            return f"a test switched off sys.monitoring's tool {tool}, which measures coverage"
        return None

    def _begin(self, code: CodeType) -> None:
        name = self.scope.names.get(code.co_filename)
        if name is None:
            name = self.scope.resolve(code.co_filename, event_frame().f_globals.get("__file__"))
        if name and (watch := self.watch(code, name)):
            self.watches.setdefault(id(code), watch)
            self.instrument(code)

    def _settle(self) -> None:
        """Packs what was seen so far, once for all the children to come. The reader unpacks it once too."""
        batch = list(self.changed)
        if batch:
            self._settling += batch
            for watch in batch:
                self.changed.pop(watch, None)
            self._settled.append(compress(dumps(_describe(batch)), 1))
            del self._settling[: len(batch)]


def unpack_watches(packed: bytes) -> Any:
    return loads(decompress(packed))


def rebuild(shape: Shape) -> CodeType:
    """A code object that can be analysed, but not run, from the parts that a data file holds."""
    code, lines, exceptions, first_line = shape
    return rebuild.__code__.replace(
        co_code=code, co_linetable=lines, co_exceptiontable=exceptions, co_firstlineno=first_line
    )


def _describe(watches: Iterable[Watch]) -> list[tuple[str, Shape, tuple[Any, ...]]]:
    described = []
    for watch in watches:
        code = watch.code
        shape = code.co_code, code.co_linetable, code.co_exceptiontable, code.co_firstlineno
        described.append((watch.name, shape, watch.facts()))
    return described


def mute(tool: int, *names: str) -> dict[int, Any]:
    """Takes a tool's callbacks for these events away, and returns them. An event that reaches none stays on."""
    events = (getattr(monitoring.events, name) for name in names)
    return {event: monitoring.register_callback(tool, event, None) for event in events}


def unmute(tool: int, callbacks: dict[int, Any]) -> None:
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)


def claim_tool() -> int:
    for tool in _TOOL_IDS:
        if monitoring.get_tool(tool) is None:
            monitoring.use_tool_id(tool, _TOOL_NAME)
            return tool
    raise Inexact("The native coverage driver needs a free sys.monitoring tool id, and all six are taken.")


class _Operators:
    """C functions behind operators, which the interpreter does not treat as calls."""

    __getitem__ = staticmethod(id)
    __bool__ = staticmethod(isenabled)


identity: Any = _Operators()
"""`identity[x]` is `id(x)`."""
_gc_is_enabled: Any = _Operators()


def uninterrupted(function: Function) -> Function:
    """Marks the function's start as a kind of resumption at which the interpreter runs no pending work."""
    code = bytearray(function.__code__.co_code)
    code[2 * code[::2].index(RESUME) + 1] = _AFTER_YIELD_FROM
    function.__code__ = function.__code__.replace(co_code=bytes(code))
    return function


def without_gc(function: Callable[..., object]) -> Callable[..., object]:
    @uninterrupted
    def call(*arguments: object) -> object:
        if not _gc_is_enabled:
            return function(*arguments)
        try:
            disable()
            return function(*arguments)
        finally:
            enable()

    return call


def event_frame() -> FrameType:
    """The frame that raised the event, for a function that the callback called through `without_gc`."""
    return _getframe(4)
