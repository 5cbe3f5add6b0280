"""Coverage as exact counts."""

from __future__ import annotations

from fractions import Fraction

from msgspec import Struct


class Ratio(Struct, frozen=True, gc=False):
    """Covered out of total, kept as integers so that no rounding can decide a gate."""

    covered: int = 0
    total: int = 0

    def __add__(self, other: Ratio) -> Ratio:
        return Ratio(self.covered + other.covered, self.total + other.total)

    def meets(self, threshold: Fraction) -> bool:
        return self.covered * 100 >= threshold * self.total

    def shortfall(self, threshold: Fraction) -> int:
        """How many more must be covered to meet the threshold."""
        return max(0, -(-threshold * self.total // 100) - self.covered)

    def percent(self, places: int = 2) -> str:
        """Rounded down, so that a figure never shows a threshold or 100 that it has not reached."""
        if not self.total:
            return "-"
        whole, part = divmod(self.covered * 100 * 10**places // self.total, 10**places)
        return f"{whole}.{part:0{places}}%" if places else f"{whole}%"
