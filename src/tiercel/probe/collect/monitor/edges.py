"""Python 3.12 and 3.13: learns which edges of the control flow were taken, and so the tracer's arcs.

Each instruction reports once that it ran. That settles every edge but those of forks and exceptions,
which have events of their own.
"""

from __future__ import annotations

from ..flow import Flow
from ..opcodes import group, mask, op
from .base import Monitor, Watch, monitoring
from .inference import COMPLETED, STARTED, Inference

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..scope import Scope

# Instructions that can end a statement and can fail. That one ran does not show that the next line was
# reached from it, so it reports until it has been seen to succeed.
_FALLIBLE = mask(
    group("STORE_ATTR STORE_SUBSCR STORE_SLICE STORE_NAME DELETE_ATTR DELETE_SUBSCR")
    | group("DELETE_NAME DELETE_GLOBAL DELETE_FAST DELETE_DEREF")
)
_LEADS_TO_BLIND_FORK = 2
_RAN = STARTED | COMPLETED
_PROVEN = _RAN | 4
_EXCEPT_STAR = op("CHECK_EG_MATCH")
_ITERATIONS = group("FOR_ITER SEND")


class EdgeWatch(Watch):
    __slots__ = ("blind", "came_from", "care", "first_way", "inference", "raised", "ran", "rent", "taken")

    def __init__(self, code: CodeType, name: str) -> None:
        super().__init__(code, name)
        ops = code.co_code[::2]
        self.ran = bytearray(len(ops))
        self.care: bytes | bytearray = ops.translate(_FALLIBLE)
        self.first_way: dict[int, int] = {}
        self.taken: set[tuple[int, int, int | None]] = set()
        """Forks as byte offsets from and to, with the line before if the fork has none itself."""
        self.raised: set[int] = set()
        self.inference: Inference | None = None
        # Analysing a code object costs about as much as one branch event for each of its code units.
        self.rent = len(ops)
        self.blind: frozenset[int] | tuple[()] = ()
        self.came_from: int | None = None
        if _EXCEPT_STAR in ops:
            self._prepare_blind_forks()

    def facts(self) -> tuple[Any, ...]:
        return bytes(self.ran), list(self.taken), list(self.raised)

    def analysis(self) -> Inference:
        if self.inference is None:
            self.inference = Inference(Flow(self.code))
        return self.inference

    def _prepare_blind_forks(self) -> None:
        flow = self.analysis().flow
        self.blind = frozenset(2 * unit for unit in flow.blind_forks())
        self.care = care = bytearray(self.care)
        for source, target in flow.edges()[1:]:
            if flow.landing(target) is None:
                care[source] |= _LEADS_TO_BLIND_FORK


class EdgeMonitor(Monitor):
    kind = "edges"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        watches, changed, names, disable = self.watches, self.changed, scope.names, monitoring.DISABLE
        # Events come in runs from one code object, and `id` is slow once an audit hook is installed.
        latest = EdgeWatch(Watch.facts.__code__.replace(), "")
        # Forks that must stay on, by the target that they keep going to. These events are the only
        # lasting cost, so they leave at the first test.
        parked: dict[int, CodeType] = {}

        def on_instruction(code: CodeType, offset: int) -> object:
            nonlocal latest
            watch = latest
            if watch.code is not code:
                watch = latest = watches[id(code)]
            unit = offset >> 1
            if watch.care[unit]:
                return on_careful_instruction(watch, unit)
            watch.ran[unit] = _RAN
            changed[watch] = None
            return disable

        def on_careful_instruction(watch: EdgeWatch, unit: int) -> object:
            watch.ran[unit] = _PROVEN if watch.ran[unit] & COMPLETED else _RAN
            changed[watch] = None
            if watch.care[unit] & _LEADS_TO_BLIND_FORK:
                watch.came_from = watch.analysis().flow.lines[unit]
                return None
            return disable if watch.ran[unit] == _PROVEN else None

        def on_branch(code: CodeType, source: int, target: int) -> object:
            if parked.get(target) is code:
                return None
            nonlocal latest
            watch = latest
            if watch.code is not code:
                watch = latest = watches[id(code)]
            way = watch.first_way.get(source)
            if way != target:
                blind = source in watch.blind
                watch.taken.add((source, target, watch.came_from if blind else None))
                changed[watch] = None
                if blind:
                    return None
                watch.first_way[source] = target
                return None if way is None else disable
            if watch.rent:
                watch.rent -= 1
                return None
            inference = watch.analysis()
            if not inference.needs_event(source >> 1, target >> 1, watch.taken):
                return disable
            if target >> 1 not in inference.joins:
                parked[target] = code
            return None

        def on_raise(code: CodeType, offset: int, error: BaseException) -> None:
            if names.get(code.co_filename) and (watch := watches.get(id(code))):
                # The end of an iteration is reported as an exception, though none is raised in this frame.
                if isinstance(error, StopIteration) and code.co_code[offset] in _ITERATIONS:
                    return
                unit = offset >> 1
                if watch.care[unit] and watch.ran[unit] == _RAN:
                    watch.ran[unit] = STARTED
                watch.came_from = None
                watch.raised.add(unit)
                changed[watch] = None

        self.listen(
            local={"INSTRUCTION": on_instruction, "BRANCH": on_branch},
            everywhere={"RAISE": on_raise, "RERAISE": on_raise},
        )

    def watch(self, code: CodeType, name: str) -> Watch:
        return EdgeWatch(code, name)
