"""Reuse as one batch meets it: asking before a piece runs, taking note when it has, and storing it."""

from __future__ import annotations

import queue
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from tiercel.cache.conditions import Conditions
from tiercel.cache.entries import PieceOutcome, Shelves
from tiercel.cache.finding import Finder, Hit, Miss
from tiercel.config.caching import max_age
from tiercel.config.model import Project
from tiercel.environments.pool import Environment
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import PieceResult
from tiercel.process import variables
from tiercel.process.pytest_settings import settings

if TYPE_CHECKING:
    from tiercel.cache.observed import Start
    from tiercel.cache.reusing import Reuse
    from tiercel.process.context import Asking

_BY_HISTORY = ("--lf", "--last-failed", "--sw", "--stepwise", "--testmon")
_NOTHING_TO_A_PASS = ("fail_fast", "retries", "verbose")


class Passed:
    """A piece that waits to be stored."""

    def __init__(self, outcome: PieceOutcome, observations: list[Path], *, collects: bool) -> None:
        self.outcome = outcome
        self.observations = observations
        self.collects = collects
        self._arcs: queue.SimpleQueue[Arcs | None] = queue.SimpleQueue()
        if not outcome.result.data:
            self.take(Arcs())

    def take(self, arcs: Arcs | None) -> None:
        self._arcs.put(arcs)

    def arcs(self) -> Arcs | None:
        """Waits for the merge. None if that ended without reading its data."""
        return self._arcs.get()


class Recall:
    """For the pieces of one batch."""

    def __init__(
        self, reuse: Reuse, asking: Asking, project: Project, environment: Environment, targets: Sequence[str]
    ) -> None:
        self._reuse = reuse
        self._asking = asking
        self._project = project
        self._environment = environment
        self._settings = settings(asking, project, targets)
        self._shelves = Shelves(reuse.store, reuse.local, project.id)
        self._passed: list[Passed] = []
        self._unfit: list[tuple[PieceOutcome, str]] = []
        self.off = self._why_off()
        """Why its pieces are neither reused nor stored, if so."""

    def _why_off(self) -> str | None:
        options = self._asking.options
        if self._project.requires:
            return f"{self._project.id} requires a service, whose state cannot be seen"
        if not self._project.cache:
            return f"{self._project.id} is not cached; cache = true in the table would change that"
        if options.release:
            return "a release runs everything"
        if not options.capture:
            return "--no-capture is for watching tests run"
        return next(
            (f"{word} chooses by an earlier run" for word in self._settings["added"] if word.startswith(_BY_HISTORY)),
            None,
        )

    @cached_property
    def _conditions(self) -> Conditions:
        asking, project = self._asking, self._project
        spread = project.isolation == "project" and project.parallel and asking.budget.workers > 1
        return Conditions(
            asking.workspace.root,
            project,
            self._environment.python,
            environ=variables.declared(asking, project, self._environment),
            settings=self._settings | dict.fromkeys(_NOTHING_TO_A_PASS) | {"spread": spread},
            driver=asking.options.coverage_driver if asking.options.measures and not project.advisory else None,
            digest=lambda path: self._reuse.present().world.content(path)[1],
            also_measured=self._reuse.also_measured.get(project.domain, ()),
        )

    @cached_property
    def _finder(self) -> Finder:
        reuse = self._reuse
        return Finder(
            self._conditions, self._shelves, reuse.present(), reuse.moves, max_age(reuse.asking.workspace.table)
        )

    def find(self, piece: str) -> Hit | Miss:
        if self.off or not self._reuse.store.reads:
            return Miss(self.off or "--fresh takes nothing from the store")
        return self._finder.find(piece)

    def last_listed(self, piece: str) -> list[str]:
        return self._shelves.shelf(piece).files

    def ran(self, outcome: PieceOutcome, observations: list[Path] | str, *, collects: bool) -> Passed | None:
        """Takes note of a piece that ran. What it returns, if anything, is to be given the piece's coverage."""
        piece = outcome.result
        self._reuse.forget()
        if piece.status in ("pending", "interrupted") and not any(case.failed for case in piece.cases):
            return None  # it was stopped for no fault of its own
        if fault := _fault(piece):
            self._evict(piece, fault)
        elif isinstance(observations, str) or piece.lost:
            self._unfit.append((outcome, observations if isinstance(observations, str) else piece.lost[0]))
        elif not self.off:
            self._passed.append(Passed(outcome, observations, collects=collects))
            return self._passed[-1]
        return None

    def conclude(self, *, sound: bool) -> None:
        """At the batch's end. Nothing is stored of one that was not `sound`, and what ran in it is evicted."""
        if not sound:
            for piece in (passed.outcome.result for passed in self._passed):
                self._evict(piece, "its batch broke")
        elif not self.off and (self._passed or self._unfit):
            self._reuse.waiting.append(self)

    def _evict(self, piece: PieceResult, why: str) -> None:
        if self._project.cache and not self._asking.options.census:
            self._shelves.evict(piece.name, why, seconds_of(piece))

    @property
    def observations(self) -> list[Path]:
        return [file for passed in self._passed for file in passed.observations]

    def expect_no_more(self) -> None:
        for passed in self._passed:
            passed.take(None)

    def keep(self, start: Start) -> None:
        from tiercel.cache.keeping import Admission
        from tiercel.cache.observed import Observed, Unfit, Unobserved

        admission = Admission(self._conditions, self._reuse.present(), self._reuse.moves, start)
        for passed in self._passed:
            piece = passed.outcome.result
            try:
                if (arcs := passed.arcs()) is None:
                    raise Unfit("the merge did not get to its coverage")
                outcome = structs.replace(passed.outcome, result=structs.replace(piece, data=[]))
                entry = admission.entry(outcome, Observed(passed.observations), arcs, collects=passed.collects)
                self._shelves.add(piece.name, self._conditions.variant, entry, seconds_of(piece), outcome.files)
            except Unfit as unfit:
                if isinstance(unfit, Unobserved):
                    self._reuse.unobserved.add(str(unfit))
                self._unfit.append((passed.outcome, str(unfit)))
        for outcome, why in self._unfit:
            piece = outcome.result
            self._shelves.refuse(piece.name, self._conditions.without_values(why), seconds_of(piece), outcome.files)


def seconds_of(piece: PieceResult) -> float:
    return piece.phases.get("collection", 0.0) + piece.phases.get("tests", 0.0)


def _fault(piece: PieceResult) -> str | None:
    if piece.status != "passed":
        return "it failed" if piece.status == "failed" else f"it ended as {piece.status}"
    if any(case.flaky for case in piece.cases):
        return "a test passed only on a retry"
    return "it stopped early" if piece.stopped or any(case.outcome == "unreached" for case in piece.cases) else None
