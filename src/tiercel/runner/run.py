"""One run of a plan, from its environments to its verdict."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tiercel import snapshot
from tiercel.cache.reusing import Reuse
from tiercel.config.footprint import choose_footprint
from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import Gating
from tiercel.environments.pool import Environment
from tiercel.errors import explained
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph import events
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Interrupted, Signals
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import Manifest, RunFolder, prepare_state
from tiercel.graph.slots import Slots
from tiercel.output import folders
from tiercel.output.recorder import Recorder
from tiercel.process.context import Asking, Context
from tiercel.process.spares import Spares
from tiercel.process.variables import refuse_typed_secrets
from tiercel.runner import resume as resuming
from tiercel.store import Store
from tiercel.tasks.coverage import Merging
from tiercel.tasks.environment import Providing
from tiercel.tasks.executor import run_batches
from tiercel.tasks.measured_files import has_coverage, not_sources
from tiercel.tasks.no_tests import emptiness
from tiercel.tasks.unclaimed import strays

if TYPE_CHECKING:
    from tiercel.services.services import Services
    from tiercel.tasks.shard import Sharding


def run(plan: Plan, options: Options | None = None, listeners: Sequence[events.Listener] = ()) -> Result:
    """Runs a plan whole. Raises `TiercelError` if it cannot start, or cannot go on."""
    with Run(plan, options or Options(), listeners) as started:
        return started.finish()


class Run:
    """Entering prepares everything. `through` runs batches one at a time, for doit; `finish` runs the rest."""

    _runs_batches = True

    def __init__(self, plan: Plan, options: Options, listeners: Sequence[events.Listener] = ()) -> None:
        self._plan = plan
        self._options = msgspec.structs.replace(options, junit=options.junit and os.path.abspath(options.junit))
        self._listeners = list(listeners)
        self._telling = threading.Lock()
        self._preparing, self._prepared = threading.Lock(), False
        self._signals = Signals()
        self._began = time.monotonic()
        self._merging: Merging | None = None
        self._sharding: Sharding | None = None
        self._services: Services | None = None
        self._attempted: set[str] = set()

    def __enter__(self) -> Run:
        with ExitStack() as self._stack, explained():
            self._stack.enter_context(self._signals.handled())
            with self._signals.raising():
                self._prepare()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def install(self) -> None:
        """In place of entering: makes the environments, and runs nothing."""
        with ExitStack() as self._stack, explained():
            prepare_state(self._plan.workspace.state)
            providing = Providing(self._plan, self._options, lambda text: print(text, file=sys.stderr))
            self._stack.callback(providing.release)
            providing.each(BatchResult(batch.project.id, batch.project.order) for batch in self._plan.batches)

    def through(self, project: str) -> None:
        """Runs this project's batch, if it has one; where batches run at once, with the others of its order."""
        if project in self._results and project not in self._attempted:
            order = self._results[project].order
            beside = (id for id, batch in self._results.items() if batch.order == order)
            self._run(list(beside) if self._context.budget.batches > 1 else [project])

    def finish(self) -> Result:
        result, context = self._result, self._context
        for stage in self._plan.stages:
            self._run([batch.project.id for batch in stage])
        with explained():
            if not self._signals.count:
                result.problems += self._strays()
            context.spares.close()
            try:
                with context.reuse.keeping(self._file_time, self._code), self._signals.raising():
                    self._conclude()
            except Interrupted:
                result.signal = self._signals.first
                result.merge = "interrupted" if result.merge == "running" else result.merge
            for why in context.reuse.unobserved:
                self._emit(events.Note("reuse", f"reuse is off: {why}"))
            result.seconds = time.monotonic() - self._began
            self._recorder.finish(context.supervision_cpu)
            if self._sharding:
                self._sharding.finish()
            self._plan.workspace.written.remember(self._requested())
        return result

    def _strays(self) -> list[Problem]:
        """Shards leave them to the merge."""
        return [] if self._sharding else strays(self._context, self._plan, self._result.batches)

    def _emit(self, event: events.Event) -> None:
        with self._telling:
            for listener in self._listeners:
                listener(event)

    def _prepare(self) -> None:
        workspace = self._plan.workspace
        refuse_typed_secrets(workspace, self._options.pytest_args)
        prepare_state(workspace.state)
        resumed = self._resume() if self._options.resume else None
        if self._options.shard:
            from tiercel.tasks.shard import Sharding

            self._sharding = Sharding(self._plan, self._options)
            self._plan = self._sharding.plan
        plan, options, host = self._plan, self._options, Host()
        budget = Budget.of(choose_footprint(workspace, options.footprint), host)
        if not options.capture:
            budget = msgspec.structs.replace(budget, batches=1, workers=1, slots=1)
        if not self._sharding:
            self._gating = Gating(plan, options)
        measures = options.measures and has_coverage(plan)
        self._announce(budget, reports=measures and not self._sharding)
        batches = self._first_results(resumed)
        environments = self._environments(budget, batches)
        folder = resumed[0] if resumed else self._new_folder()
        self._results = {batch.project: batch for batch in batches}
        self._result = Result(plan, options, folder.path, batches)
        self._recorder = Recorder(folder, self._result, budget.footprint)
        self._listeners.insert(0, self._recorder)
        self._context = self._new_context(folder, host, budget, environments, measures=measures)
        self._stack.callback(self._context.spares.close)
        if self._services:
            self._stack.callback(self._services.close)
        self._recorder.save()
        if self._sharding:
            self._stack.enter_context(self._sharding.started(self._context, self._result, self._code))
        elif measures:
            self._start_merging()

    def _resume(self) -> tuple[RunFolder, Manifest]:
        workspace = self._plan.workspace
        folder, manifest = RunFolder.last(workspace.state)
        self._stack.callback(folder.close)
        self._plan, self._options = resuming.continued(self._plan, self._options, manifest)
        self._code = resuming.same_code(workspace, folder, self._options)
        return folder, manifest

    def _new_folder(self) -> RunFolder:
        folder = RunFolder.create(self._plan.workspace.state)
        self._stack.callback(folder.close)
        self._code = resuming.remember_code(self._plan.workspace, folder, self._warn)
        return folder

    def _announce(self, budget: Budget, *, reports: bool) -> None:
        """A run that could not put its report in place is refused before it is announced."""
        plan, workspace = self._plan, self._plan.workspace
        for key in (plan.key, plan.key + PARTIAL) if reports else ():
            folders.check_ours(workspace, workspace.coverage_dir / key, folders.RECORD)
        self._emit(events.RunStarted(plan, budget))
        if reports and (warning := folders.name_warning(workspace)):
            self._warn(warning)

    def _warn(self, text: str) -> None:
        self._emit(events.Note("warning", text))

    def _requested(self) -> list[Path]:
        """The files and folders that the options ask for."""
        options = self._options
        reports = (os.path.expanduser(one.partition(":")[2]) for one in options.coverage_report)
        return [Path(os.path.realpath(self._plan.cwd / text)) for text in (options.junit, *reports) if text]

    def _first_results(self, resumed: tuple[RunFolder, Manifest] | None) -> list[BatchResult]:
        """Pending, but for those that stand from the run that is resumed."""
        batches = [BatchResult(batch.project.id, batch.project.order) for batch in self._plan.batches]
        if resumed:
            standing, note = resuming.standing(self._plan, *resumed)
            batches = [standing.get(batch.project, batch) for batch in batches]
            self._attempted = set(standing)
            self._emit(events.Note("resume", note))
        return batches

    def _new_context(
        self, folder: RunFolder, host: Host, budget: Budget, environments: dict[str, Environment], *, measures: bool
    ) -> Context:
        workspace, options = self._plan.workspace, self._options
        store = Store(workspace.store_dir, reads=not (options.fresh or options.release))
        unmeasured = cache(partial(not_sources, workspace))
        coming = [*self._requested(), *(workspace.coverage_dir / (self._plan.key + end) for end in ("", PARTIAL))]
        # Before bytecode is checked, so that no edit can fall between that and this.
        self._file_time = folder.scratch.stat().st_ctime_ns
        return Context(
            workspace=workspace,
            options=options,
            folder=folder,
            host=host,
            budget=budget,
            slots=Slots(workspace.state / "workers", budget.slots),
            spares=Spares(),
            signals=self._signals,
            allowance=Allowance(),
            environments=environments,
            unmeasured=unmeasured() if measures else (),
            store=store,
            reuse=Reuse(Asking(workspace, options, budget), store, unmeasured, coming),
            emit=self._emit,
            hand_over=self._hand_over,
            before_running=self._before_running,
            services=self._services,
        )

    def _environments(self, budget: Budget, batches: list[BatchResult]) -> dict[str, Environment]:
        """All of them before any test, so that a bad one costs no run and no report."""
        providing = Providing(self._plan, self._options, lambda text: self._emit(events.Note("build", text)))
        self._stack.callback(providing.release)
        found = providing.each(batches)
        if self._runs_batches and any(batch.project.requires for batch in self._plan.batches):
            from tiercel.services.services import Services

            self._services = Services(self._plan, providing.one)
        return found

    def _start_merging(self) -> None:
        context = self._context
        self._merging = Merging(self._plan, context)
        self._stack.callback(self._merging.close)
        self._merging.start()
        for batch in self._result.batches:
            if data := [context.folder.path / one.path for piece in batch.pieces for one in piece.data]:
                self._hand_over(context.workspace.projects[batch.project], data, None)
        folders.remove_shared(self._plan.workspace)

    def _hand_over(self, project: Project, data: Sequence[Path], keep: Callable[[Arcs], None] | None) -> None:
        if self._merging:
            self._merging.add(self._context.environments[project.id].python, data, project=project, keep=keep)
        elif self._sharding:
            self._sharding.add(project, data, keep)

    def _before_running(self) -> None:
        self._context.reuse.forget()
        with self._preparing:
            if not self._prepared:
                snapshot.drop_stale_bytecode(self._plan.workspace)
                self._prepared = True

    def _run(self, projects: list[str]) -> None:
        due = set(projects) - self._attempted
        self._attempted |= due
        with explained():
            run_batches(
                self._context,
                [batch for batch in self._plan.batches if batch.project.id in due],
                self._results,
            )

    def _conclude(self) -> None:
        result, plan = self._result, self._plan
        if self._sharding:
            self._sharding.conclude(result)
            return
        result.problems += emptiness(result)
        if self._merging:
            result.merge = "running"
            self._recorder.save()
            self._merging.finish(
                result, self._gating, snapshot.sources_digest(plan.workspace, self._code, plan.domains)
            )
        else:
            result.merge = "skipped"
            self._gating.unmeasured(result)
