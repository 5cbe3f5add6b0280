"""One run, from a plan and options to a result. Every command and front end goes through `Runner`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, cast

from msgspec import structs

from tiercel.config.footprints import choose_footprint
from tiercel.config.options import Options
from tiercel.errors import TiercelError, explained
from tiercel.evidence.results import Problem
from tiercel.graph import events
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Interrupted, Signals
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import RunFolder, prepare_state
from tiercel.graph.scheduler import Job, Scheduler
from tiercel.graph.task import Outcome, Task
from tiercel.output.display import Display
from tiercel.process.secrets import refuse_typed_secrets
from tiercel.runner import resume
from tiercel.runner.last_failures import LastFailures
from tiercel.tasks.graphs import OPEN, PREPARE, Shape, every_environment_graph, test_graph
from tiercel.tasks.run import Kind, ProjectRun, Run


def run(
    plan: Plan,
    options: Options,
    *,
    shape: Shape = test_graph,
    display: Display | None = None,
    listeners: Sequence[events.Listener] = (),
) -> Result:
    """Runs a plan whole. Raises `TiercelError` if it cannot start, or cannot go on."""
    with Runner(plan, options, shape=shape, display=display, listeners=listeners) as runner:
        return runner.finish()


def install(plan: Plan, options: Options) -> None:
    """Makes the plan's virtualenvs, and runs nothing."""

    def show_builds(event: events.Event) -> None:
        if isinstance(event, events.Note) and event.kind == "build":
            print(event.text, file=sys.stderr)

    with Runner(plan, options, shape=every_environment_graph, listeners=[show_builds]) as runner:
        runner.advance()
        runner.raise_if_interrupted()


class Runner:
    """Entering refuses what cannot work, and starts no task. `advance` runs tasks, and `finish` gives the result."""

    def __init__(
        self,
        plan: Plan,
        options: Options,
        *,
        shape: Shape = test_graph,
        display: Display | None = None,
        listeners: Sequence[events.Listener] = (),
    ) -> None:
        self._plan = plan
        self._options = structs.replace(options, junit=options.junit and os.path.abspath(options.junit))
        self._shape = shape
        self._display = display
        self._listeners: Sequence[events.Listener] = [display, *listeners] if display else listeners
        self._signals = Signals()
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as self._exit, explained():
            self._exit.enter_context(self._signals.handled())
            cleanup = self._exit.enter_context(ExitStack())
            if self._display:
                self._exit.enter_context(self._display.showing(self._signals))
            with self._signals.raising():
                self._open(cleanup)
            self._exit.callback(self._scheduler.cancel, TiercelError("The run was abandoned."))
            self._exit = self._exit.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def advance(self, until: str | None = None) -> None:
        """Runs the whole graph, or returns once the task `until` has ended. One that is not in it needs no wait."""
        if until is None or until in self._scheduler.graph:
            with explained():
                self._scheduler.run(until)

    def raise_if_interrupted(self) -> None:
        if self._signals.first:
            raise Interrupted(self._signals.first)

    def finish(self) -> Result:
        """Runs what is left of the graph, and stores and shows the result."""
        self.advance()
        has_tests = PREPARE in self._scheduler.graph
        if not self._scheduler.outcomes[PREPARE if has_tests else OPEN].passed:
            self.raise_if_interrupted()
            raise TiercelError(f"The run could not start. {self._unexplained()[0].message}")
        result = self.run.result
        result.signal = self._signals.first
        if not has_tests:
            result.merge = "skipped"
        if result.signal and result.merge == "running":
            result.merge = "interrupted"
        if result.passed:
            result.problems += self._unexplained()
        result.seconds = time.monotonic() - self._began
        with explained():
            if has_tests:
                self.run.recorder.finish()
            for callback in self.run.on_finish:
                callback()
            self.run.workspace.written.remember(self.run.requested_outputs)
        if self._display:
            self._display.finish(result)
        return result

    def _open(self, cleanup: ExitStack) -> None:
        plan, options, workspace = self._plan, self._options, self._plan.workspace
        refuse_typed_secrets(workspace, options.pytest_args)
        prepare_state(workspace.state)
        if options.resume:
            folder, manifest = RunFolder.last(workspace.state)
            cleanup.callback(folder.close)
            plan, options = resume.resumed_run(plan, options, manifest)
            snapshot = resume.unchanged_snapshot(workspace, folder, options)
        shard = None
        if options.shard:
            from tiercel.shards.shard import Shard

            shard = Shard(plan, options)
            plan = shard.plan
        host = Host()
        budget = Budget.of(choose_footprint(workspace, options.footprint), host)
        if not options.capture:
            budget = structs.replace(budget, batches=1, workers=1, slots=1)
        self.run = run = Run(plan, options, budget, host, self._signals, self._listeners, cleanup)
        run.shard = shard
        if not (options.census or options.trial):
            run.listeners.insert(0, partial(LastFailures(workspace).note, options=options))
        graph = self._shape(plan, options)
        for task in graph:
            _kind(task).validate(run)
        run.emit(events.RunStarted(plan, budget))
        if self._options.resume:
            run.folder, run.snapshot = folder, snapshot
            record = resume.task_record(plan, folder)
            standing, note = resume.reusable_results(plan, folder, manifest, record)
            for id, result in standing.items():
                run.projects[id].result = result
            graph = resume.remaining_graph(graph, plan, standing, record)
            run.note("resume", note)
        slot_locks = workspace.state / "workers"
        self._scheduler = Scheduler(
            graph, budget, run.cancellation, slot_locks, self._execute, self._estimate, self._on_blocked
        )

    def _on_blocked(self, task: Task, cause: str) -> None:
        _kind(task).on_blocked(self.run, cause)

    def _estimate(self, task: Task) -> float:
        return _kind(task).estimate(self.run)

    def _execute(self, job: Job) -> Outcome:
        run, began = self.run, time.thread_time()
        outcome = _kind(job.task).run(run, job)
        if project := self._project_of(job.task):
            project.result.problems += outcome.problems
            run.recorder.supervision_cpu += time.thread_time() - began
        else:
            run.problems += outcome.problems
        return outcome

    def _unexplained(self) -> list[Problem]:
        """A run passes only if all its tasks did, even where one failed without saying why."""
        graph, outcomes = self._scheduler.graph, self._scheduler.outcomes
        failed = [id for id, outcome in outcomes.items() if not (outcome.passed or self._is_excused(graph[id]))]
        return self.run.problems[:1] or [outcomes[id].problem(id) for id in failed[:1]]

    def _is_excused(self, task: Task) -> bool:
        project = self._project_of(task)
        return task.optional or bool(project and project.project.advisory)

    def _project_of(self, task: Task) -> ProjectRun | None:
        return self.run.projects.get(task.resources.group.id) if task.resources.group else None


def _kind(task: Task) -> Kind:
    return cast(Kind, task.spec)
