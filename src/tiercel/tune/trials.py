"""Runs projects as they would run if they were divided in some way. No trial changes a report or the last failures."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from tiercel.cache.entries import seconds_of
from tiercel.config.footprints import AUTO
from tiercel.config.model import Footprint, Share
from tiercel.config.options import Options
from tiercel.coverage.measured_files import has_coverage
from tiercel.evidence.results import BatchResult, PieceResult
from tiercel.graph import events
from tiercel.graph.budget import Budget, Host
from tiercel.graph.plan import Batch, Plan, TrialSettings
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.task import Graph, Task
from tiercel.runner.run import Runner
from tiercel.tasks.coverage import ApplyGates, Merge, ReportBuilder, StartMerge
from tiercel.tasks.graphs import CHECKED, DONE, PREPARE, READY, projects_graph
from tiercel.tune.division import Division
from tiercel.tune.progress import Steps

Files = frozenset[str]
_TO_THE_END = ("--continue-on-collection-errors", "--maxfail=0")


class Session(Struct, frozen=True):
    """A pytest session of a trial."""

    project: str
    result: PieceResult
    folder: Path
    workers: int
    has_costly_fixture: bool
    ended: float

    @property
    def files(self) -> set[str]:
        return {*self.result.modules, *(case.file for case in self.result.cases)}

    @property
    def seconds(self) -> float:
        return seconds_of(self.result)

    def overlap(self, other: Session) -> float:
        """For how many seconds both ran; negative if they did not meet."""
        return min(self.ended, other.ended) - max(self.ended - self.seconds, other.ended - other.seconds)


class Trial(Struct, frozen=True):
    results: dict[str, BatchResult]
    sessions: dict[str, list[Session]]
    """By project, without those that only listed its files."""
    undivided: dict[str, str]
    """Why each project ran as one session that was to be divided."""
    prefixes: dict[str, Path | None]
    """The virtualenv of each."""
    seconds: float
    other_cpu_seconds: float
    """Of the runner and the merge."""
    is_probe: bool = False
    """Whether it is the trial of each file by itself."""
    missed_gates: frozenset[str] = frozenset()
    covered: dict[str, int] = {}
    """By source file, the statements and branches that ran."""

    def cpu_seconds(self, project: str) -> float:
        """With a share of the runner's, most of which is spent on taking in each session's results."""
        share = len(self.sessions[project]) / max(1, sum(map(len, self.sessions.values())))
        return (self.results[project].cpu_seconds or 0.0) + self.other_cpu_seconds * share


class Trials:
    def __init__(self, plan: Plan, footprint: str, steps: Steps) -> None:
        """They have the limits of `auto`, under the name of the `footprint` whose virtualenvs later runs will use."""
        self._plan = plan
        self._steps = steps
        self._options = Options(footprint=footprint, trial=True, pytest_args=_TO_THE_END)
        self.patience: dict[str, float] = {}
        """By project. A test may well wait for ever for what another file did."""
        self.orders: dict[str, int] = {}
        """For the projects that are to run apart from those of their own order."""
        auto = structs.replace(plan.workspace.footprints[AUTO], name=footprint, batches=None)
        # Files have to meet, whatever this machine has: the plan is for others too.
        self.footprint: Footprint = structs.replace(auto, workers=2) if Host().cores == 1 else auto

    @property
    def budget(self) -> Budget:
        return Budget.of(self.footprint, Host())

    @property
    def worker_memory(self) -> int:
        return self.footprint.worker_memory.of(Host().memory) if self.footprint.worker_memory else 0

    def allow_memory(self, size: int) -> None:
        self.footprint = structs.replace(self.footprint, worker_memory=Share(Fraction(size), relative=False))

    def run_projects_in_turn(self) -> None:
        self.footprint = structs.replace(self.footprint, batches=1)

    def collect(self, projects: Collection[str], title: str) -> None:
        """Makes the virtualenvs and the bytecode, so that the first trial does not seem slower than the others."""
        batches = [
            self._batch(batch, Division.one_session(), TrialSettings(only=frozenset()))
            for batch in self._batches(projects)
        ]
        options = structs.replace(self._options, census=True, coverage=False)
        self._run(batches, options, self.footprint, title)

    def whole(
        self, divisions: Mapping[str, Division], title: str, *, in_turn: bool = False, probes: Mapping[str, float] = {}
    ) -> Trial:
        """A cold run with coverage and gates, whose sessions record what they use. `probes` are for `TrialSettings`."""
        batches = [
            self._batch(batch, divisions[id], TrialSettings(probe=probes.get(id))) if id in divisions else batch
            for batch in self._batches(self._plan.workspace.needed_by(divisions))
            for id in [batch.project.id]
        ]
        footprint = structs.replace(self.footprint, batches=1) if in_turn else self.footprint
        return self._run(batches, structs.replace(self._options, fresh=True, diagnose=True), footprint, title)

    def some(self, chosen: Mapping[str, tuple[Division, Files]], title: str, tested: Files = frozenset()) -> Trial:
        """Runs some files of each project, or all of an undivided one. With `tested`, the others are only imported."""
        batches = [
            self._batch(batch, division, TrialSettings(files, tested))
            for batch in self._batches(chosen)
            for division, files in [chosen[batch.project.id]]
        ]
        options = structs.replace(self._options, coverage=False)
        return self._run(batches, options, self.footprint, title, is_brief=True)

    def _batches(self, projects: Collection[str]) -> list[Batch]:
        return [batch for batch in self._plan.batches if batch.project.id in projects]

    def _batch(self, batch: Batch, division: Division, trial: TrialSettings) -> Batch:
        """Only a whole run is observed, for which it has to be one that could be cached."""
        id, project = batch.project.id, division.applied_to(batch.project)
        project = structs.replace(project, cache=trial.only is None, order=self.orders.get(id, project.order))
        return structs.replace(batch, project=project, trial=structs.replace(trial, patience=self.patience.get(id)))

    def _run(
        self, batches: list[Batch], options: Options, footprint: Footprint, title: str, *, is_brief: bool = False
    ) -> Trial:
        workspace = self._plan.workspace
        projects = workspace.projects | {batch.project.id: batch.project for batch in batches}
        workspace = structs.replace(workspace, projects=projects, footprints={footprint.name: footprint})
        plan = structs.replace(
            self._plan, workspace=workspace, batches=tuple(sorted(batches, key=lambda batch: batch.project.order))
        )
        sessions: dict[str, list[Session]] = defaultdict(list)
        undivided: dict[str, str] = {}
        before = _cpu_seconds()
        with self._steps.step(title, is_brief=is_brief) as show:
            listeners: list[events.Listener] = [partial(_note, sessions, undivided), show]
            with Runner(plan, options, shape=_graph, listeners=listeners) as runner:
                result = runner.finish()
                runner.raise_if_interrupted()
        of_others = _cpu_seconds() - before - sum(batch.cpu_seconds or 0.0 for batch in result.batches)
        results = {batch.project: batch for batch in result.batches}
        prefixes = {id: environment.prefix for id, environment in runner.run.environments.items()}
        missed = frozenset(gate.name for gate in result.gates if gate.blocks)
        files = result.coverage.files if result.coverage else {}
        covered = {name: sum(ratio.covered for ratio in ratios) for name, ratios in files.items()}
        costs, is_probe = (result.seconds, max(0.0, of_others)), any(batch.trial.probe for batch in batches)
        return Trial(results, sessions, undivided, prefixes, *costs, is_probe, missed, covered)


def _note(sessions: dict[str, list[Session]], undivided: dict[str, str], event: events.Event) -> None:
    if isinstance(event, events.SessionEnded) and event.result.name != COLLECTION:
        id = event.batch.project.id
        sessions[id].append(
            Session(id, event.result, event.folder, event.workers, event.has_costly_fixture, time.monotonic())
        )
    elif isinstance(event, events.Undivided):
        undivided[event.batch.project.id] = event.reason
        sessions[event.batch.project.id].clear()


def _graph(plan: Plan, options: Options) -> Graph:
    """It merges and gates the coverage, but does not install the report."""
    graph = projects_graph(plan, options)
    if options.measures and has_coverage(plan):
        report = ReportBuilder(plan)
        graph.add(Task("start-merge", StartMerge(report), needs=[PREPARE]), needed_by=[READY])
        graph.add(Task("merge", Merge(report), needs=[CHECKED]))
        graph.add(Task("gates", ApplyGates(report), needs=["merge"]), before=[DONE])
    return graph


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
