"""Python 3.12 and 3.13: learns which edges of the control flow were taken, and so the tracer's arcs.

Each instruction reports once that it ran. That settles every edge but those of forks and exceptions,
which have events of their own.
"""

from __future__ import annotations

from ..flow import Flow
from ..opcodes import RESUME, group, mask, op
from .base import Monitor, Watch, claim_tool, event_frame, identity, monitoring, without_gc
from .inference import COMPLETED, STARTED, Inference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from ..scope import Scope
    from .inference import Taken

# Instructions that can end a statement and can fail. That one ran does not show that the next line was
# reached from it, so it reports until it has been seen to succeed.
_FALLIBLE = mask(
    group("STORE_ATTR STORE_SUBSCR STORE_SLICE STORE_NAME DELETE_ATTR DELETE_SUBSCR")
    | group("DELETE_NAME DELETE_GLOBAL DELETE_FAST DELETE_DEREF")
)
_FALLIBLE_BIT, _LEADS_TO_BLIND_FORK = 1, 2
_RAN = STARTED | COMPLETED
_PROVEN = _RAN | 4
_EXCEPT_STAR = op("CHECK_EG_MATCH")
_ITERATIONS = group("FOR_ITER SEND")


class EdgeWatch(Watch):
    __slots__ = ("blind", "came_from", "events_to_waste", "flags", "inference", "raised", "ran", "taken", "way")

    def __init__(self, code: CodeType, name: str) -> None:
        super().__init__(code, name)
        ops = code.co_code[::2]
        self.ran = bytearray(len(ops))
        self.flags: bytes | bytearray = ops.translate(_FALLIBLE)
        """For each code unit: whether it can fail, and whether it leads to a fork without a line."""
        self.way: dict[int, int] = {}
        """Where each fork last went. Forks and their targets are byte offsets, as in the events."""
        self.taken: dict[Taken, None] = {}
        self.raised: set[int] = set()
        self.inference: Inference | None = None
        # Analysing a code object costs about as much as one branch event for each of its code units, so
        # it waits until that many were wasted.
        self.events_to_waste = len(ops)
        self.blind: frozenset[int] | tuple[()] = ()
        self.came_from: int | None = None
        if _EXCEPT_STAR in ops:
            self._prepare_blind_forks()

    def facts(self) -> tuple[Any, ...]:
        return bytes(self.ran), list(self.taken), list(self.raised)

    def analyse(self) -> Inference:
        if self.inference is None:
            self.inference = Inference(Flow(self.code))
        return self.inference

    def note_raise(self, offset: int, error: BaseException) -> None:
        code = self.code.co_code
        # On 3.13 the event names the code unit before the next one to run, which may be an inline cache
        # or, after a Python call, the operand. The frame knows better, unless this is a `throw`.
        if code[place := event_frame().f_lasti] != RESUME:
            offset = place
        # The end of an iteration is reported as an exception, though none is raised in this frame.
        if not (isinstance(error, StopIteration) and code[offset] in _ITERATIONS):
            self.note_reraise(offset, error)

    def note_reraise(self, offset: int, error: BaseException) -> None:
        unit = offset >> 1
        if self.flags[unit] & _FALLIBLE_BIT and self.ran[unit] == _RAN:
            self.ran[unit] = STARTED
        self.came_from = None
        self.raised.add(unit)

    def _prepare_blind_forks(self) -> None:
        flow = self.analyse().flow
        self.blind = frozenset(2 * unit for unit in flow.blind_forks())
        self.flags = flags = bytearray(self.flags)
        for source, target in flow.edges()[1:]:
            if flow.landing(target) is None:
                flags[source] |= _LEADS_TO_BLIND_FORK


class EdgeMonitor(Monitor):
    """The tracer of Python 3.12 and 3.13. Its callbacks keep the rules in `base`, and are closures for speed."""

    kind = "edges"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._second_tool = claim_tool()
        self.listen(
            local={"INSTRUCTION": self._on_instruction(), "BRANCH": self._on_branch()},
            everywhere={
                "RAISE": self._on_raise(EdgeWatch.note_raise),
                "RERAISE": self._on_raise(EdgeWatch.note_reraise),
            },
        )

    def watch(self, code: CodeType, name: str) -> Watch:
        return EdgeWatch(code, name)

    def instrument(self, code: CodeType) -> None:
        """Has the interpreter make the code's tables for several tools now, by sharing an event for a moment.

        It would make them when a profiler or a trace function first joins, and forget the events that are set.
        """
        monitoring.set_local_events(self._second_tool, code, monitoring.events.PY_START)
        super().instrument(code)
        monitoring.set_local_events(self._second_tool, code, 0)

    def _on_instruction(self) -> Callable[..., object]:
        watches, changed, disable = self.watches, self.changed, monitoring.DISABLE
        latest = _NO_WATCH  # Events come in runs from one code object.

        def on_instruction(code: CodeType, offset: int) -> object:
            nonlocal latest
            watch: Any = latest
            if watch.code is not code:
                watch = latest = watches[identity[code]]
            unit = offset >> 1
            changed[watch] = None
            if not watch.flags[unit]:
                watch.ran[unit] = _RAN
                return disable
            watch.ran[unit] = _PROVEN if watch.ran[unit] & COMPLETED else _RAN
            if watch.flags[unit] & _LEADS_TO_BLIND_FORK:
                watch.came_from = watch.inference.flow.lines[unit]
                return None
            return disable if watch.ran[unit] == _PROVEN else None

        return on_instruction

    def _on_branch(self) -> Callable[..., object]:
        """A fork's event can be switched off only for both ways at once."""
        watches, changed, disable = self.watches, self.changed, monitoring.DISABLE
        latest = _NO_WATCH
        # Forks that must stay on, by the target that they keep going to and that nothing else leads to.
        parked: dict[int, CodeType] = {}

        @without_gc
        def decide(watch: EdgeWatch, source: int, target: int) -> None:
            watch.analyse().decide(source, target, watch.taken)

        def on_branch(code: CodeType, source: int, target: int) -> object:
            if target in parked and parked[target] is code:
                return None
            nonlocal latest
            watch: Any = latest
            if watch.code is not code:
                watch = latest = watches[identity[code]]
            known = source in watch.way
            if not known or watch.way[source] != target:
                changed[watch] = None
                if source in watch.blind:
                    watch.taken[source, target, watch.came_from] = None
                    return None
                watch.taken[source, target, None] = None
                watch.way[source] = target
                return disable if known else None
            if watch.events_to_waste:
                watch.events_to_waste -= 1
                return None
            if watch.inference is None or source not in watch.inference.needs_event:
                decide(watch, source, target)
            if not watch.inference.needs_event[source]:
                return disable
            if target >> 1 not in watch.inference.joins:
                parked[target] = code
            return None

        return on_branch

    def _on_raise(self, method: Callable[..., None]) -> Callable[..., object]:
        watches, changed, note = self.watches, self.changed, without_gc(method)

        def on_raise(code: CodeType, offset: int, error: BaseException) -> None:
            if (key := identity[code]) in watches:
                note(watches[key], offset, error)
                changed[watches[key]] = None

        return on_raise


_NO_WATCH = Watch(compile("", "", "exec"), "")
