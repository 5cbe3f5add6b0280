"""The three views of a run as it goes on. Each shows a failure as it happens, and on a terminal, the progress."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal

from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.evidence.results import SETTLED, BatchResult, Case
from tiercel.graph import events
from tiercel.graph.budget import Budget, size
from tiercel.graph.cells import in_cell
from tiercel.graph.plan import Plan
from tiercel.output.live import Live
from tiercel.output.progress import Progress, tally, total
from tiercel.output.terminal import LABEL_WIDTH, Span, Terminal, colour_of, plain
from tiercel.words import plural

if TYPE_CHECKING:
    from tiercel.graph.result import Result
    from tiercel.output.heatmap import Heatmap

ViewName = Literal["list", "heatmap", "summary"]
_LABELS = {
    "passed": ("PASS", "green"),
    "xpassed": ("XPASS", "yellow"),
    "failed": ("FAIL", "red"),
    "error": ("ERROR", "red"),
    "skipped": ("SKIP", "yellow"),
    "xfailed": ("XFAIL", "yellow"),
    "unreached": ("SKIP", "yellow"),
}
_NOTES = {"build": "Building", "resume": "Resuming", "driver": "Note", "warning": "Warning"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧"


def default_view(plan: Plan, options: Options, on_terminal: bool) -> ViewName:
    filtered = plan.narrowed or options.failed or options.grep or options.pytest_args
    targeted = filtered or options.fail_fast or not options.capture
    one_of_many = len(plan.batches) == 1 < len(plan.workspace.projects)
    return "heatmap" if on_terminal and not (targeted or one_of_many) else "list"


class View:
    """`name` None leaves the choice to the plan. `stopping` tells whether the run has been interrupted."""

    def __init__(self, terminal: Terminal, name: ViewName | None, options: Options, stopping: Callable[[], bool]):
        self._terminal = terminal
        self._name = name
        self._options = options
        self._stopping = stopping
        self._live = Live(terminal, self._picture)
        self._heatmap: Heatmap | None = None
        self._said: set[str] = set()
        self._began = time.monotonic()
        self._building = ""
        self._failures = 0

    def __call__(self, event: events.Event) -> None:
        with self._live.lock:
            if isinstance(event, events.RunStarted):
                self._start(event.plan)
            self._progress.note(event)
            self._live.write(self._lines(event))

    def resume(self, batches: list[BatchResult]) -> None:
        """Those that stand from an earlier run have no events."""
        with self._live.lock:
            for batch in batches:
                if batch.status != "pending":
                    self._progress.tracks[batch.project].finish(batch)

    def close(self, result: Result | None = None) -> None:
        """With a result, the heatmap's last picture stays."""
        self._live.close()
        if result and self._heatmap and result.batches:
            columns, rows = self._terminal.size
            self._terminal.write(["", *self._heatmap.whole(columns - 1, rows - 2)])

    def _start(self, plan: Plan) -> None:
        self._progress = Progress(plan)
        self._name = self._name or default_view(plan, self._options, self._terminal.redraws)
        if self._name == "heatmap":
            from tiercel.output.heatmap import Heatmap

            self._heatmap = Heatmap(self._terminal, list(self._progress.tracks.values()))
        # Without capture the tests, or a debugger, write to the same terminal.
        if self._terminal.redraws and self._options.capture:
            self._live.animate()

    def _lines(self, event: events.Event) -> Iterator[str]:
        row, projects = self._terminal.prose, len(self._progress.tracks)
        match event:
            case events.RunStarted(plan, budget):
                scoped = "" if plan.stated or plan.label == "all" else " (the domain of this folder)"
                yield row("Testing", f"{plan.label}: {plural(projects, 'project')}{scoped}")
                yield row("Footprint", _describe(budget))
            case events.Note(kind, text) if text not in self._said:
                self._said.add(text)
                self._building = text if kind == "build" else self._building
                yield row(_NOTES.get(kind, "Note"), text)
            case events.BatchStarted(batch):
                self._building = ""
                if self._name == "list":
                    yield row("Running", f"{batch.project.id} ({batch.number} of {projects})")
            case events.CasesFinished(batch, cases):
                for case in cases:
                    if self._name == "list" or case.failed or case.flaky:
                        yield from self._case(case, batch.project)
            case events.BatchFinished(_, result) if result.status not in (*SETTLED, "interrupted", "pending"):
                yield self._broken(result)

    def _case(self, case: Case, project: Project) -> Iterator[str]:
        label, colour = ("FLAKY", "magenta") if case.flaky and case.passed else _LABELS[case.outcome]
        id = in_cell(project, case.id)
        took = "  reused" if case.cached else f"{case.seconds:7.3f}s"
        yield self._terminal.row(label, f"[{took}] {id}", "blue" if case.cached and case.passed else colour)
        if case.failed and case.message:
            self._failures += 1
            yield self._terminal.row("|", case.message.partition("\n")[0][:200], "dim")

    def _broken(self, result: BatchResult) -> str:
        self._failures += 1
        cause = next((problem.message for problem in result.every_problem), "")
        return self._terminal.row(result.status.upper(), f"{result.project}  {cause}", colour_of(result.status))

    def _picture(self, columns: int, rows: int) -> list[str]:
        status = self._terminal.line(self._status(), columns)
        if self._heatmap is None or self._building:
            return [status]
        above = min(2 + 2 * self._failures, rows // 3)  # the latest failures stay in sight
        return [*self._heatmap.live(columns, rows - 1 - above), status]

    def _status(self) -> list[Span]:
        tracks = self._progress.tracks.values()
        running = [track for track in tracks if track.running]
        finished = sum(track.finished for track in tracks)
        seconds = time.monotonic() - self._began
        parts: list[Span] = tally(total([track.counts for track in tracks if track.counts.total]))
        if self._stopping():
            label, parts = "Stopping", [("Ctrl+C again kills the tests", "yellow"), *parts]
        elif self._building:
            label, parts = "Building", [(plain(self._building), "")]
        elif finished == len(tracks):
            label = "Merging" if self._options.measures else "Finishing"
        else:
            label = "Running" if running or finished else "Preparing"
            parts.append((f"{finished}/{plural(len(tracks), 'project')}", ""))
            if self._heatmap is None:
                parts += [(f"{track.result.project} {int(track.share * 100)}%", "dim") for track in running]
        spinner = _SPINNER[int(seconds * 8) % len(_SPINNER)]
        spans = [
            (f"{spinner} {label}".rjust(LABEL_WIDTH), "cyan"),
            (f" {int(seconds) // 60}:{int(seconds) % 60:02}", ""),
        ]
        return spans + [span for part in parts for span in (("  ", ""), part)]


def _describe(budget: Budget) -> str:
    parts = [f"{plural(budget.batches, 'batch')} at once", plural(budget.workers, "worker")]
    parts.append(f"{size(budget.memory)} a batch" if budget.memory else "no memory limit")
    parts += [f"{size(budget.reserve)} kept free"] if budget.reserve else []
    parts += [plural(budget.threads, "native thread")] if budget.threads else []
    parts += [f"nice {budget.nice}"] if budget.nice else []
    return f"{budget.footprint}: {', '.join(parts)}"
