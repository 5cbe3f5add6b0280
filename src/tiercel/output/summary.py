"""The summary that ends a run: the table of batches, the failures, remarks, coverage, gates and the verdict."""

from __future__ import annotations

import heapq
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tiercel.evidence.results import SETTLED, BatchResult, Case, grouped
from tiercel.graph.budget import size
from tiercel.graph.result import Failure, Result
from tiercel.graph.run_folder import tail
from tiercel.output.shell import Shell, rerun_command
from tiercel.output.terminal import Terminal, colour_of, plain
from tiercel.words import plural, some


class _Limits(NamedTuple):
    """How much is shown at one level of verbosity."""

    failures_in_full: int = sys.maxsize
    traceback_lines: int = sys.maxsize
    output_lines: int = sys.maxsize
    line_length: int = sys.maxsize
    remarks_per_label: int = sys.maxsize


_LIMITS_BY_VERBOSITY = (_Limits(25, 60, 30, 400, 10), _Limits(100, 200, 100, 2_000), _Limits())
_PHASES = ("environment", "start-up", "collection", "tests")
_WIDE_TERMINAL = 140
"""Columns. On a narrower terminal the figures of `--diagnose` get a table of their own."""
_SLOWEST_LISTED = 5
_MISSING_PACKAGE = re.compile(
    r"No module named|fixture '.*' not found|async def functions are not|unrecognized arguments"
)
_MISSING_PACKAGE_HINT = (
    "The virtualenv holds only what is declared. Name a missing package in [tool.tiercel.env] requirements, "
    "or use --env current."
)


def last_line(result: Result) -> str:
    if result.plan.goals:
        tally = Counter("reused" if task.cached else task.status for task in result.tasks)
        ran, reused = tally.pop("passed", 0), tally.pop("reused", 0)
        not_run = sum(tally.pop(status, 0) for status in ("blocked", "pending", "interrupted"))
        return f"{ran} ran, {reused} reused, {tally.total()} failed, {not_run} not run"
    counts = result.counts
    return f"{counts.passed} passed, {counts.failed} failed, {counts.skipped} skipped"


