"""One code object's control flow, and the arc that coverage.py's tracer records on each of its edges.

The tracer is called whenever a frame comes to an instruction of another line, so its arcs are the pairs
of consecutive lines in a frame. Some instructions have no line, and an arc passes over them. Positions
here are code units of two bytes.
"""

from __future__ import annotations

from .opcodes import (
    ABSOLUTE,
    BACKWARD,
    CACHE,
    DEAD_ENDS,
    EXTENDED_ARG,
    FORKS,
    GOTOS,
    JUMPS,
    RERAISE,
    RESUME,
    RETURNS,
    SETUPS,
    VERSION,
    find,
    group,
    mask,
    op,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from .packing import Arc

ENTRY = -1
"""The source of the edge into the first instruction."""
NO_HANDLER = -1
"""The handler of an instruction whose exceptions leave the code."""
UNCLEAR = -1
"""The depth of a handler about which the entries of the exception table disagree."""

_POPS = group("POP_BLOCK POP_EXCEPT END_ASYNC_FOR")
_JUMP_MASK = mask(JUMPS)
_END_FOR = op("END_FOR")
# Where a suspended frame stands, relative to an instruction that marks the suspension.
_SUSPENSIONS = {op("YIELD_VALUE"): 0, op("YIELD_FROM"): -1}
_SUSPENSION_MASK = mask(_SUSPENSIONS)


class Flow:
    """The lines, jumps and exception handlers of a code object, each by the position of its instruction."""

    def __init__(self, code: CodeType) -> None:
        self.code = code.co_code
        self.ops = ops = bytearray(self.code[::2])
        self.outside = -code.co_firstlineno
        """The line that stands for the caller, before entry and after exit."""
        self.first = ops.index(RESUME) + 1 if VERSION >= (3, 11) else int(ops[0] == op("GEN_START"))
        """The first instruction that the tracer sees."""
        self.suspensions = {unit + _SUSPENSIONS[ops[unit]] for unit in find(ops, _SUSPENSION_MASK)}
        self._read_lines(code)
        self.jumps = {unit: self._target(unit) for unit in find(ops, _JUMP_MASK)}
        if VERSION >= (3, 11):
            self.handlers, self.depths = _read_exception_table(code, len(ops))
        else:
            self.handlers, self.depths = _read_block_stack(ops, self.jumps)
        if VERSION >= (3, 12):
            self._pass_over_loop_ends()
        self._landings: dict[int, tuple[int | None, bool]] = {}

    def edges(self) -> list[tuple[int, int]]:
        """The steps, exceptions aside, that leave a line: the entry, jumps, and falls onto the next line."""
        ops, lines = self.ops, self.lines
        steps = [(self.before(unit), unit) for unit in self.line_starts if unit > self.first]
        steps = [step for step in steps if ops[step[0]] not in DEAD_ENDS]
        steps += [jump for jump in self.jumps.items() if ops[jump[0]] not in SETUPS]
        leaving = [step for step in steps if lines[step[0]] not in (None, lines[step[1]])]
        return [(ENTRY, self.first), *leaving]

    def arc(self, source: int, target: int) -> Arc | None:
        """The arc of a step. There is none if it stays on its line, or ends at a fork that has no line."""
        start = self.outside if source == ENTRY else self.lines[source]
        end = self.landing(target)
        return None if start is None or end is None or start == end else (start, end)

    def raise_arc(self, unit: int, thrown: bool = False) -> Arc | None:
        """The arc of an exception that leaves this instruction, or was `thrown` in on its line."""
        start, handler = self.lines[unit], self.handlers[unit]
        if handler not in self._landings:
            self._landings[handler] = self._walk(handler, raising=True)
        end, keeps_place = self._landings[handler]
        if thrown or unit in self.suspensions:
            # The tracer takes an exit from here for a yield, and on 3.11 a `throw` for a first call.
            if end == self.outside and keeps_place:
                return None
            if VERSION == (3, 11):
                start = self.outside
        return None if unit < self.first or start is None or end is None or start == end else (start, end)

    def landing(self, unit: int) -> int | None:
        """The first line from this instruction on, or None if a fork without a line comes first."""
        return self._walk(unit, raising=False)[0]

    def _walk(self, unit: int, raising: bool) -> tuple[int | None, bool]:
        """The landing, and whether each `RERAISE` on the way puts the frame back where it first raised.

        A fork without a line ends each `except*` statement, and decides whether an exception is left to
        raise. One is if the handler's body was `raising`.
        """
        keeps_place = True
        for _ in self.ops:
            if unit == NO_HANDLER:
                return self.outside, keeps_place
            line, opcode = self.lines[unit], self.ops[unit]
            if line is not None or opcode in RETURNS:
                return self.outside if line is None else line, keeps_place
            if opcode in FORKS and not raising:
                break
            if opcode in GOTOS or opcode in FORKS:
                unit = self.jumps[unit]
            elif opcode == RERAISE:
                keeps_place = keeps_place and self.code[2 * unit + 1] > 0
                unit, raising = self.handlers[unit], True
            else:
                unit += 1
        return None, keeps_place

    def blind_forks(self) -> list[int]:
        """The forks without a line. Their arcs depend on the line that the frame came from."""
        return [unit for unit in self.jumps if self.lines[unit] is None and self.ops[unit] in FORKS]

    def falls(self, unit: int) -> bool:
        """Whether control can pass from this instruction to the one that lies after it."""
        return self.ops[unit] not in DEAD_ENDS

    def before(self, unit: int) -> int:
        """The instruction that lies before this one."""
        unit -= 1
        while self.ops[unit] == CACHE:
            unit -= 1
        return unit

    def after(self, unit: int) -> int:
        """The instruction that lies after this one, or the end of the code."""
        unit += 1
        while unit < len(self.ops) and self.ops[unit] == CACHE:
            unit += 1
        return unit

    def start(self, unit: int) -> int:
        """Where this instruction starts, with its `EXTENDED_ARG` prefixes."""
        while unit and self.ops[unit - 1] == EXTENDED_ARG:
            unit -= 1
        return unit

    def _read_lines(self, code: CodeType) -> None:
        starts: list[int] = []
        numbers: list[int | None] = []
        current: int | None = -1
        for offset, _, line in code.co_lines():
            if line != current:
                starts.append(offset >> 1)
                numbers.append(current := line)
        self.line_starts = starts
        self.lines: list[int | None] = []
        for start, end, line in zip(starts, [*starts[1:], len(self.ops)], numbers, strict=False):
            self.lines += [line] * (end - start)
        self.lines += [None] * (len(self.ops) - len(self.lines))

    def _target(self, unit: int) -> int:
        distance = int.from_bytes(self.code[2 * self.start(unit) + 1 : 2 * unit + 2 : 2], "big")
        if self.ops[unit] in ABSOLUTE:
            return distance
        return self.after(unit) + (-distance if self.ops[unit] in BACKWARD else distance)

    def _pass_over_loop_ends(self) -> None:
        """An exhausted `FOR_ITER` does the clean-up at its target itself, and goes on behind it."""
        width = 1 if VERSION == (3, 12) else 2
        ends = {unit: target for unit, target in self.jumps.items() if self.ops[target] == _END_FOR}
        for target in ends.values():
            self.ops[target : target + width] = bytes([CACHE]) * width
        self.jumps.update({unit: target + width for unit, target in ends.items()})


def _read_exception_table(code: CodeType, size: int) -> tuple[list[int], dict[int, int]]:
    """The handler of each code unit, and for each handler its stack depth and `lasti` flag, as encoded."""
    numbers, number = [], 0
    for byte in code.co_exceptiontable:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    handlers = [NO_HANDLER] * size
    depths: dict[int, int] = {}
    for index in range(0, len(numbers), 4):
        start, length, handler, depth = numbers[index : index + 4]
        handlers[start : start + length] = [handler] * length
        if (known := depths.setdefault(handler, depth)) != depth:
            # Not the compiler's work. A depth that the stack cannot have is that of code that never runs.
            depths[handler] = min(known, depth) if max(known, depth) >> 1 > code.co_stacksize else UNCLEAR
    return handlers, depths


def _read_block_stack(ops: bytearray, jumps: dict[int, int]) -> tuple[list[int], dict[int, int]]:
    """On Python 3.10: the handler of each instruction, and for each handler how many blocks are open inside its own."""
    handlers = [NO_HANDLER] * len(ops)
    depths: dict[int, int] = {}
    if not any(ops[unit] in SETUPS for unit in jumps):
        return handlers, depths
    visited = set()
    pending: list[tuple[int, tuple[int, ...]]] = [(0, (NO_HANDLER,))]
    while pending:
        unit, blocks = pending.pop()
        while unit not in visited:
            visited.add(unit)
            handlers[unit] = blocks[-1]
            if ops[unit] in SETUPS:
                depths[jumps[unit]] = len(blocks)
                # A running handler holds a block too, which passes exceptions on to the one around it.
                pending.append((jumps[unit], (*blocks, blocks[-1])))
                blocks = (*blocks, jumps[unit])
            elif ops[unit] in _POPS:
                blocks = blocks[:-1]
            elif unit in jumps:
                pending.append((jumps[unit], blocks))
            if ops[unit] not in DEAD_ENDS:
                unit += 1
    return handlers, depths
