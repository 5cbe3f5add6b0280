"""The tasks of a pytest project: one session for all of it, or one that lists its files and one for each file.

Each looks in the cache first. Collecting adds a task for each file that has to run.
"""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tiercel.cache.entries import SessionOutcome
from tiercel.cache.explanations import Miss
from tiercel.config.edges import missing_edge
from tiercel.config.model import Project
from tiercel.errors import TiercelError
from tiercel.evidence import arcs
from tiercel.evidence.ledger import Expectation, Ledger
from tiercel.evidence.results import Asked, PieceResult, Problem
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.scheduler import Job
from tiercel.graph.share import LISTED
from tiercel.graph.task import FAILED, PASSED, Outcome, Task
from tiercel.process import pytest_settings
from tiercel.tasks.project import skipped_project_case
from tiercel.tasks.run import Kind, Run
from tiercel.tree import relative, walk, within

if TYPE_CHECKING:
    from tiercel.agent.protocol import Import, PytestJob, RunTests
    from tiercel.process.worker import Worker


_RESTORING = threading.Lock()
"""Lookups are many short system calls, so two threads would spend their time handing each other the GIL."""


class StartKeeper(Kind, frozen=True):
    """Starts Python for the first test files, so that it imports pytest while the run takes its snapshot.

    In a large workspace, either takes about a third of the time of a short run. None of the user's code runs yet.
    """

    project: Project

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, is_whole = Sessions(run, self.project), self.project.isolation == "project"
        if is_whole and _may_spread(run, self.project) and not _is_one_test(sessions.batch):
            return PASSED
        if not all(map(sessions.is_cached, [""] if is_whole else sessions.batch.named_files() or ())):
            sessions.start_keeper(job)
        run.cache.files_may_have_changed()  # what counts is how they are after the snapshot
        return PASSED


class RunProject(Kind, frozen=True):
    """Runs a project in one session, which pytest-xdist spreads over the free slots if the project is parallel."""

    project: Project

    def estimate(self, run: Run) -> float:
        return _estimate(run, self.project)

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, id = Sessions(run, self.project), self.project.id
        run.emit(events.PiecesListed(sessions.batch, 1))
        if sessions.restore(1, id):
            sessions.report_restored_coverage()
            return PASSED
        if not _is_one_test(sessions.batch):
            job.take_more_slots()
        return _outcome(sessions.run(job, 1, {"kind": "run", "name": id, "file": None, "preload": []}, forks=False))


class Collect(Kind, frozen=True):
    """Lists a project's test files, restores those that the cache holds, and adds a task for each of the others."""

    project: Project

    def estimate(self, run: Run) -> float:
        return _estimate(run, self.project)

    def run(self, run: Run, job: Job) -> Outcome:
        sessions, outcome = Sessions(run, self.project), PASSED
        paths = sessions.batch.named_files()
        if paths is None:
            listing = sessions.restore(0, COLLECTION) or self._ask_pytest(run, job, sessions)
            paths = [os.path.normpath(run.workspace.root / file) for file in listing.files]
            outcome = _outcome(listing)
        files = self._files_to_run(run, sessions, paths)
        run.emit(events.PiecesListed(sessions.batch, len(files)))
        with _RESTORING:
            places = enumerate(files, 1)
            due = {path: place for place, path in places if not sessions.restore(place, sessions.name(path))}
            sessions.report_restored_coverage()
        if due:
            job.add(self._tasks(run, job.task, sessions, due))
        return outcome

    def _ask_pytest(self, run: Run, job: Job, sessions: Sessions) -> SessionOutcome:
        sessions.worker(job, forks=True)
        if _may_spread(run, self.project) and _has_several_files(self.project.paths):
            spec = WarmUp(sessions)
            job.add([Task(f"warm-up:{self.project.id}", spec, resources=job.task.resources, optional=True)])
        return sessions.run(job, 0, {"kind": "files", "name": COLLECTION}, forks=True)

    def _files_to_run(self, run: Run, sessions: Sessions, paths: list[str]) -> list[str]:
        """The empty path stands for the whole project."""
        state = run.projects[self.project.id]
        if len(paths) > 1 and (option := state.result.asked.session_report):
            reason = f"since {option} writes one file for the whole session"
            state.result.warnings.append(f"{self.project.id} ran as one piece, {reason}.")
            paths = [""]
        if run.shard:
            share = run.shard.shares[self.project.id]
            names = list(map(sessions.name, paths))
            (run.folder.blobs(state.batch.name) / LISTED).write_bytes(msgspec.json.encode(names))
            paths = [path for path, name in zip(paths, names, strict=True) if share.holds(name)]
        return paths

    def _tasks(self, run: Run, collect: Task, sessions: Sessions, due: dict[str, int]) -> list[Task]:
        """A warm pytest can import more but not less, so files that share fewer imports are of a lower tier.

        With several workers, long files go first; and of those that have never run, large ones.
        """
        from tiercel.process.preload import preloads

        imports, is_spread = preloads(self.project, run.workspace.sources, list(due)), _may_spread(run, self.project)
        tasks = []
        for path in sorted(due, key=_size, reverse=True) if is_spread else due:
            name = sessions.name(path)
            seconds = (sessions.last_seconds.get(name) or float("inf")) if is_spread else 0.0
            spec = RunFile(sessions, due[path], path, imports[path], seconds, forks=len(due) > 1)
            id = f"test:{self.project.id}:{name}"
            tasks.append(Task(id, spec, after=[collect.id], resources=collect.resources, tier=len(imports[path])))
        return tasks