class Summary:
    def __init__(self, terminal: Terminal, result: Result) -> None:
        self._terminal = terminal
        self._result = result
        self._row = terminal.row
        blocked = {batch.project for batch in result.batches if batch.status == "blocked"}  # the view has said why
        self._failures = [failure for failure in result.failures if failure.suite not in blocked]
        self._shell = Shell(result.plan.workspace.root)
        self._limits = _LIMITS_BY_VERBOSITY[min(result.options.verbose, 2)]

    def lines(self) -> Iterator[str]:
        result = self._result
        if result.coverage and result.coverage.files and not result.printed:
            yield from ("", *map(plain, result.coverage.text.splitlines()))
        if result.batches:
            yield from ("", *self._tables())
        for index, failure in enumerate(self._failures):
            yield from ("", *self._failure(failure, in_full=index < self._limits.failures_in_full))
        yield from self._logs()
        yield ""
        yield from self._remarks()
        yield from self._coverage()
        yield from self._next_commands()
        verdict = f"in {result.seconds:.1f} s"
        if not (result.options.release and result.plan.goals):  # a deploy's tasks may run in a temporary tree
            verdict += f"; the run is in {self._shell.path(result.folder)}"
        yield self._terminal.prose(result.verdict.capitalize(), verdict, colour_of(result.verdict))

    def _tables(self) -> list[str]:
        terminal, batches = self._terminal, self._result.batches
        rows = [["batch", "project", "status", "tests", "exit code", "signal", "duration"]]
        rows += [_batch_cells(number, batch) for number, batch in enumerate(batches, 1)]
        if any(piece.cached for batch in batches for piece in batch.pieces):
            rows[0].append("reused")
            for row, batch in zip(rows[1:], batches, strict=True):
                row.append(str(sum([case.cached for piece in batch.pieces for case in piece.cases])))
        second_table = []
        if self._result.options.diagnose and terminal.redraws and terminal.size[0] < _WIDE_TERMINAL:
            figures = [["project", "memory", "CPU", *_PHASES]]
            figures += [[batch.project, *_diagnosis_cells(batch)] for batch in batches]
            second_table = ["", *terminal.table(figures, right=range(1, len(figures[0])))]
        elif self._result.options.diagnose:
            rows[0] += ["peak memory", "CPU time", *(f"in {phase}" for phase in _PHASES)]
            for row, batch in zip(rows[1:], batches, strict=True):
                row += _diagnosis_cells(batch)
        numbers = {0, 3, 4, *range(6, len(rows[0]))}
        return terminal.table(rows, right=numbers, status=2, optional=(5, 4, 0)) + second_table

    def _failure(self, failure: Failure, *, in_full: bool) -> Iterator[str]:
        label, colour = ("ADVISORY", "yellow") if self._result.advises(failure.suite) else ("FAILED", "red")
        yield self._row(label, "  ".join(filter(None, (failure.suite, failure.id))) or "the run", colour)
        if failure.file and failure.suite:
            yield self._row("at", f"{failure.file}:{failure.line}" if failure.line else failure.file, "dim")
        headline, *rest = failure.message.splitlines() or [""]
        yield self._row("error", headline[: self._limits.line_length] if failure.id else headline, "dim")
        if in_full:
            yield from self._quote(failure.detail or "\n".join(rest), self._limits.traceback_lines)
            yield from self._quote(failure.output, self._limits.output_lines)
        if command := rerun_command(self._result, failure):
            yield self._row("rerun", command, "dim")

    def _quote(self, text: str, max_lines: int) -> Iterator[str]:
        """Puts each line behind a bar, so that no output of a test can pass for Tiercel's own, or for a CI command."""
        lines = text.strip("\n").split("\n") if text.strip() else []
        if (left_out := len(lines) - max_lines) > 0:
            start = max_lines // 3
            lines[start : start + left_out] = [f"[... {left_out} lines left out; -vv shows them ...]"]
        for line in lines:
            shown = plain(line.rstrip("\r")[: self._limits.line_length])
            if len(line) > self._limits.line_length:
                shown += " [...]"
            colour = {"E ": "error", "E": "error", "> ": "bold"}.get(line[:2], "")
            yield f"{self._row('|', '', 'dim')} {self._terminal.paint(shown, colour)}".rstrip()

    def _logs(self) -> Iterator[str]:
        """The end of the log of each batch that broke, and of the merge if that did."""
        result = self._result
        broken = [
            planned.name
            for planned, batch in zip(result.plan.batches, result.batches, strict=True)
            if batch.status not in (*SETTLED, "pending", "interrupted") or batch.every_problem
        ][: self._limits.failures_in_full]
        if result.merge == "error":
            broken.append("merge")
        for name in broken:
            path = result.folder / "logs" / f"{name}.log"
            if text := tail(path):
                yield from ("", self._row("Log", f"the end of {self._shell.path(path)}"))
                yield from self._quote(text, self._limits.output_lines)

    def _remarks(self) -> Iterator[str]:
        limit = self._limits.remarks_per_label
        for label, lines, colour in _remarks(self._result, self._failures):
            yield from (self._terminal.prose(label, line, colour) for line in lines[:limit])
            if len(lines) > limit:
                yield self._terminal.prose(label, f"and {len(lines) - limit} more, which -v lists", colour)

    def _coverage(self) -> Iterator[str]:
        if coverage := self._result.coverage:
            yield self._terminal.prose("Coverage", coverage.brief)
            yield self._row("Report", self._shell.path(coverage.folder / "index.html"))
        for gate in self._result.gates:
            yield self._terminal.prose("Gate", gate.summary, {True: "green", False: "red", None: "dim"}[gate.passed])
            yield from (self._row(label, text, "dim") for label, text in gate.notes)

    def _next_commands(self) -> Iterator[str]:
        result = self._result
        if sum(failure.case > 0 for failure in self._failures) > 1:
            environment = ["--env", "current"] if result.options.env == "current" else []
            yield self._row("Again", self._shell.test(["--failed", *environment]))
        unsettled = any(batch.status not in SETTLED and not result.advises(batch.project) for batch in result.batches)
        if (unsettled or result.merge == "interrupted") and not result.plan.goals:
            yield self._row("Resume", self._shell.test(["--resume"]))


def _batch_cells(number: int, batch: BatchResult) -> list[str]:
    tests = sum(len(piece.cases) for piece in batch.pieces)
    values = (number, batch.project, batch.status, tests, batch.exit_code, batch.signal, _seconds(batch.seconds))
    return ["-" if value is None else str(value) for value in values]


def _diagnosis_cells(batch: BatchResult) -> list[str]:
    memory = size(batch.peak_memory_bytes) if batch.peak_memory_bytes else "-"
    return [memory, _seconds(batch.cpu_seconds), *(_seconds(batch.phases.get(phase)) for phase in _PHASES)]


def _seconds(seconds: float | None) -> str:
    return f"{seconds:.2f} s" if seconds else "-"


