"""How far a run has come, kept from its events for the views to draw."""

from __future__ import annotations

from enum import IntEnum

from tiercel.evidence.results import BatchResult, Case, Counts
from tiercel.graph import events
from tiercel.graph.plan import Plan


class Mark(IntEnum):
    """A case's square. One that stands for several shows the highest."""

    UNREACHED = 0
    REUSED = 1
    QUICK = 2
    SLOW = 3
    SLOWEST = 4
    SKIPPED = 5
    FLAKY = 6
    FAILED = 7


def mark(case: Case) -> Mark:
    if case.failed:
        return Mark.FAILED
    if case.flaky:
        return Mark.FLAKY
    if case.cached:
        return Mark.REUSED
    if case.passed:
        return Mark.QUICK if case.seconds < 0.1 else Mark.SLOW if case.seconds < 1 else Mark.SLOWEST
    return Mark.UNREACHED if case.outcome == "unreached" else Mark.SKIPPED


class Track:
    """One project's progress."""

    def __init__(self, project: str) -> None:
        self.result = BatchResult(project, 0)
        self.finished = False
        self.marks = bytearray()
        self.counts = Counts()
        self.pieces = self.opened = self.collected = 0
        self._share = 0.0

    @property
    def running(self) -> bool:
        return self.result.started is not None and not self.finished

    @property
    def known(self) -> int:
        return max(self.collected, len(self.marks))

    @property
    def expected(self) -> int:
        """Files are collected one by one, so those to come are taken to be like those so far."""
        return self.known * self.pieces // self.opened if 0 < self.opened < self.pieces else self.known

    @property
    def extent(self) -> int:
        """How many cases its squares need room for."""
        return self.known if self.finished else self.expected

    @property
    def share(self) -> float:
        """Of the cases that have ended. It never falls while the batch runs."""
        now = (len(self.marks) - self.marks.count(Mark.UNREACHED)) / (self.expected or 1)
        self._share = now if self.finished else max(self._share, now)
        return self._share

    def add(self, cases: list[Case]) -> None:
        self.marks.extend(map(mark, cases))
        self.counts = total([self.counts, Counts.of(cases)])

    def finish(self, result: BatchResult) -> None:
        """The result has the last word: it also holds the cases that crashed or were not reached."""
        self.result, self.finished, self.collected = result, True, 0
        self.pieces = self.opened + result.unstarted
        self.marks, self.counts = bytearray(map(mark, result.cases)), Counts.of(result.cases)


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.tracks = {batch.project.id: Track(batch.project.id) for batch in plan.batches}

    def note(self, event: events.Event) -> None:
        match event:
            case events.BatchStarted(batch, result):
                self.tracks[batch.project.id].result = result
            case events.PiecesListed(batch, count):
                self.tracks[batch.project.id].pieces = count
            case events.CasesCollected(batch, count):
                self.tracks[batch.project.id].opened += 1
                self.tracks[batch.project.id].collected += count
            case events.CasesFinished(batch, cases):
                self.tracks[batch.project.id].add(cases)
            case events.BatchFinished(batch, result):
                self.tracks[batch.project.id].finish(result)


def total(parts: list[Counts]) -> Counts:
    return Counts(*(sum(getattr(part, name) for part in parts) for name in Counts.__struct_fields__))


def tally(counts: Counts) -> list[tuple[str, str]]:
    """The counts that are not zero, each with its colour, the most pressing first."""
    parts = (
        (counts.failed, "failed", "red"),
        (counts.flaky, "flaky", "magenta"),
        (counts.passed, "passed", "green"),
        (counts.cached, "reused", "blue"),
        (counts.skipped, "skipped", "yellow"),
    )
    return [(f"{count} {word}", colour) for count, word, colour in parts if count]
