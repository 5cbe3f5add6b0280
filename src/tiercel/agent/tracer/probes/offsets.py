"""Translates the offset of an instruction between probed code and its original."""

from __future__ import annotations

from bisect import bisect_right
from marshal import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .assembler import Layout

    Chunks = tuple[list[int], list[int], dict[int, int]]


def pack(layout: Layout) -> bytes:
    """What an `OffsetMap` is made from. Few are ever used, so a process that loads a recipe does not unpack it."""
    return dumps((layout.offsets, layout.origins, layout.ends))


class OffsetMap:
    """Offsets are in bytes. A test can give a traceback any number, so one outside the code also comes back."""

    __slots__ = ("_chunks", "_packed")

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._chunks: Chunks | None = None

    def to_original(self, offset: int) -> int:
        """A probe stands for the instruction that it leads to."""
        starts, origins, ends = self._unpacked()
        if not 0 <= offset < starts[-1]:
            return offset if offset < 0 else offset - self._growth()
        chunk = bisect_right(starts, offset) - 1
        origin = max(origins[chunk], 0)
        # A jump may have gained a prefix, and so be longer than it was.
        unit = min(origin + (offset - starts[chunk]) // 2, ends.get(chunk, origin + 1) - 1)
        return 2 * unit + offset % 2

    def to_raw(self, offset: int) -> int:
        starts, origins, ends = self._unpacked()
        for chunk, end in ends.items():
            if 0 <= offset < 2 * end:
                return starts[chunk] + offset - 2 * origins[chunk]
        return offset if offset < 0 else offset + self._growth()

    def _growth(self) -> int:
        starts, _, ends = self._unpacked()
        return starts[-1] - 2 * max(ends.values())

    def _unpacked(self) -> Chunks:
        if self._chunks is None:
            self._chunks = loads(self._packed)
        return self._chunks
