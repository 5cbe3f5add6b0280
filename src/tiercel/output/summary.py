"""The end of a run, for people."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

from tiercel.evidence.results import SETTLED
from tiercel.graph.budget import size
from tiercel.graph.result import Failure, Result
from tiercel.graph.run_folder import tail
from tiercel.output.remarks import remarks
from tiercel.output.shell import Shell, rerun_command
from tiercel.output.terminal import Terminal, colour_of, plain

_LIMITS = ((25, 60, 30, 400), (100, 200, 100, 2_000), (sys.maxsize,) * 4)
"""By verbosity: the failures given in full, the lines of a traceback and of output, and the length of a line."""
_FOR_ONE_TABLE = 140
"""Columns. On a narrower terminal the figures of `--diagnose` get a table of their own."""


def show_summary(terminal: Terminal, result: Result) -> None:
    terminal.write(_Summary(terminal, result).lines())


def last_line(result: Result) -> str:
    counts = result.counts
    return f"{counts.passed} passed, {counts.failed} failed, {counts.skipped} skipped"


class _Summary:
    def __init__(self, terminal: Terminal, result: Result) -> None:
        self._terminal = terminal
        self._result = result
        self._row = terminal.row
        self._failures = result.failures
        self._shell = Shell(result.plan.workspace.root)
        self._in_full, self._detail_lines, self._output_lines, self._widest = _LIMITS[min(result.options.verbose, 2)]

    def lines(self) -> Iterator[str]:
        result = self._result
        if result.coverage and result.coverage.files and not result.printed:
            yield from ("", *map(plain, result.coverage.text.splitlines()))
        if result.batches:
            yield from ("", *self._table())
        for number, failure in enumerate(self._failures):
            yield from self._failure(failure, in_full=number < self._in_full)
        yield from self._logs()
        yield ""
        yield from (self._terminal.prose(*remark) for remark in remarks(result, self._failures))
        yield from self._coverage()
        if sum(failure.case > 0 for failure in self._failures) > 1:
            yield self._row(
                "Again", self._shell.test(["--failed", *["--env", "current"] * (result.options.env == "current")])
            )
        unsettled = any(one.status not in SETTLED and not result.advises(one.project) for one in result.batches)
        if unsettled or result.merge == "interrupted":
            yield self._row("Resume", self._shell.test(["--resume"]))
        verdict = f"in {result.seconds:.1f} s; the run is in {self._shell.path(result.folder)}"
        yield self._terminal.prose(result.verdict.capitalize(), verdict, colour_of(result.verdict))

    def _table(self) -> list[str]:
        diagnose = self._result.options.diagnose
        phases = ("environment", "start-up", "collection", "tests") if diagnose else ()
        heading = ["batch", "project", "status", "tests", "exit code", "signal", "duration"]
        reused = any(piece.cached for batch in self._result.batches for piece in batch.pieces)
        heading += ["reused"] * reused
        rows = [heading + ["peak memory", "CPU time", *(f"in {phase}" for phase in phases)] * diagnose]
        for number, batch in enumerate(self._result.batches, 1):
            tests = sum(len(piece.cases) for piece in batch.pieces)
            cells = [
                number,
                batch.project,
                batch.status,
                tests,
                batch.exit_code,
                batch.signal,
                _seconds(batch.seconds),
            ]
            cells += [sum(case.cached for case in batch.cases)] * reused
            if diagnose:
                cells += [
                    batch.peak_memory_bytes and size(batch.peak_memory_bytes),
                    _seconds(batch.cpu_seconds),
                ]
                cells += [_seconds(batch.phases.get(phase)) for phase in phases]
            rows.append(["-" if cell is None else str(cell) for cell in cells])
        table = partial(self._terminal.table, right={0, 3, 4, *range(6, len(rows[0]))}, status=2, spare=(5, 4, 0))
        if not (diagnose and self._terminal.redraws) or self._terminal.size[0] >= _FOR_ONE_TABLE:
            return table(rows)
        figures = [[row[1], *(cell.removeprefix("in ") for cell in row[len(heading) :])] for row in rows]
        figures[0][1:3] = ["memory", "CPU"]
        return [
            *table([row[: len(heading)] for row in rows]),
            "",
            *self._terminal.table(figures, range(1, len(figures[0]))),
        ]

    def _failure(self, failure: Failure, *, in_full: bool) -> Iterator[str]:
        yield ""
        label, colour = ("ADVISORY", "yellow") if self._result.advises(failure.suite) else ("FAILED", "red")
        yield self._row(label, "  ".join(filter(None, (failure.suite, failure.id))) or "the run", colour)
        if failure.file and failure.suite:
            yield self._row("at", failure.file + (f":{failure.line}" if failure.line else ""), "dim")
        message = failure.message.splitlines() or [""]
        yield self._row("error", message[0] if not failure.id else message[0][: self._widest], "dim")
        if in_full:
            yield from self._quoted(failure.detail or "\n".join(message[1:]), self._detail_lines)
            yield from self._quoted(failure.output, self._output_lines)
        if command := rerun_command(self._result, failure):
            yield self._row("rerun", command, "dim")

    def _quoted(self, text: str, most: int) -> Iterator[str]:
        """Behind a bar, so that no line of a test's output can pass for one of Tiercel's, or for a CI command."""
        lines = text.strip("\n").split("\n") if text.strip() else []
        if len(lines) > most:
            lines[most // 3 : most // 3 - most] = [f"[... {len(lines) - most} lines left out; -vv shows them ...]"]
        for line in lines:
            text = plain(line.rstrip("\r")[: self._widest]) + " [...]" * (len(line) > self._widest)
            colour = {"E ": "error", "E": "error", "> ": "bold"}.get(line[:2], "")
            yield f"{self._row('|', '', 'dim')} {self._terminal.paint(text, colour)}".rstrip()

    def _logs(self) -> Iterator[str]:
        result = self._result
        died = [
            planned.name
            for planned, batch in zip(result.plan.batches, result.batches, strict=True)
            if batch.status not in (*SETTLED, "pending", "interrupted") or batch.every_problem
        ]
        for name in [*died[: self._in_full], *["merge"] * (result.merge == "error")]:
            if text := tail(log := result.folder / "logs" / f"{name}.log"):
                yield from (
                    "",
                    self._row("Log", f"the end of {self._shell.path(log)}"),
                    *self._quoted(text, self._output_lines),
                )

    def _coverage(self) -> Iterator[str]:
        if coverage := self._result.coverage:
            yield self._terminal.prose("Coverage", coverage.brief)
            yield self._row("Report", self._shell.path(coverage.folder / "index.html"))
        for gate in self._result.gates:
            yield self._terminal.prose("Gate", gate.summary, {True: "green", False: "red", None: "dim"}[gate.passed])
            yield from (self._row(label, text, "dim") for label, text in gate.notes)


def _seconds(seconds: float | None) -> str | None:
    return f"{seconds:.2f} s" if seconds else None
