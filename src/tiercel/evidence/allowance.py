"""The limits on what one run holds in memory."""

from __future__ import annotations

from tiercel.agent.record import clip
from tiercel.errors import TiercelError
from tiercel.evidence.results import Case

MAX_CASES = 1_000_000
_DETAILED_FAILURES = 1_000


def refuse_too_many(cases: int) -> None:
    if cases > MAX_CASES:
        raise TiercelError(f"The selection has over {MAX_CASES:,} tests, which is the limit. Select fewer.")


class Allowance:
    """What one run may hold in memory. Failures past it keep their message; their record has the rest."""

    def __init__(self) -> None:
        self._cases = 0
        self._failures = 0
        self.has_failure = False
        self.quit = False
        """Whether the person quit the debugger."""

    def expect(self, cases: int) -> None:
        self._cases += cases
        refuse_too_many(self._cases)

    def admit(self, case: Case) -> Case:
        self.has_failure |= case.failed
        self._failures += case.failed or case.flaky
        if (case.failed or case.flaky) and self._failures > _DETAILED_FAILURES:
            case.message, case.detail, case.output = clip(case.message, 200), "", ""
        return case
