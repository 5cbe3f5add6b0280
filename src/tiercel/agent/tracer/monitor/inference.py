"""From the instructions that ran, the forks taken and the exceptions raised, to the tracer's arcs."""

from __future__ import annotations

from ..flow import ENTRY, Flow
from ..opcodes import DEAD_ENDS, FORKS, RESUME, RETURNS, find, mask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ..packing import Arc

    Taken = tuple[int, int, int | None]
    """A fork's way as byte offsets, with the line that the frame came from if the fork has none."""

STARTED = 1
COMPLETED = 2
_RETURN_MASK = mask(RETURNS)


class Inference:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.joins = set(flow.depths)
        """Instructions with more than one way in. That any other ran shows which edge led to it."""
        reached = set()
        for target in flow.jumps.values():
            if target in reached or flow.ops[flow.before(target)] not in DEAD_ENDS:
                self.joins.add(target)
            reached.add(target)
        self.needs_event: dict[int, bool] = {}
        """By byte offset: whether the way that a fork has not gone has an arc that only its event shows."""

    def ways(self, fork: int, reported: int) -> tuple[int, int]:
        """The target that a branch event means, then the other. Events are off by a unit or two."""
        flow = self.flow
        onward, away = flow.after(fork), flow.jumps[fork]
        return (onward, away) if reported <= onward else (away, onward)

    def decide(self, source: int, target: int, taken: Iterable[Taken]) -> None:
        """Enters a fork that has only gone to `target` in `needs_event`."""
        other = self.ways(source >> 1, target >> 1)[1]
        arc = self.flow.arc(source >> 1, other)
        self.needs_event[source] = other in self.joins and arc is not None and arc not in self._forks(taken)

    def arcs(self, ran: bytes, taken: Iterable[Taken], raised: Iterable[int]) -> set[Arc]:
        flow = self.flow
        arcs = {flow.arc(source, target) for source, target in flow.edges() if self._shown(source, target, ran)}
        arcs.update(flow.arc(unit, -1) for unit in find(flow.ops, _RETURN_MASK) if ran[unit])
        arcs.update(self._forks(taken), map(flow.raise_arc, raised))
        return {arc for arc in arcs if arc}

    def _shown(self, source: int, target: int, ran: bytes) -> bool:
        if not ran[target]:
            return False
        if source == ENTRY or target not in self.joins or self.flow.ops[source] == RESUME:
            return True
        return self.flow.ops[source] not in FORKS and bool(ran[source] & COMPLETED)

    def _forks(self, taken: Iterable[Taken]) -> Iterator[Arc | None]:
        for source, reported, came_from in list(taken):
            target = self.ways(source >> 1, reported >> 1)[0]
            if came_from is None:
                yield self.flow.arc(source >> 1, target)
            elif (end := self.flow.landing(target)) is not None:
                yield came_from, end
