"""Where an exception goes from each instruction: the exception table, or on Python 3.10 the block stack."""

from __future__ import annotations

from .opcodes import DEAD_ENDS, SETUPS, group

NO_HANDLER = -1
_POPS = group("POP_BLOCK POP_EXCEPT END_ASYNC_FOR")


def from_table(table: bytes, size: int) -> tuple[list[int], dict[int, int]]:
    """The handler of each code unit, and for each handler its stack depth and `lasti` flag, as encoded."""
    numbers, number = [], 0
    for byte in table:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    handlers, depths = [NO_HANDLER] * size, {}
    for index in range(0, len(numbers), 4):
        start, length, handler, depth = numbers[index : index + 4]
        handlers[start : start + length] = [handler] * length
        depths[handler] = depth
    return handlers, depths


def to_table(entries: list[list[int]]) -> bytes:
    """Encodes `[start, end, handler, depth]` entries."""
    table = bytearray()
    for start, end, handler, depth in entries:
        first = len(table)
        for number in (start, end - start, handler, depth):
            if number > 63:
                shifts = range((number.bit_length() - 1) // 6 * 6, 0, -6)
                table.extend([number >> shift & 63 | 64 for shift in shifts])
            table.append(number & 63)
        table[first] |= 128
    return bytes(table)


def from_blocks(ops: bytearray, jumps: dict[int, int]) -> tuple[list[int], dict[int, int]]:
    """The handler of each instruction, and for each handler how many blocks are open inside its own."""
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