def _remarks(result: Result, failures: list[Failure]) -> Iterator[tuple[str, list[str], str]]:
    """What is worth saying besides the failures. Each topic has a label, its lines (often none) and a colour."""
    batches, options = result.batches, result.options
    pieces = [piece for batch in batches for piece in batch.pieces]
    cases = [case for piece in pieces for case in piece.cases]
    unusual = [case for case in cases if case.outcome != "passed" or case.flaky]
    yield "Skipped", _skip_reasons(unusual), "yellow"
    yield "XPASS", [f"{case.id} passed, though marked xfail" for case in unusual if case.outcome == "xpassed"], "yellow"
    yield "Flaky", [_flaky_remark(case) for case in unusual if case.flaky], "magenta"
    if deselected := sum(piece.deselected for piece in pieces):
        yield "Deselected", [plural(deselected, "test")], "yellow"
    if unstarted := sum(batch.unstarted for batch in batches):
        yield "Not reached", [plural(unstarted, "test file")], "yellow"
    advice = [batch for batch in batches if batch.status not in ("passed", "skipped") and result.advises(batch.project)]
    yield "Advisory", [f"{batch.project}: {batch.status}, which does not block" for batch in advice], "yellow"
    if result.coverage:
        unjudged = result.plan.workspace.absence.gates
        yield "Gate", [f"{name}: not applied: {why}" for name, why in unjudged.items()], "yellow"
    yield "Warned", list(_pytest_warnings(result)), "yellow"
    warnings = [warning for task in result.tasks for warning in task.warnings]
    yield "Warning", warnings + [warning for batch in batches for warning in batch.warnings], "yellow"
    texts = (failure.message + failure.detail for failure in failures[:25])
    if options.env != "current" and any(map(_MISSING_PACKAGE.search, texts)):
        yield "Hint", [_MISSING_PACKAGE_HINT], "yellow"
    if lonely := list(dict.fromkeys(file for piece in pieces for file in piece.never_passed_alone)):
        check = "To check for a dependence on the order of files, run `tiercel tune`."
        yield "Hint", [f"Never seen to pass alone: {some(lonely)}. {check}"], "yellow"
    lost = (f"{piece.name}: {process}" for piece in pieces for process in piece.lost)
    yield "No coverage", list(dict.fromkeys(lost)), "yellow"
    if options.diagnose:
        yield "Not forked", [line for batch in batches for line in _unforked_remarks(batch)], "yellow"
    if options.verbose:
        slowest = heapq.nlargest(
            _SLOWEST_LISTED, (case for case in cases if not case.cached), lambda case: case.seconds
        )
        yield "Slowest", [f"{case.seconds:.2f} s {case.id}" for case in slowest if case.seconds >= 0.01], "cyan"
        yield "Asserted", [plural(result.assertions, "time")], "cyan"
    if reused := sum([case.cached for case in cases]):
        yield "Reused", [f"{reused} of {plural(len(cases), 'result')}; --fresh runs them again"], "blue"
    if (files := sum(len(piece.modules) for piece in pieces)) > 1 and not result.plan.workspace.has_table:
        gain = f"these {files} test files would run side by side where that is safe, and an edit would rerun only some"
        yield "Hint", [f"After `tiercel init --tune`, {gain}."], "cyan"


def _skip_reasons(cases: list[Case]) -> list[str]:
    reasons = Counter(case.message or "no reason given" for case in cases if case.outcome in ("skipped", "unreached"))
    if expected := sum(case.outcome == "xfailed" for case in cases):
        reasons["expected to fail (xfail)"] = expected
    return [f"{count}: {reason[:300]}" for reason, count in reasons.most_common()]


def _flaky_remark(case: Case) -> str:
    cause = case.message.partition("\n")[0][:200]
    return f"{case.id} passed on a retry, after: {cause}" if cause else f"{case.id} passed on a retry"


def _pytest_warnings(result: Result) -> Iterator[str]:
    for warning in grouped(warning for batch in result.batches for piece in batch.pieces for warning in piece.warnings):
        message = warning.message if result.options.verbose else warning.message.partition("\n")[0][:200]
        origin = f"{warning.file}:{warning.line}: {warning.category}: " if warning.category else ""
        yield f"{warning.count}: {origin}{message}"


def _unforked_remarks(batch: BatchResult) -> list[str]:
    reasons = dict.fromkeys(piece.unforked for piece in batch.pieces if piece.unforked)
    return [f"{batch.project} runs files in groups: {reason}" for reason in reasons]
