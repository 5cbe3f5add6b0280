"""What the tasks of one run share, and what a kind of task has to provide."""

from __future__ import annotations

import os
import threading
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, structs

from tiercel.cache.cache import Cache, ProjectCache
from tiercel.config.model import TASK, CommandTask, Project
from tiercel.config.options import Options
from tiercel.coverage.measured_files import not_sources
from tiercel.coverage.settings import CoverageSettings
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import BatchResult, Case, PieceResult, Problem, TaskResult
from tiercel.graph import events
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Cancellation, Signals
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import RunFolder
from tiercel.graph.scheduler import Job
from tiercel.graph.task import Outcome
from tiercel.process import variables
from tiercel.process.context import Context
from tiercel.process.supervisor import Supervisor
from tiercel.snapshot import Snapshot

if TYPE_CHECKING:
    from tiercel.agent.protocol import ObserverConfig, TracerConfig
    from tiercel.cache.commands.cache import CommandCache
    from tiercel.cache.commands.observed import Observed
    from tiercel.coverage.gates.inputs import MergedCoverage
    from tiercel.output.recorder import Recorder
    from tiercel.process.worker import Worker
    from tiercel.services.services import Services
    from tiercel.shards.shard import Shard

Keep = Callable[[Arcs], None]
"""Takes a session's coverage for the cache, once the merge has read it."""


class Kind(Struct, frozen=True):
    """A kind of task. Its fields say what one task is to do, and an instance is that task's `spec`."""

    def validate(self, run: Run) -> None:
        """Called before any task starts, to raise `TiercelError` for what cannot work."""

    def estimate(self, run: Run) -> float:
        """The seconds that it should take. Only the order of tasks depends on this."""
        return 0.0

    def on_blocked(self, run: Run, cause: str) -> None:
        """Called in place of `run`, with the id of a task that it needs and that did not pass."""

    def run(self, run: Run, job: Job) -> Outcome:
        """Does the work. An exception ends the whole run, so return a failed outcome for an ordinary failure."""
        raise NotImplementedError


class CoverageSink(Protocol):
    """Takes each session's coverage data files as soon as it has ended."""

    def add(self, project: Project, data_files: Sequence[Path], keep: Keep | None = None) -> None: ...


