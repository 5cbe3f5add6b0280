"""A run in which no test ran has proved nothing, and fails."""

from __future__ import annotations

from tiercel.config.cells import counts, off_platform
from tiercel.evidence.results import Problem
from tiercel.graph.result import Result


def emptiness(result: Result) -> list[Problem]:
    """None where something else already fails the run, or a change reaches only projects for other platforms."""
    plan = result.plan
    tests = [one for one in result.batches if counts(plan.workspace.projects[one.project])] or result.batches
    # A delegate runs whole under any filter, and must not make a mistyped one pass.
    filtered = any(piece.filtered and piece.deselected for batch in tests for piece in batch.pieces)
    own = [batch for batch in tests if not plan.workspace.projects[batch.project].delegate] if filtered else tests
    ran = any(case.outcome not in ("skipped", "unreached") for batch in own for case in batch.cases)
    statuses = {batch.status for batch in tests}
    is_elsewhere = bool(tests) and all(off_platform(plan.workspace.projects[one.project].env) for one in tests)
    if not (ran or plan.nothing or (is_elsewhere and result.options.base)) and statuses <= {"passed", "skipped"}:
        return [Problem(f'No test ran for "{plan.label}": {_why_none(result)}.')]
    return []


def _why_none(result: Result) -> str:
    if result.batches and all(batch.status == "skipped" for batch in result.batches):
        return "every project was skipped"
    if result.counts.skipped:
        return "every test was skipped"
    if any(piece.deselected for batch in result.batches for piece in batch.pieces):
        return "every test was filtered out"
    return "pytest found none" if result.batches else "it has no project"
