"""Follows a run's events to count how far each project has come. The views draw these counts."""

from __future__ import annotations

from enum import IntEnum

from msgspec.structs import astuple

from tiercel.evidence.results import BatchResult, Case, Counts
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.output.terminal import Span


class Mark(IntEnum):
    """What a case's square in the heatmap shows. A square that stands for several cases shows the highest."""

    UNREACHED = 0
    REUSED = 1
    QUICK = 2
    SLOW = 3
    SLOWEST = 4
    SKIPPED = 5
    FLAKY = 6
    FAILED = 7


def _mark(case: Case) -> Mark:
    if case.failed:
        return Mark.FAILED
    if case.flaky:
        return Mark.FLAKY
    if case.cached:
        return Mark.REUSED
    if not case.passed:
        return Mark.UNREACHED if case.outcome == "unreached" else Mark.SKIPPED
    if case.seconds < 0.1:
        return Mark.QUICK
    return Mark.SLOW if case.seconds < 1 else Mark.SLOWEST


class ProjectProgress:
    def __init__(self, project: str) -> None:
        self.result = BatchResult(project, 0)
        self.finished = False
        self.marks = bytearray()
        self.counts = Counts()
        self.sessions = self.sessions_collected = self.cases_collected = 0
        self._fraction = 0.0

    @property
    def running(self) -> bool:
        return self.result.started is not None and not self.finished

    @property
    def cases_ended(self) -> int:
        return len(self.marks) - self.marks.count(Mark.UNREACHED)

    @property
    def cases_known(self) -> int:
        return max(self.cases_collected, len(self.marks))

    @property
    def cases_expected(self) -> int:
        """An estimate of all its cases, which takes the test files still to be collected to be like those so far."""
        if 0 < self.sessions_collected < self.sessions:
            return self.cases_known * self.sessions // self.sessions_collected
        return self.cases_known

    @property
    def cases_to_draw(self) -> int:
        return self.cases_known if self.finished else self.cases_expected

    @property
    def fraction(self) -> float:
        """The share of its cases that have ended. It never falls while the batch runs."""
        now = self.cases_ended / (self.cases_expected or 1)
        self._fraction = now if self.finished else max(self._fraction, now)
        return self._fraction

    def add(self, cases: list[Case]) -> None:
        self.marks.extend(map(_mark, cases))
        self.counts = _total([self.counts, Counts.of(cases)])

    def finish(self, result: BatchResult) -> None:
        """Replaces the counts with the result's, which also has the cases that crashed or were not reached."""
        self.result, self.finished, self.cases_collected = result, True, 0
        self.sessions = self.sessions_collected + result.unstarted
        cases = [case for piece in result.pieces for case in piece.cases]
        self.marks, self.counts = bytearray(map(_mark, cases)), Counts.of(cases)


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.projects = {batch.project.id: ProjectProgress(batch.project.id) for batch in plan.batches}

    @property
    def counts(self) -> Counts:
        return _total([project.counts for project in self.projects.values() if project.counts.total])

    def note(self, event: events.Event) -> None:
        match event:
            case events.BatchStarted(batch, result):
                self.projects[batch.project.id].result = result
            case events.PiecesListed(batch, count):
                self.projects[batch.project.id].sessions = count
            case events.CasesCollected(batch, count):
                self.projects[batch.project.id].sessions_collected += 1
                self.projects[batch.project.id].cases_collected += count
            case events.CasesFinished(batch, cases):
                self.projects[batch.project.id].add(cases)
            case events.BatchFinished(batch, result):
                self.projects[batch.project.id].finish(result)


def _total(parts: list[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(astuple, parts), strict=True)))


def count_spans(counts: Counts) -> list[Span]:
    """The counts that are not zero, each with its colour, the most pressing first."""
    parts = (
        (counts.failed, "failed", "red"),
        (counts.flaky, "flaky", "magenta"),
        (counts.passed, "passed", "green"),
        (counts.cached, "reused", "blue"),
        (counts.skipped, "skipped", "yellow"),
    )
    return [(f"{count} {word}", colour) for count, word, colour in parts if count]
