"""The running interpreter's opcodes, grouped by what they do to the flow of control."""

from __future__ import annotations

import opcode
import sys
from itertools import compress, count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

VERSION = sys.version_info[:2]


def op(name: str) -> int:
    """The opcode of that name, or -1 if this interpreter has none."""
    return opcode.opmap.get(name, -1)


def group(names: str) -> frozenset[int]:
    return frozenset(number for number in map(op, names.split()) if 0 <= number < 256)


def mask(members: Iterable[int]) -> bytes:
    """A `bytes.translate` table that turns these bytes into 1 and all others into 0."""
    return bytes(map(frozenset(members).__contains__, range(256)))


def find(data: bytes | bytearray, wanted: bytes) -> Iterator[int]:
    """The positions of the bytes in the mask `wanted`, without a step in Python for the others."""
    return compress(count(), data.translate(wanted))


CACHE = op("CACHE")
EXTENDED_ARG = op("EXTENDED_ARG")
RESUME = op("RESUME")
RERAISE = op("RERAISE")
RAISE_VARARGS = op("RAISE_VARARGS")
END_ASYNC_FOR = op("END_ASYNC_FOR")

SETUPS = group("SETUP_FINALLY SETUP_WITH SETUP_ASYNC_WITH")
ABSOLUTE = frozenset(opcode.hasjabs)
JUMPS = frozenset(number for number in (*opcode.hasjrel, *opcode.hasjabs) if number < 256)
BACKWARD = frozenset(number for number in JUMPS if "BACKWARD" in opcode.opname[number])
GOTOS = group("JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_ABSOLUTE")
FORKS = JUMPS - GOTOS - SETUPS - group("SEND")
RETURNS = group("RETURN_VALUE RETURN_CONST")
DEAD_ENDS = GOTOS | RETURNS | {RERAISE, RAISE_VARARGS}