class WarmUp(Kind, frozen=True):
    """Starts a second worker while the first lists the files."""

    sessions: Sessions

    def run(self, run: Run, job: Job) -> Outcome:
        if not self.sessions.is_listed:
            self.sessions.worker(job, forks=True)
        return PASSED


class RunFile(Kind, frozen=True):
    """Runs one test file in a session of its own."""

    sessions: Sessions
    place: int
    path: str
    imports: list[Import]
    """What the warm pytest may import before it forks for this file."""
    seconds: float
    forks: bool

    def estimate(self, run: Run) -> float:
        return self.seconds

    def run(self, run: Run, job: Job) -> Outcome:
        name = self.sessions.name(self.path)
        request: RunTests = {"kind": "run", "name": name, "file": self.path or None, "preload": self.imports}
        return _outcome(self.sessions.run(job, self.place, request, forks=self.forks))


class Sessions:
    """Runs one project's pytest sessions on workers, or restores them from the cache."""

    def __init__(self, run: Run, project: Project) -> None:
        self._run = run
        self._project = project
        self._state = run.projects[project.id]
        self._environment = run.environments[project.id]
        self.batch = self._state.batch
        self._cache = self._state.cache = run.cache.for_project(project, self._environment, self.batch.targets)
        self._restored: list[PieceResult] = []
        self._restored_arcs: dict[str, dict[bytes, None]] = defaultdict(dict)
        self._restored_plugins: dict[str, str] = {}
        self.last_seconds: dict[str, float] = {}
        """What each file that has to run took before."""

    @property
    def is_listed(self) -> bool:
        return 0 in self._state.pieces

    def name(self, path: str) -> str:
        return relative(path, self._run.workspace.root) if path else self._project.id

    def is_cached(self, path: str) -> bool:
        return not isinstance(self._cache.lookup(self.name(path)), Miss)

    def restore(self, place: int, name: str) -> SessionOutcome | None:
        """Takes a session's pass from the cache, if it holds one that is still valid."""
        if self._state.supervisor.stopping:
            return None
        found = self._cache.lookup(name)
        if isinstance(found, Miss):
            self.last_seconds[name] = found.seconds
            return None
        piece = found.outcome.result
        self._state.context.allowance.expect(len(piece.cases))
        piece.cached, piece.phases, piece.unforked = True, {}, None
        for case in piece.cases:
            case.cached = True
        for file, sets in found.arcs.files.items():
            self._restored_arcs[file].update(dict.fromkeys(sets))
        self._restored_plugins |= found.arcs.plugins
        self._restored.append(piece)
        self._add_result(place, found.outcome)
        if name != COLLECTION:
            self._state.report_count(len(piece.cases))
        self._state.report_cases(piece.cases)
        return found.outcome

    def report_restored_coverage(self) -> None:
        """Once, after the last `restore`. Sessions have most of their arcs in common, so the first holds them all."""
        run = self._run
        if self._restored and self._state.context.options.measures:
            files = {file: list(sets) for file, sets in self._restored_arcs.items()}
            restored = arcs.Arcs(files, self._restored_plugins)
            self._restored[0].data = [data := run.folder.write_arcs(self.batch, f"reused{arcs.SUFFIX}", restored)]
            if run.coverage:
                run.coverage.add(self._project, [run.folder.path / data.path])
        self._restored_arcs.clear()

    def worker(self, job: Job, *, forks: bool) -> Worker:
        """The worker in the job's slot, which is started if the slot is new."""
        if (slot := job.slots[0]).worker is None:
            slot.worker = slot.cleanup.enter_context(self._state.new_worker())
            self._start(slot.worker, job, forks=forks)
        worker: Worker = slot.worker
        return worker

    def start_keeper(self, job: Job) -> None:
        """Leaves an idle keeper for the project's first worker."""
        self._start(self._state.new_worker(early=True), job, forks=False, early=True)

    def _start(self, worker: Worker, job: Job, *, forks: bool, early: bool = False) -> None:
        workspace, options = self._run.workspace, self._state.context.options
        worker.start_for_pytest(
            self._environment,
            [slot.number for slot in job.slots],
            pytest_settings.for_project(
                workspace, options, self._project, self.batch.targets, spread=len(job.slots) > 1
            ),
            tracer=self._run.tracer_config(self._project) if options.measures else None,
            observer=None if self._cache.disabled else self._run.observer_config(),
            forks=forks,
            early=early,
        )

    def run(self, job: Job, place: int, request: PytestJob, *, forks: bool) -> SessionOutcome:
        run, state, worker = self._run, self._state, self.worker(job, forks=forks)
        name = request["name"]
        file = name if request["kind"] == "run" and request["file"] else None
        is_strict = run.workspace.config.coverage.children == "strict"
        measures = state.context.options.measures
        expected = Expectation(run.folder.id, run.folder.path, name, self._owns, file, measures, is_strict)
        folder = run.folder.blobs(self.batch.name) / f"piece-{place:04}"
        report_count = state.report_count if name != COLLECTION else lambda count: None
        piece, ledger = worker.run_session(request, expected, folder, state.report_cases, report_count)
        state.report_cases(ledger.unreported)
        observations = ledger.processes.observations(folder)
        if run.workspace.tasks and not isinstance(observations, str):
            self._check_edges(piece, observations)
        session = self._session(piece, ledger)
        self._add_result(place, session)
        if piece.stopped and name != COLLECTION:  # at pytest's --maxfail
            run.cancellation.end_group(self._project.id)
        if ledger.usage_error is not None and piece.status == "error":
            self._refuse(ledger.usage_error)
        if note := worker.driver_note:
            run.note("driver", note)
        passed = self._cache.record(session, observations, collects=file is None)
        if run.coverage:
            data_files = [run.folder.path / data.path for data in piece.data]
            run.coverage.add(self._project, data_files, passed.add_arcs if passed else None)
        return session

    def _check_edges(self, piece: PieceResult, observations: list[Path]) -> None:
        from tiercel.cache.observed import paths_read

        if piece.status in ("passed", "failed"):
            paths = paths_read(observations, absent_too=piece.status == "failed")
            if error := missing_edge(self._run.workspace, self._project, paths):
                piece.status = "error"
                piece.problems.append(Problem(error))

    def _add_result(self, place: int, session: SessionOutcome) -> None:
        self._state.pieces[place] = session.result
        self._state.result.warnings += session.warnings
        if session.asked != Asked():
            self._state.result.asked = session.asked

    def _owns(self, file: str) -> bool:
        path, project = Path(os.path.normpath(self._run.workspace.root / file)), self._project
        return project.implicit or (within(path, project.paths) and not within(path, project.ignore))

    def _session(self, piece: PieceResult, ledger: Ledger) -> SessionOutcome:
        collected = ledger.collection
        session = SessionOutcome(piece, ledger.asked)
        if piece.name == COLLECTION:
            piece.empty, piece.modules = [], []
            session.files = list(collected["files"]) if collected and piece.status in ("passed", "failed") else []
        if collected and collected["ignored"] and not collected["filtered"]:
            fix = f'To run it all the same, name it in the table as [tool.tiercel.projects."{self._project.name}"].'
            piece.cases.append(skipped_project_case(self._project, f"pytest's settings ignore the folder. {fix}"))
            self._state.report_cases(piece.cases[-1:])
        return session

    def _refuse(self, message: str) -> None:
        """What was typed for this run is a usage error. What the project's own settings ask for only fails it."""
        if self.batch.targets or self._run.options.pytest_args or self._run.options.grep:
            message = message.replace(f"{self._run.workspace.root}{os.sep}", "")
            raise TiercelError(f"pytest refused to run {self._project.id}: {message}")


def _estimate(run: Run, project: Project) -> float:
    """Where batches run one at a time, their order saves nothing, so they keep that of the configuration."""
    return (run.cache.last_seconds(project) or 0.0) if run.budget.batches > 1 else 0.0


def _outcome(session: SessionOutcome) -> Outcome:
    return PASSED if session.result.status == "passed" else FAILED


def _is_one_test(batch: Batch) -> bool:
    return len(batch.targets) == 1 and "::" in batch.targets[0]


def _may_spread(run: Run, project: Project) -> bool:
    return project.parallel and run.budget.workers > 1


def _has_several_files(paths: Sequence[Path]) -> bool:
    """Whether a second worker is likely to find work, by the usual names of test files."""
    names = (name for top in paths for _, _, names in walk(top) for name in names)
    test_files = (name for name in names if "test" in name and name != "conftest.py")
    return len(paths) > 1 or len(list(islice(test_files, 2))) > 1


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
