"""Runs a pytest project: finds its pieces, and shares them out among its lanes."""

from __future__ import annotations

import os
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tiercel.errors import TiercelError
from tiercel.evidence.ledger import Expectation, Ledger
from tiercel.evidence.results import BatchResult, Case, PieceResult
from tiercel.plan.graph import Batch
from tiercel.run import events
from tiercel.run.context import Context
from tiercel.run.lane import Lane
from tiercel.run.preload import Import, preloads
from tiercel.run.pytest_settings import settings
from tiercel.run.supervisor import Supervisor
from tiercel.tree import relative, within

SURVEY = "(collection)"
"""The name of the piece that lists a project's files."""


class Pieces:
    def __init__(self, context: Context, batch: Batch, supervisor: Supervisor, result: BatchResult) -> None:
        self._context = context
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
        self._cases_of: dict[str, list[str]] = defaultdict(list)
        for target in batch.targets:
            self._cases_of[target.partition("::")[0]].append(target)

    def run(self, slot: int) -> None:
        if not self._project.paths:
            return
        self._supervisor.start(partial(self._by_file if self._project.isolation == "file" else self._whole, slot))
        self._supervisor.watch()
        self._result.pieces = [self._done[number] for number in sorted(self._done)]
        self._result.unstarted = len(self._waiting)

    def _whole(self, slot: int) -> None:
        with ExitStack() as stack:
            one_case = len(self._batch.targets) == 1 and "::" in self._batch.targets[0]
            wanted = range(0 if one_case else self._workers - 1)
            more = (stack.enter_context(self._context.slots.take(lambda: False)) for _ in wanted)
            slots = [slot, *(another for another in more if another is not None)]
            lane = stack.enter_context(self._lane(slots, forks=False))
            self._run(lane, 1, self._project.id, {"kind": "run"})

    def _by_file(self, slot: int) -> None:
        known = bool(self._cases_of) and all(map(os.path.isfile, self._cases_of))
        early = self._workers > 1 and not known
        try:
            with self._lane([slot], forks=not (known and len(self._cases_of) == 1)) as lane:
                if early:  # it warms up while the first lane lists the files
                    self._supervisor.start(self._help)
                files = list(self._cases_of) if known else self._survey(lane)
                self._preloads = preloads(self._project, self._context.workspace.sources, files)
                self._waiting.extend(sorted(enumerate(files, 1), key=lambda pair: self._rank(pair[1])))
                self._listed.set()
                for _ in range(min(self._workers, len(files)) - 1 - early):
                    self._supervisor.start(self._help)
                self._drain(lane)
        finally:
            self._listed.set()

    def _rank(self, path: str) -> tuple[int, int]:
        """A warm parent can import more but not less. Within that, large files go first to even out the lanes."""
        return len(self._preloads[path]), -_size(path) if self._workers > 1 else 0

    def _survey(self, lane: Lane) -> list[str]:
        ledger = self._run(lane, 0, SURVEY, {"kind": "files"})
        survey = self._done[0]
        survey.empty, survey.modules = [], []
        if ledger.collected is None or survey.status not in ("passed", "failed"):
            return []
        return [os.path.normpath(self._context.workspace.root / file) for file in ledger.collected.files]

    def _help(self) -> None:
        with self._context.slots.take(self._has_work) as slot:
            if slot is not None and self._has_work():
                with self._lane([slot], forks=True) as lane:
                    self._listed.wait()
                    self._drain(lane)

    def _has_work(self) -> bool:
        stopped = self._given_up or self._supervisor.stopping
        return not stopped and bool(self._waiting or not self._listed.is_set())

    def _drain(self, lane: Lane) -> None:
        while self._has_work():
            try:
                number, path = self._waiting.popleft()
            except IndexError:
                return
            file = relative(path, self._context.workspace.root)
            self._run(lane, number, file, {"kind": "run", "file": path, "preload": self._preloads[path]})
            self._given_up |= self._done[number].stopped

    def _lane(self, slots: Sequence[int], *, forks: bool) -> Lane:
        context = self._context
        told = settings(context, self._project, self._batch.targets, spread=len(slots) > 1)
        lane = Lane(context, self._supervisor, self._project, context.folder.log(self._batch.name))
        lane.for_pytest(self._environment, slots, told, measured=context.options.measures, forks=forks)
        return lane

    def _owns(self, file: str) -> bool:
        path = Path(os.path.normpath(self._context.workspace.root / file))
        return self._project.implicit or (within(path, self._project.paths) and not within(path, self._project.ignore))

    def _run(self, lane: Lane, number: int, name: str, job: dict[str, Any]) -> Ledger:
        context, file = self._context, name if "file" in job else None
        strict = context.workspace.table.coverage.children == "strict"
        expected = Expectation(
            context.folder.id, context.folder.path, name, self._owns, file, context.options.measures, strict
        )
        folder = context.folder.blobs(self._batch.name) / f"piece-{number:04}"
        piece, ledger = lane.run_piece(job, expected, folder, self._tell)
        self._done[number] = piece
        if ledger.refusal and ledger.refusal.usage and piece.status == "error":
            self._refuse(ledger.refusal.message)
        if begin := ledger.begins.get(""):
            self._result.asked = begin.asked
        if ledger.collected and ledger.collected.ignored and not ledger.collected.filtered:
            mend = f'To run it all the same, name it in the table as [tool.tiercel.projects."{self._project.id}"].'
            self._result.warnings.append(f"pytest's settings ignore the folder of {self._project.id}. {mend}")
        if why := lane.ready.get("why"):
            context.emit(events.Note("driver", f"coverage is measured with {lane.ready['driver']}: {why}"))
        context.hand_over(self._environment.python, [context.folder.path / data.path for data in piece.data])
        return ledger

    def _refuse(self, message: str) -> None:
        """What was typed for this run is a usage error. What the project's own settings ask for only fails it."""
        if self._batch.targets or self._context.options.pytest_args:
            message = message.replace(f"{self._context.workspace.root}{os.sep}", "")
            raise TiercelError(f"pytest refused to run {self._project.id}: {message}")

    def _tell(self, cases: list[Case]) -> None:
        if cases:
            self._context.emit(events.CasesFinished(self._batch, cases))


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0
