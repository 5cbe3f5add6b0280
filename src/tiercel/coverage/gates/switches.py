"""The variables that bear on gates: COVERAGE_MIN and COVERAGE_ENFORCE."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from msgspec import Struct, structs

from tiercel.coverage.gates.gate import Gate
from tiercel.errors import TiercelError


class Switches(Struct, frozen=True):
    minimum: Fraction | None = None
    enforce: bool | None = None
    release: bool = False
    """Whether they can only make the gates stricter."""

    @classmethod
    def read(cls, environ: Mapping[str, str], *, release: bool) -> Switches:
        enforce = environ.get("COVERAGE_ENFORCE", "").strip()
        if enforce not in ("", "0", "1"):
            raise TiercelError(f'COVERAGE_ENFORCE is "{enforce}", but must be 0 (only report) or 1 (demand a gate).')
        return cls(_minimum(environ.get("COVERAGE_MIN", "").strip()), enforce == "1" if enforce else None, release)

    def statement_floor(self, table: Fraction | None) -> Fraction | None:
        if self.minimum is None:
            return table
        return max(self.minimum, table or self.minimum) if self.release else self.minimum

    def applied_to(self, gates: list[Gate]) -> list[Gate]:
        if self.enforce and all(gate.passed is None for gate in gates):
            return [*gates, Gate("enforce", False, "COVERAGE_ENFORCE=1 demands a gate, and none applies to this run")]
        if self.enforce is False and not self.release:
            return [
                structs.replace(gate, enforced=False, text=f"{gate.text}; only reported, as COVERAGE_ENFORCE=0")
                if gate.blocks
                else gate
                for gate in gates
            ]
        return gates


def _minimum(text: str) -> Fraction | None:
    if not text:
        return None
    try:
        floor = Decimal(text.removesuffix("%"))
        if 0 <= floor <= 100 and len(text) < 30 and "e" not in text.lower():
            return Fraction(floor)
    except InvalidOperation:
        pass
    raise TiercelError(f'COVERAGE_MIN is "{text}", but must be a number from 0 to 100.')
