"""Sets of arcs as bytes: two little-endian 32-bit lines for each arc. Equal sets give equal bytes.

An arc is handled as the one 64-bit number that its bytes spell, which hashes and sorts much faster than a pair.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from itertools import starmap
from struct import Struct

Arc = tuple[int, int]
"""Two line numbers, as in coverage.py. A negative one stands for the entry to or exit from a code object."""

_ARC = Struct("<ii")
ARC_SIZE = _ARC.size


def pack(arcs: Iterable[Arc]) -> bytes:
    return unite(starmap(_ARC.pack, arcs))


def unite(sets: Iterable[bytes]) -> bytes:
    return array("q", sorted(set(memoryview(b"".join(sets)).cast("q")))).tobytes()


unpack = _ARC.iter_unpack