class Run:
    """The state that tasks hand to each other."""

    # Set by the task `open`.
    folder: RunFolder
    result: Result
    context: Context
    # Set by the task `prepare`.
    snapshot: Snapshot
    recorder: Recorder

    def __init__(
        self,
        plan: Plan,
        options: Options,
        budget: Budget,
        host: Host,
        signals: Signals,
        listeners: Sequence[events.Listener],
        cleanup: ExitStack,
    ) -> None:
        self.plan = plan
        self.workspace = workspace = plan.workspace
        self.options = options
        self.budget = budget
        self.host = host
        self.listeners = list(listeners)
        self.cleanup = cleanup
        """Closed when the run is over."""
        self.allowance = Allowance()
        self.cancellation = Cancellation(signals, self.allowance, fail_fast=options.fail_fast)
        self.projects = {batch.project.id: ProjectRun(self, batch) for batch in plan.batches}
        self.environments: dict[str, Environment] = {}
        """By project."""
        self.tasks = {task.id: TaskResult(task.name) for task in plan.tasks}
        """The results of the configuration's tasks."""
        self.task_environments: dict[str, Environment] = {}
        """Those of tasks, checks and delegates."""
        self.inspect: Callable[[CommandTask, list[str], Observed | None], None] | None = None
        """A release's look at each task that passed: the files that it wrote, and what it was seen to do.

        It may raise `OutputError`, and takes the place of storing the pass.
        """
        self.has_tasks_written = False
        """Whether a task may have changed a file since the last virtualenv was provided."""
        self.not_sources = cache(partial(not_sources, workspace))
        reports = (workspace.coverage_dir / (plan.key + suffix) for suffix in ("", PARTIAL))
        outputs = [*self.requested_outputs, *reports]
        self.cache = Cache(workspace, options, budget, self.not_sources, outputs)
        self.store = self.cache.store
        self.problems: list[Problem] = []
        """The failures that belong to no project. The result holds this same list."""
        self.shard: Shard | None = None
        self.coverage_settings = CoverageSettings()
        self.coverage: CoverageSink | None = None
        self.merged: MergedCoverage | None = None
        """The merged coverage as the gates read it, once they have."""
        self.on_finish: list[Callable[[], None]] = []
        """Called after the last write to the manifest."""
        self._emitting = threading.Lock()
        self._checking_bytecode = threading.Lock()
        self._is_bytecode_checked = False
        self._is_interpreter_checked = False

    @property
    def requested_outputs(self) -> list[Path]:
        """The files and folders that the options ask for."""
        reports = (Path(report.partition(":")[2]).expanduser() for report in self.options.coverage_report)
        paths = [Path(self.options.junit or ""), *reports]
        return [(self.plan.cwd / path).resolve() for path in paths if path.parts]

    @cached_property
    def virtualenvs(self) -> Environments:
        """No other run changes one that this has provided, until this run is over."""
        pool = Environments(self.workspace, self.budget.footprint, partial(self.note, "build"))
        self.cleanup.callback(pool.release)
        return pool

    @cached_property
    def command_cache(self) -> CommandCache:
        """The task `open` is the first to use it, so that all threads get the same."""
        from tiercel.cache.commands.cache import CommandCache

        cache = CommandCache(self.workspace, self.store, self.cache.outputs)
        self.cleanup.callback(cache.save)
        return cache

    @cached_property
    def inherited(self) -> dict[str, str]:
        return variables.inherited(self.options.release)

    @cached_property
    def services(self) -> Services:
        from tiercel.services.services import Services

        services = Services(self.plan, ChainMap(self.environments, self.task_environments))
        self.cleanup.callback(services.close)
        return services

    def use_coverage_settings(self, settings: CoverageSettings) -> None:
        """Before any test, since they decide what the tests measure."""
        self.coverage_settings = settings
        self.cache.also_measured.update(settings.also_measured)

    def tracer_config(self, project: Project) -> TracerConfig:
        return {
            "driver": self.options.coverage_driver,
            "root": str(project.root),
            "layers": self.coverage_settings.layers.get(project.domain, ()),
            "sources": list(map(str, self.workspace.sources)),
            "skip": list(map(str, self.not_sources())),
            "also": list(map(str, self.coverage_settings.also_measured.get(project.domain, ()))),
            "scratch": str(self.folder.scratch / "collector"),
        }

    def observer_config(self) -> ObserverConfig:
        return {
            "workspace": str(self.workspace.root),
            "own": str(self.folder.path),
            "outputs": list(self.cache.outputs),
            "uses": self.options.trial,
        }

    def check_active_interpreter(self) -> None:
        """Under `--env current`, refuses a plan with cells that one interpreter cannot stand for."""
        if not self._is_interpreter_checked:
            interpreters.check_cells([batch.project for batch in self.plan.batches], interpreters.active())
            self._is_interpreter_checked = True

    def emit(self, event: events.Event) -> None:
        with self._emitting:
            for listener in self.listeners:
                listener(event)

    def note(self, kind: events.NoteKind, text: str) -> None:
        self.emit(events.Note(kind, text))

    def blocker(self, id: str) -> str | None:
        """What to call a task or a project that blocks another. None for any other cause, such as the run's end."""
        result = self.projects[id].result if id in self.projects else self.tasks.get(id)
        if result is None or result.status in ("pending", "interrupted"):
            return None
        return f"the task {id.removeprefix(TASK)}" if id in self.tasks else id

    def files_may_have_changed(self) -> None:
        """To be called after a task, a check or a delegate has run, or outputs were restored."""
        self.cache.files_may_have_changed()
        self.command_cache.files_may_have_changed()
        self.has_tasks_written = True

    def before_process(self) -> None:
        """To be called before any of the user's code starts. A run that reuses everything never pays for it."""
        self.cache.files_may_have_changed()
        with self._checking_bytecode:
            if not self._is_bytecode_checked:
                self.snapshot.drop_stale_bytecode(self.workspace)
                self._is_bytecode_checked = True


class ProjectRun:
    """What the tasks of one project share."""

    def __init__(self, run: Run, batch: Batch) -> None:
        self._run = run
        self.batch = batch
        self.project = batch.project
        self.result = BatchResult(batch.project.id, batch.project.order)
        self.caches: list[ProjectCache] = []
        self.session_numbers = count(1)
        self.pieces: dict[int, PieceResult] = {}
        """Results by their place in the project, which is not the order in which they end."""
        self.cleanup = ExitStack()
        """Closed when the project ends."""

    @cached_property
    def context(self) -> Context:
        """An advisory project measures nothing, and its failures stop no other."""
        context = self._run.context
        if not self.project.advisory:
            return context
        return structs.replace(context, options=structs.replace(context.options, coverage=False), allowance=Allowance())

    @cached_property
    def supervisor(self) -> Supervisor:
        """The project's time limit counts from its first use."""
        options = self._run.options
        is_debugging = not options.capture and os.isatty(0)
        minutes = options.batch_timeout or (None if is_debugging else self.project.timeout)
        supervisor = self.cleanup.enter_context(Supervisor(self._run.context, self.project.id, minutes))
        supervisor.patience = self.batch.trial.patience
        return supervisor

    def new_worker(self, *, early: bool = False) -> Worker:
        """One that is `early` comes before the snapshot. It runs none of the user's code, and starts no time limit."""
        from tiercel.process.worker import Worker

        run, project = self._run, self.project
        if not early:
            run.before_process()
        supervisor = Supervisor(run.context, project.id, None) if early else self.supervisor
        served = run.services.variables(project.requires) if project.requires else {}
        return Worker(self.context, supervisor, project, run.folder.log(self.batch.name), served)

    def report_cases(self, cases: list[Case]) -> None:
        if cases:
            self._run.emit(events.CasesFinished(self.batch, cases))

    def report_count(self, cases: int, files: int = 1) -> None:
        self._run.emit(events.CasesCollected(self.batch, cases, files))
