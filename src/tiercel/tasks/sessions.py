"""Runs one project's pytest sessions on workers, or restores them from the cache."""

from __future__ import annotations

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.cache.entries import SessionOutcome
from tiercel.cache.explanations import Hit
from tiercel.config.edges import missing_edge
from tiercel.config.model import Project
from tiercel.errors import TiercelError
from tiercel.evidence import arcs
from tiercel.evidence.ledger import Expectation, Ledger
from tiercel.evidence.results import Asked, Case, PieceResult, Problem
from tiercel.graph import events
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.scheduler import Job, Slot
from tiercel.process import pytest_settings
from tiercel.tasks.doubts import Doubts
from tiercel.tasks.parts import Parts
from tiercel.tasks.probe import Probe
from tiercel.tasks.project import skipped_project_case
from tiercel.tasks.run import Run
from tiercel.tree import relative, within

if TYPE_CHECKING:
    from tiercel.agent.protocol import OneSession, PytestJob
    from tiercel.process.worker import Worker


class Sessions:
    def __init__(self, run: Run, project: Project) -> None:
        self._run = run
        self.project = project
        self._state = run.projects[project.id]
        self._environment = run.environments[project.id]
        self.batch = self._state.batch
        self.cache = run.cache.for_project(project, self._environment, self.batch.targets)
        self._state.caches.append(self.cache)
        self._restored: list[PieceResult] = []
        self._restored_arcs: dict[str, dict[bytes, None]] = defaultdict(dict)
        self._restored_plugins: dict[str, str] = {}
        self._preloaded: dict[Worker, int] = {}
        self._workers: dict[Worker, ExitStack] = {}
        self.places: Mapping[str, int] = {}
        """By name, where each test file comes in the project. The listing is at 0."""
        self.arguments: list[str] = []
        """For pytest, before the project's own."""
        self.conftests: list[str] = []
        """Those that each file's session has to load, by the listing."""
        self.parts = Parts(self.batch, run.options, (), list)
        self.probe: Probe | None = None
        self._doubts = Doubts()
        self._needs: list[OneSession] = []

    @property
    def one_session(self) -> OneSession | None:
        """What the first session said that found the project not to be divisible by file."""
        return next(iter(self._needs), None)

    @property
    def is_listed(self) -> bool:
        return 0 in self._state.pieces

    def name(self, path: str) -> str:
        return relative(path, self._run.workspace.root)

    def path(self, name: str) -> str:
        return os.path.normpath(self._run.workspace.root / name)

    def restore(self, name: str) -> SessionOutcome | None:
        """Takes a session's pass from the cache, if it holds one that is still valid."""
        found = None if self._state.supervisor.stopping else self.cache.lookup(name)
        return self.accept(found) if isinstance(found, Hit) else None

    def accept(self, found: Hit) -> SessionOutcome:
        piece = found.outcome.result
        self._state.context.allowance.expect(len(piece.cases))
        piece.cached, piece.phases, piece.unforked = True, {}, None
        for case in piece.cases:
            case.cached = True
        for file, sets in found.arcs.files.items():
            self._restored_arcs[file].update(dict.fromkeys(sets))
        self._restored_plugins |= found.arcs.plugins
        self._restored.append(piece)
        self._add_result(found.outcome)
        self._needs += filter(None, [self.parts.disagreement(found.outcome)])
        if piece.name != COLLECTION:
            self._state.report_count(len(piece.cases), len(piece.names))
        self._state.report_cases(piece.cases)
        return found.outcome

    def report_restored_coverage(self) -> None:
        """After the last pass was taken. Sessions have most of their arcs in common, so the first holds them all."""
        run = self._run
        if self._restored and self._state.context.options.measures:
            files = {file: list(sets) for file, sets in self._restored_arcs.items()}
            name = f"reused{'-whole' if self.project != self.batch.project else ''}{arcs.SUFFIX}"
            data = run.folder.write_arcs(self.batch, name, arcs.Arcs(files, self._restored_plugins))
            self._restored[0].data = [data]
            if run.coverage:
                run.coverage.add(self.project, [run.folder.path / data.path])
        self._restored.clear()
        self._restored_arcs.clear()

    def discard_results(self) -> None:
        """For when one session will run all the files again. The listing stays."""
        pieces = self._state.pieces
        for place in pieces.keys() - {0}:
            del pieces[place]
        self.cache.discard_passes()

    def worker(self, job: Job, *, forks: bool) -> Worker:
        """The worker in the job's slot, which is started if the slot is new."""
        if (slot := job.slots[0]).worker is None:
            closing = slot.cleanup.enter_context(ExitStack())
            slot.worker = closing.enter_context(self._state.new_worker())
            self._workers[slot.worker] = closing
            self._start(slot.worker, job, forks=forks)
        worker: Worker = slot.worker
        return worker

    def vacate(self, slots: list[Slot]) -> None:
        """Ends its workers in these slots."""
        for slot in slots:
            if closing := self._workers.pop(slot.worker, None):
                slot.worker = None
                closing.close()

    def limit_preloading(self, job: Job, most: int) -> None:
        """Ends the job's worker if that has made more of the shared imports than the next files begin with."""
        if self._preloaded.get(job.slots[0].worker, 0) > most:
            self.vacate(job.slots)

    def start_keeper(self, job: Job) -> None:
        """Leaves an idle keeper for the project's first worker."""
        self._start(self._state.new_worker(early=True), job, forks=False, early=True)

    def _start(self, worker: Worker, job: Job, *, forks: bool, early: bool = False) -> None:
        workspace, options = self._run.workspace, self._state.context.options
        settings = pytest_settings.for_project(workspace, options, self.project, self.batch.targets)
        if len(job.slots) > 1:
            after_paths = len(settings["paths"])
            settings["arguments"][after_paths:after_paths] = [*pytest_settings.SPREAD, *self.arguments]
        worker.start_for_pytest(
            self._environment,
            [slot.number for slot in job.slots],
            settings,
            tracer=self._run.tracer_config(self.project) if options.measures else None,
            observer=None if self.cache.disabled else self._run.observer_config(),
            forks=forks,
            divided=self.project.isolation == "file" and not (early or self.batch.only_file()),
            early=early,
        )

    def run(
        self, job: Job, request: PytestJob, *, forks: bool, may_part: bool = False
    ) -> tuple[SessionOutcome, Ledger]:
        """Its result becomes one of the project's, unless the session hands its job back or it is `dropped`.

        Files `may_part` if they share the session only to save time.
        """
        run, state, worker = self._run, self._state, self.worker(job, forks=forks)
        name = request["name"]
        files = list(map(self.name, request["files"])) if request["kind"] == "run" else []
        if request["kind"] == "run":
            self._preloaded[worker] = max(self._preloaded.get(worker, 0), len(request.get("preload", ())))
        is_strict = run.workspace.config.coverage.children == "strict"
        measures = state.context.options.measures
        expected = Expectation(run.folder.id, run.folder.path, name, self._owns, files, measures, is_strict)
        number = 0 if name == COLLECTION else next(state.session_numbers)
        folder = run.folder.blobs(self.batch.name) / f"piece-{number:04}"
        report_count = state.report_count if name != COLLECTION else lambda cases, files: None
        report_cases = (lambda cases: None) if may_part else partial(self._report_cases, name)
        piece, ledger = worker.run_session(request, expected, folder, report_cases, report_count)
        session = self._session(piece, ledger)
        if self.parts.get(name):
            piece.name, piece.cases = name, self.parts.without_repeats(name, piece.cases)
            session.collected = ledger.checksum
            session.one_session = session.one_session or self.parts.disagreement(session)
        if session.one_session:
            self._needs.append(session.one_session)
        observations = ledger.processes.observations(folder)
        if not (ledger.is_handed_back or session.one_session):
            session.dropped = self._doubts.weigh(piece, observations if may_part else None)
        if name != COLLECTION and (ledger.is_handed_back or session.one_session or session.dropped):
            report_count(-len(piece.cases), -len(piece.names if session.dropped else files))
            shutil.rmtree(folder)
            return session, ledger
        self._report_cases(
            name, [case for case in piece.cases if case.outcome != "unreached"] if may_part else ledger.unreported
        )
        if run.workspace.tasks and not isinstance(observations, str):
            self._check_edges(piece, observations)
        if piece.status == "failed" and files and len(self.places) > 1 and not self.cache.disabled:
            piece.never_passed_alone = self._never_passed_alone(piece)
        self._add_result(session)
        is_costly = bool(request.get("apart")) or not all(ledger.trials.values())
        run.emit(events.SessionEnded(self.batch, piece, folder, len(job.slots), is_costly))
        if self.probe and name != COLLECTION:
            self.probe.note(piece, has_costly_fixture=is_costly)
        if piece.stopped and name != COLLECTION:  # at pytest's --maxfail
            run.cancellation.end_group(self.project.id)
        if ledger.usage_error is not None and piece.status == "error":
            self._refuse(ledger.usage_error)
        if note := worker.driver_note:
            run.note("driver", note)
        passed = self.cache.record(session, observations, collects=not files)
        if run.coverage:
            data_files = [run.folder.path / data.path for data in piece.data]
            run.coverage.add(self.project, data_files, passed.add_arcs if passed else None)
        return session, ledger

    def _report_cases(self, name: str, cases: list[Case]) -> None:
        self._doubts.mark_flaky(cases)
        self._state.report_cases(self.parts.without_repeats(name, cases))

    def _never_passed_alone(self, piece: PieceResult) -> list[str]:
        """Those that are `together` with others are not meant to."""
        failed, together = {case.file for case in piece.cases if case.failed}, set[str]().union(*self.project.together)
        names = (name for name in piece.names if self.parts.file(name) in failed - together)
        return [self.parts.file(name) for name in names if not self.cache.has_passed_alone(name)]

    def _check_edges(self, piece: PieceResult, observations: list[Path]) -> None:
        from tiercel.cache.observed import paths_read

        if piece.status in ("passed", "failed"):
            paths = paths_read(observations, absent_too=piece.status == "failed")
            if error := missing_edge(self._run.workspace, self.project, paths):
                piece.status = "error"
                piece.problems.append(Problem(error))

    def _add_result(self, session: SessionOutcome) -> None:
        name = session.result.name
        self._state.pieces[0 if name == COLLECTION else self.places.get(name, 1)] = session.result
        self._state.result.warnings += session.warnings
        if session.asked != Asked():
            self._state.result.asked = session.asked

    def _owns(self, file: str) -> bool:
        path, project = Path(self.path(file)), self.project
        return project.implicit or (within(path, project.paths) and not within(path, project.ignore))

    def _session(self, piece: PieceResult, ledger: Ledger) -> SessionOutcome:
        collected = ledger.collection
        session = SessionOutcome(piece, ledger.asked, one_session=ledger.one_session)
        session.conftests = ledger.conftests or self.conftests
        if piece.name == COLLECTION:
            piece.empty, piece.modules = [], []
            session.files = list(collected["files"]) if collected and piece.status in ("passed", "failed") else []
            session.start_up = piece.phases.get("start-up", 0.0) if piece.unforked else 0.0
        if collected and collected["ignored"] and not collected["filtered"] and not session.one_session:
            fix = f'To run it all the same, name it in the table as [tool.tiercel.projects."{self.project.name}"].'
            piece.cases.append(skipped_project_case(self.project, f"pytest's settings ignore the folder. {fix}"))
            self._state.report_cases(piece.cases[-1:])
        return session

    def _refuse(self, message: str) -> None:
        """What was typed for this run is a usage error. What the project's own settings ask for only fails it."""
        if self.batch.targets or self._run.options.pytest_args or self._run.options.grep:
            message = message.replace(f"{self._run.workspace.root}{os.sep}", "")
            raise TiercelError(f"pytest refused to run {self.project.id}: {message}")
