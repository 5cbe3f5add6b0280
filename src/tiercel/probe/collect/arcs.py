"""An arc as coverage.py has it: two line numbers, where a negative one stands for entry or exit."""

from __future__ import annotations

Arc = tuple[int, int]


def unpack(packed: int) -> Arc:
    """The C tracer keeps an arc as two 28-bit line numbers and two sign bits."""
    start, end = packed & 0xFFFFFFF, packed >> 28 & 0xFFFFFFF
    return -start if packed >> 56 & 1 else start, -end if packed >> 57 & 1 else end
