"""Shows a run while it goes on, as a list, a heatmap or a summary. Every view shows failures as they happen."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Literal

from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.evidence.results import SETTLED, BatchResult, Case, TaskResult
from tiercel.graph import events
from tiercel.graph.budget import Budget, size
from tiercel.graph.cells import in_cell
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.output.progress import Heatmap, Progress, count_spans
from tiercel.output.terminal import LABEL_WIDTH, LiveRegion, Span, Terminal, colour_of, plain
from tiercel.words import plural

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
_LOG_LINES = 200
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧"


def _default_view(plan: Plan, options: Options, on_terminal: bool) -> ViewName:
    filtered = plan.narrowed or options.failed or options.grep or options.pytest_args
    targeted = filtered or plan.goals or options.fail_fast or not options.capture
    one_of_many = len(plan.batches) == 1 < len(plan.workspace.projects)
    return "heatmap" if on_terminal and not (targeted or one_of_many) else "list"


class View:
    """The listener that writes a run's events to the terminal."""

    def __init__(self, terminal: Terminal, name: ViewName | None, options: Options, stopping: Callable[[], bool]):
        """Without a `name`, the plan decides the view. `stopping` tells whether the run has been interrupted."""
        self._terminal = terminal
        self._name = name
        self._options = options
        self._stopping = stopping
        self._live = LiveRegion(terminal, self._render)
        self._progress: Progress | None = None
        self._heatmap: Heatmap | None = None
        self._notes_shown: set[str] = set()
        self._projects = self._tasks = self._tasks_finished = 0
        self._running_tasks: list[str] = []
        self._started = time.monotonic()
        self._building = ""
        self._failures_shown = 0

    def __call__(self, event: events.Event) -> None:
        with self._live.lock:
            if isinstance(event, events.RunStarted):
                self._start(event.plan)
            if self._progress:
                self._progress.note(event)
            self._live.write(self._lines(event))

    def close(self, result: Result | None = None) -> None:
        """Erases the live region. With a result, it leaves the final heatmap in its place."""
        self._live.close()
        if result and self._heatmap and result.batches:
            columns, rows = self._terminal.size
            self._terminal.write(["", *self._heatmap.final(columns - 1, rows - 2)])

    def _start(self, plan: Plan) -> None:
        self._projects, self._tasks = len(plan.batches), len(plan.tasks)
        self._name = self._name or _default_view(plan, self._options, self._terminal.redraws)
        # Without capture the tests, or a debugger, write to the same terminal.
        is_live = self._terminal.redraws and self._options.capture
        if is_live or self._name == "heatmap":
            self._progress = Progress(plan)
            if self._name == "heatmap":
                self._heatmap = Heatmap(self._terminal, list(self._progress.projects.values()))
        if is_live:
            self._live.animate()

    def _lines(self, event: events.Event) -> Iterator[str]:
        row, projects = self._terminal.prose, self._projects
        match event:
            case events.RunStarted(plan, budget):
                scoped = "" if plan.stated or plan.label == "all" else " (the domain of this folder)"
                counts = [plural(projects, "project")] if projects or not self._tasks else []
                counts += [plural(self._tasks, "task")] if self._tasks else []
                yield row("Running" if plan.goals else "Testing", f"{plan.label}: {', '.join(counts)}{scoped}")
                yield row("Footprint", _describe_budget(budget))
            case events.Note(kind, text) if text not in self._notes_shown:
                self._notes_shown.add(text)
                if kind == "build":
                    self._building = text
                yield row(_NOTES.get(kind, "Note"), text)
            case events.Undivided(batch, reason):
                yield row("Note", f"{batch.project.id} runs as one session, since {reason}")
            case events.TaskStarted(task):
                self._building = ""
                self._running_tasks.append(task.name)
                if self._name != "summary":
                    yield row("Running", f"task {task.name} ({task.reason})")
            case events.TaskFinished(task):
                self._tasks_finished += 1
                self._running_tasks = [name for name in self._running_tasks if name != task.name]
                if self._name != "summary" or task.status != "passed":
                    yield from self._task_lines(task)
            case events.BatchStarted(batch):
                self._building = ""
                if self._name == "list":
                    yield row("Running", f"{batch.project.id} ({batch.number} of {projects})")
            case events.CasesFinished(batch, cases):
                for case in cases:
                    if self._name == "list" or case.failed or case.flaky:
                        yield from self._case_lines(case, batch.project)
            case events.BatchFinished(_, result) if result.status not in (*SETTLED, "interrupted", "pending"):
                yield self._broken_batch_line(result)

    def _task_lines(self, task: TaskResult) -> Iterator[str]:
        """The log of one that failed is in the summary."""
        row = self._terminal.row
        if task.status == "blocked":
            yield row("BLOCKED", f"task {task.name}: {task.reason}", "yellow")
            return
        label = _LABELS[task.status][0] if task.status in _LABELS else task.status.upper()
        duration = "  reused" if task.cached else f"{task.seconds:7.3f}s"
        yield row(label, f"[{duration}] task {task.name}", "blue" if task.cached else colour_of(task.status))
        if task.status == "passed" and task.log:
            lines = task.log.splitlines()
            if len(lines) > _LOG_LINES:
                lines[:-_LOG_LINES] = [f"[... {len(lines) - _LOG_LINES} lines left out ...]"]
            yield from (row("|", line, "dim") for line in lines)
        if task.unstored:
            yield row("not stored", task.unstored, "dim")

    def _case_lines(self, case: Case, project: Project) -> Iterator[str]:
        label, colour = ("FLAKY", "magenta") if case.flaky and case.passed else _LABELS[case.outcome]
        if case.cached and case.passed:
            colour = "blue"
        duration = "  reused" if case.cached else f"{case.seconds:7.3f}s"
        yield self._terminal.row(label, f"[{duration}] {in_cell(project, case.id)}", colour)
        if case.failed and case.message:
            self._failures_shown += 1
            yield self._terminal.row("|", case.message.partition("\n")[0][:200], "dim")

    def _broken_batch_line(self, result: BatchResult) -> str:
        self._failures_shown += 1
        cause = next((problem.message for problem in result.every_problem), "")
        return self._terminal.row(result.status.upper(), f"{result.project}  {cause}", colour_of(result.status))

    def _render(self, columns: int, rows: int) -> list[str]:
        status = self._terminal.line(self._status(), columns)
        if self._heatmap is None or self._building:
            return [status]
        above = min(2 + 2 * self._failures_shown, rows // 3)  # the latest failures stay in sight
        return [*self._heatmap.live(columns, rows - 1 - above), status]

    def _status(self) -> list[Span]:
        """The last line: a spinner, what the run is doing, its time and its counts."""
        assert self._progress
        projects = self._progress.projects.values()
        running = [project for project in projects if project.running]
        finished = sum(project.finished for project in projects)
        seconds = time.monotonic() - self._started
        parts: list[Span] = count_spans(self._progress.counts)
        if self._stopping():
            label, parts = "Stopping", [("Ctrl+C again kills the tests", "yellow"), *parts]
        elif self._building:
            label, parts = "Building", [(plain(self._building), "")]
        elif self._running_tasks or not projects:
            label, done = "Running", f"{self._tasks_finished}/{plural(self._tasks, 'task')}"
            parts = [(done, ""), *((name, "dim") for name in self._running_tasks)]
        elif finished == len(projects):
            label = "Merging" if self._options.measures else "Finishing"
        else:
            label = "Running" if running or finished else "Preparing"
            parts.append((f"{finished}/{plural(len(projects), 'project')}", ""))
            if self._heatmap is None:
                parts += [(f"{project.result.project} {int(project.fraction * 100)}%", "dim") for project in running]
        spinner = _SPINNER[int(seconds * 8) % len(_SPINNER)]
        spans = [
            (f"{spinner} {label}".rjust(LABEL_WIDTH), "cyan"),
            (f" {int(seconds) // 60}:{int(seconds) % 60:02}", ""),
        ]
        return spans + [span for part in parts for span in (("  ", ""), part)]


def _describe_budget(budget: Budget) -> str:
    parts = [f"{plural(budget.batches, 'batch')} at once", plural(budget.workers, "worker")]
    parts.append(f"{size(budget.memory)} a batch" if budget.memory else "no memory limit")
    parts += [f"{size(budget.reserve)} kept free"] if budget.reserve else []
    parts += [plural(budget.threads, "native thread")] if budget.threads else []
    parts += [f"nice {budget.nice}"] if budget.nice else []
    return f"{budget.footprint}: {', '.join(parts)}"
