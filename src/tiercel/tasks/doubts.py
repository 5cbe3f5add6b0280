"""Decides whether a failure stands, where files shared a fork only to save time.

Neither pytest nor a fork for each would put just those together, so a test may have met state that it never meets. That
would repeat. A failure that does not is the test's own, and no further attempt makes up for it.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from tiercel.cache.explanations import Uncacheable
from tiercel.evidence.results import Case, PieceResult


class Doubts:
    def __init__(self) -> None:
        self._failed_once: dict[str, list[Case]] = {}
        """By file."""
        self._failed_twice: dict[str, Case] = {}
        """By id."""

    def weigh(self, piece: PieceResult, observations: list[Path] | str | None) -> Literal["repeat", "part"] | None:
        """None if the result counts, with the failures of an earlier attempt. Without `observations` it does."""
        earlier = [case for name in piece.names for case in self._failed_once.pop(name, ())]
        failures = {case.id: case for case in piece.cases if case.failed}
        if lost := {case.id: case for case in earlier if case.id not in failures}:
            piece.cases = [*(lost.pop(case.id, case) for case in piece.cases), *lost.values()]
            piece.status = "failed" if piece.status == "passed" else piece.status
            return None
        if not (failures and _can_run_again(piece, observations)):
            return None
        if earlier:
            self._failed_twice |= failures
            return "part" if len(earlier) == len(failures) else None
        for case in failures.values():
            self._failed_once.setdefault(case.file if case.file in piece.names else piece.name, []).append(case)
        return "repeat"

    def mark_flaky(self, cases: Iterable[Case]) -> None:
        for case in cases if self._failed_twice else ():
            if case.passed and (first := self._failed_twice.get(case.id)):
                case.flaky, case.message, case.detail, case.output = True, first.message, first.detail, first.output


def _can_run_again(piece: PieceResult, observations: list[Path] | str | None) -> bool:
    """Whether it is a group that failed in good order, and left no trace outside its process."""
    if piece.status != "failed" or not piece.files or piece.stopped or piece.unforked:
        return False
    if not isinstance(observations, list):
        return False
    from tiercel.cache.observed import Observed

    try:
        Observed(observations)
    except Uncacheable:
        return False
    return True
