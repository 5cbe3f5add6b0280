"""An arc as coverage.py has it: two line numbers, where a negative one stands for entry or exit."""

from __future__ import annotations

Arc = tuple[int, int]
