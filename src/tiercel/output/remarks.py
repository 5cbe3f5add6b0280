"""What the summary says of a run besides its failures: skips, flaky passes, reuse, warnings and hints."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Iterator

from tiercel.config.pruning import Pruned
from tiercel.evidence.results import BatchResult, Case, grouped
from tiercel.graph.result import Failure, Result
from tiercel.words import plural

Remark = tuple[str, str, str]
"""A label, its text and its colour."""
_MOST_LISTED = 10
_SLOWEST = 5
_LACKING = re.compile(r"No module named|fixture '.*' not found|async def functions are not|unrecognized arguments")
_LACKING_HINT = (
    "The virtualenv holds only what is declared. Name a missing package in [tool.tiercel.env] requirements, "
    "or use --env current."
)


def remarks(result: Result, failures: list[Failure]) -> Iterator[Remark]:
    for label, lines, colour in _topics(result, failures):
        shown = lines if result.options.verbose else lines[:_MOST_LISTED]
        yield from ((label, line, colour) for line in shown)
        if len(shown) < len(lines):
            yield label, f"and {len(lines) - len(shown)} more, which -v lists", colour


def _topics(result: Result, failures: list[Failure]) -> Iterator[tuple[str, list[str], str]]:
    batches, options = result.batches, result.options
    pieces = [piece for batch in batches for piece in batch.pieces]
    cases = [case for piece in pieces for case in piece.cases]
    unusual = [case for case in cases if case.outcome != "passed" or case.flaky]
    yield "Skipped", _skips(unusual), "yellow"
    yield "XPASS", [f"{case.id} passed, though marked xfail" for case in unusual if case.outcome == "xpassed"], "yellow"
    yield "Flaky", [_flaky(case) for case in unusual if case.flaky], "magenta"
    if deselected := sum(piece.deselected for piece in pieces):
        yield "Deselected", [plural(deselected, "test")], "yellow"
    if unstarted := sum(batch.unstarted for batch in batches):
        yield "Not reached", [plural(unstarted, "test file")], "yellow"
    unheeded = (one for one in batches if result.advises(one.project) and one.status not in ("passed", "skipped"))
    yield "Advisory", [f"{one.project}: {one.status}, which does not block" for one in unheeded], "yellow"
    table = result.plan.workspace.table
    unjudged = table.unjudged if isinstance(table, Pruned) and result.coverage else {}
    yield "Gate", [f"{name}: not applied: {why}" for name, why in unjudged.items()], "yellow"
    yield "Warned", list(_warned(result)), "yellow"
    yield "Warning", [warning for batch in batches for warning in batch.warnings], "yellow"
    if options.env != "current" and any(_LACKING.search(one.message + one.detail) for one in failures[:25]):
        yield "Hint", [_LACKING_HINT], "yellow"
    lost = (f"{piece.name}: {lost}" for piece in pieces for lost in piece.lost)
    yield "No coverage", list(dict.fromkeys(lost)), "yellow"
    if options.diagnose:
        yield "Not forked", [line for batch in batches for line in _unforked(batch)], "yellow"
    if options.verbose:
        slowest = heapq.nlargest(_SLOWEST, (case for case in cases if not case.cached), lambda case: case.seconds)
        yield "Slowest", [f"{case.seconds:.2f} s {case.id}" for case in slowest if case.seconds >= 0.01], "cyan"
        yield "Asserted", [plural(result.assertions, "time")], "cyan"
    if reused := sum(case.cached for case in cases):
        yield "Reused", [f"{reused} of {plural(len(cases), 'result')}; --fresh runs them again"], "blue"


def _skips(cases: list[Case]) -> list[str]:
    reasons = Counter(case.message or "no reason given" for case in cases if case.outcome in ("skipped", "unreached"))
    if expected := sum(case.outcome == "xfailed" for case in cases):
        reasons["expected to fail (xfail)"] = expected
    return [f"{count}: {reason[:300]}" for reason, count in reasons.most_common()]


def _flaky(case: Case) -> str:
    first = case.message.partition("\n")[0][:200]
    return f"{case.id} passed on a retry" + f", after: {first}" * bool(first)


def _warned(result: Result) -> Iterator[str]:
    for one in grouped(warning for batch in result.batches for piece in batch.pieces for warning in piece.warnings):
        message = one.message if result.options.verbose else one.message.partition("\n")[0][:200]
        yield f"{one.count}: " + f"{one.file}:{one.line}: {one.category}: " * bool(one.category) + message


def _unforked(batch: BatchResult) -> list[str]:
    reasons = dict.fromkeys(piece.unforked for piece in batch.pieces if piece.unforked)
    return [f"{batch.project} starts pytest anew for each file: {reason}" for reason in reasons]
