"""Runs a pytest project: finds its pieces, reuses those that it can, and shares the others out among its lanes."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from tiercel.cache.entries import PieceOutcome
from tiercel.cache.reused import Reused
from tiercel.errors import TiercelError
from tiercel.evidence.ledger import Expectation, Ledger
from tiercel.evidence.results import Asked, BatchResult, Case, PieceResult
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.share import LISTED
from tiercel.process.context import Context
from tiercel.process.lane import Lane
from tiercel.process.preload import Import, preloads
from tiercel.process.pytest_settings import settings
from tiercel.process.supervisor import Supervisor
from tiercel.tasks.not_run import unrun_case
from tiercel.tree import relative, walk, within

SURVEY = "(collection)"
"""The name of the piece that lists a project's files."""


def named_files(batch: Batch) -> list[str] | None:
    """The batch's files, where its targets name them all, so that pytest need not be asked."""
    files = list(dict.fromkeys(target.partition("::")[0] for target in batch.targets))
    return files if files and all(map(os.path.isfile, files)) else None


class Pieces:
    def __init__(self, context: Context, batch: Batch, supervisor: Supervisor, result: BatchResult) -> None:
        self._context = context
        self._root = context.workspace.root
        self._batch = batch
        self._project = batch.project
        self._supervisor = supervisor
        self._result = result
        self._environment = context.environments[batch.project.id]
        self._workers = context.budget.workers if batch.project.parallel else 1
        self._waiting: deque[tuple[int, str]] = deque()
        self._listed = threading.Event()
        self._done: dict[int, PieceResult] = {}
        self._given_up = False
        self._preloads: dict[str, list[Import]] = {}
        self._recall = context.reuse.recall(batch.project, self._environment, batch.targets)
        self._reused = Reused(context, batch, self._recall)

    def run(self, slot: int) -> None:
        if not self._project.paths:
            return
        self._supervisor.start(partial(self._by_file if self._project.isolation == "file" else self._whole, slot))
        self._supervisor.watch()
        self._result.pieces = [self._done[number] for number in sorted(self._done)]
        self._result.unstarted = len(self._waiting)
        broken = any(
            piece.status not in ("passed", "failed", "pending", "interrupted") for piece in self._result.pieces
        )
        stop = self._supervisor.stop
        self._recall.conclude(sound=not broken and (stop is None or stop.status == "interrupted"))

    def _whole(self, slot: int) -> None:
        self._context.emit(events.PiecesListed(self._batch, 1))
        if self._reuse(1, self._project.id):
            self._reused.hand_over()
            return
        with ExitStack() as stack:
            one_case = len(self._batch.targets) == 1 and "::" in self._batch.targets[0]
            wanted = range(0 if one_case else self._workers - 1)
            more = (stack.enter_context(self._context.slots.take(lambda: False)) for _ in wanted)
            slots = [slot, *(another for another in more if another is not None)]
            lane = stack.enter_context(self._lane(slots, forks=False))
            self._run(lane, 1, self._project.id, {"kind": "run"})

    def _by_file(self, slot: int) -> None:
        files = named_files(self._batch)
        if files is None and (survey := self._reuse(0, SURVEY)):
            files = [os.path.normpath(self._root / file) for file in survey.files]
        if files is not None and not self._share_out(files):
            return
        early = self._workers > 1 and files is None and _has_several(self._project.paths)
        try:
            with self._lane([slot], forks=files is None or len(self._waiting) > 1) as lane:
                if early:  # it warms up while the first lane lists the files
                    self._supervisor.start(self._help)
                if files is None:
                    listed = self._run(lane, 0, SURVEY, {"kind": "files"}).files
                    self._share_out([os.path.normpath(self._root / file) for file in listed])
                self._listed.set()
                for _ in range(min(self._workers, len(self._waiting)) - 1 - early):
                    self._supervisor.start(self._help)
                self._drain(lane)
        finally:
            self._listed.set()

    def _share_out(self, files: list[str]) -> bool:
        """Whether any of them has to run."""
        if len(files) > 1 and (option := self._result.asked.session_report):
            why = f"since {option} writes one file for the whole session"
            self._result.warnings.append(f"{self._project.id} ran as one piece, {why}.")
            files = [""]
        if share := self._context.shares.get(self._project.id):
            names = list(map(self._name, files))
            (self._context.folder.blobs(self._batch.name) / LISTED).write_bytes(msgspec.json.encode(names))
            files = [path for path, name in zip(files, names, strict=True) if share.holds(name)]
        self._context.emit(events.PiecesListed(self._batch, len(files)))
        due = {path: number for number, path in enumerate(files, 1) if not self._reuse(number, self._name(path))}
        self._reused.hand_over()
        self._preloads = preloads(self._project, self._context.workspace.sources, list(due))
        self._waiting.extend((due[path], path) for path in sorted(due, key=self._rank))
        return bool(due)

    def _name(self, path: str) -> str:
        """No path stands for the whole project."""
        return relative(path, self._root) if path else self._project.id

    def _rank(self, path: str) -> tuple[int, float, int]:
        """A warm parent can import more but not less. Within that, long files go first to even out the lanes."""
        if self._workers == 1:
            return len(self._preloads[path]), 0, 0
        seconds = self._reused.last_seconds.get(self._name(path)) or float("inf")
        return len(self._preloads[path]), -seconds, -_size(path)

    def _reuse(self, number: int, name: str) -> PieceOutcome | None:
        if outcome := not self._supervisor.stopping and self._reused.take(name):
            self._take(number, outcome)
            self._count(name, len(outcome.result.cases))
            self._tell(outcome.result.cases)
            return outcome
        return None

    def _take(self, number: int, outcome: PieceOutcome) -> None:
        self._done[number] = outcome.result
        self._result.warnings += outcome.warnings
        if outcome.asked != Asked():
            self._result.asked = outcome.asked

    def _help(self) -> None:
        with self._context.slots.take(self._has_work) as slot:
            if slot is not None and self._has_work():
                with self._lane([slot], forks=True) as lane:
                    self._listed.wait()
                    self._drain(lane)

    def _has_work(self) -> bool:
        stopped = self._given_up or self._supervisor.starts_nothing
        return not stopped and bool(self._waiting or not self._listed.is_set())

    def _drain(self, lane: Lane) -> None:
        while self._has_work():
            try:
                number, path = self._waiting.popleft()
            except IndexError:
                return
            job = {"kind": "run", "file": path, "preload": self._preloads[path]} if path else {"kind": "run"}
            self._given_up |= self._run(lane, number, self._name(path), job).result.stopped

    def _lane(self, slots: Sequence[int], *, forks: bool) -> Lane:
        context = self._context
        told = settings(context, self._project, self._batch.targets, spread=len(slots) > 1)
        lane = Lane(context, self._supervisor, self._project, context.folder.log(self._batch.name))
        lane.for_pytest(
            self._environment,
            slots,
            told,
            measured=context.options.measures,
            observed=not self._recall.off,
            forks=forks,
        )
        return lane

    def _owns(self, file: str) -> bool:
        path = Path(os.path.normpath(self._root / file))
        return self._project.implicit or (within(path, self._project.paths) and not within(path, self._project.ignore))

    def _run(self, lane: Lane, number: int, name: str, job: dict[str, Any]) -> PieceOutcome:
        context, file = self._context, name if "file" in job else None
        strict = context.workspace.table.coverage.children == "strict"
        expected = Expectation(
            context.folder.id, context.folder.path, name, self._owns, file, context.options.measures, strict
        )
        folder = context.folder.blobs(self._batch.name) / f"piece-{number:04}"
        piece, ledger = lane.run_piece(job, expected, folder, self._tell, partial(self._count, name))
        self._tell(ledger.unreported)
        outcome = self._outcome(piece, ledger)
        self._take(number, outcome)
        if ledger.refusal and ledger.refusal.usage and piece.status == "error":
            self._refuse(ledger.refusal.message)
        if why := lane.ready.get("why"):
            context.emit(events.Note("driver", f"coverage is measured with {lane.ready['driver']}: {why}"))
        passed = self._recall.ran(outcome, ledger.processes.observations(folder), collects=file is None)
        context.hand_over(
            self._project, [context.folder.path / data.path for data in piece.data], passed.take if passed else None
        )
        return outcome

    def _outcome(self, piece: PieceResult, ledger: Ledger) -> PieceOutcome:
        begin, collected = ledger.begins.get(""), ledger.collected
        outcome = PieceOutcome(piece, begin.asked if begin else Asked())
        if piece.name == SURVEY:
            piece.empty, piece.modules = [], []
            outcome.files = list(collected.files) if collected and piece.status in ("passed", "failed") else []
        if collected and collected.ignored and not collected.filtered:
            mend = f'To run it all the same, name it in the table as [tool.tiercel.projects."{self._project.name}"].'
            piece.cases.append(unrun_case(self._project, f"pytest's settings ignore the folder. {mend}"))
            self._tell(piece.cases[-1:])
        return outcome

    def _refuse(self, message: str) -> None:
        """What was typed for this run is a usage error. What the project's own settings ask for only fails it."""
        if self._batch.targets or self._context.options.pytest_args or self._context.options.grep:
            message = message.replace(f"{self._root}{os.sep}", "")
            raise TiercelError(f"pytest refused to run {self._project.id}: {message}")

    def _count(self, piece: str, cases: int) -> None:
        if piece != SURVEY:
            self._context.emit(events.CasesCollected(self._batch, cases))

    def _tell(self, cases: list[Case]) -> None:
        if cases:
            self._context.emit(events.CasesFinished(self._batch, cases))


def _has_several(paths: Sequence[Path]) -> bool:
    """Whether a second lane is likely to find work, by the usual names of test files."""
    names = (name for top in paths for _, _, names in walk(top) for name in names if "test" in name != "conftest.py")
    return len(paths) > 1 or len(list(islice(names, 2))) > 1


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
