"""An arc as coverage.py has it: two line numbers, where a negative one stands for entry or exit."""

from __future__ import annotations

Arc = tuple[int, int]


def pack(start: int, end: int) -> int:
    """An arc in the C tracer's form, which is cheap to hash and save: two 28-bit lines and two signs."""
    return abs(start) | abs(end) << 28 | (start < 0) << 56 | (end < 0) << 57


def unpack(packed: int) -> Arc:
    start, end = packed & 0xFFFFFFF, packed >> 28 & 0xFFFFFFF
    return -start if packed >> 56 & 1 else start, -end if packed >> 57 & 1 else end
