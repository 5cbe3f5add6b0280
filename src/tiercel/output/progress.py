"""Counts how far each project has come, and draws that as the heatmap: a card for each, with a square for each case."""

from __future__ import annotations

import time
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from math import ceil

from msgspec.structs import astuple

from tiercel.evidence.results import BatchResult, Case, Counts
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.output.terminal import Span, Terminal, colour_of, truncate, width_of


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


_MIN_CARD_WIDTH = 38
_MIN_DOMAIN_WIDTH = 6
_FRAME_LINES = 3
_MAX_DEPTH = 10
_SCALES: list[int] = [step * 10**power for power in range(8) for step in (1, 2, 5)]
_SQUARES = {
    Mark.QUICK: ("■", "green", "passed"),
    Mark.SLOW: ("■", "lime", "0.1 s+"),
    Mark.SLOWEST: ("■", "orange", "1 s+"),
    Mark.REUSED: ("□", "blue", "reused"),
    Mark.SKIPPED: ("○", "yellow", "skipped"),
    Mark.FLAKY: ("▲", "magenta", "flaky"),
    Mark.FAILED: ("✖", "red", "failed"),
    Mark.UNREACHED: ("·", "dim", "not run"),
}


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
            case events.RunPrepared(results):
                for result in results:
                    if result.status != "pending":  # it is kept from the run that is resumed, and has no events
                        self.projects[result.project].finish(result)
            case events.BatchStarted(batch, result):
                self.projects[batch.project.id].result = result
            case events.PiecesListed(batch, count):
                self.projects[batch.project.id].sessions = count
            case events.CasesCollected(batch, count, files):
                self.projects[batch.project.id].sessions_collected += files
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


class Heatmap:
    def __init__(self, terminal: Terminal, projects: Sequence[ProjectProgress]) -> None:
        self._terminal = terminal
        self._projects = projects
        self._idle_cards: dict[tuple[object, ...], list[str]] = {}

    def live(self, columns: int, rows: int) -> list[str]:
        """The cards that fit on the screen. If not all do, they start at the first row that is unfinished."""
        grid, width, max_depth = self._layout(columns, rows)
        heights = [_FRAME_LINES + self._depth(row, width, max_depth) for row in grid]
        first, last = 0, len(grid)
        if sum(heights) > rows:
            busy = (index for index, row in enumerate(grid) if not all(project.finished for project in row))
            first = last = next(busy, len(grid) - 1)
            room = rows - 1
            while last < len(grid) and heights[last] <= room:
                room, last = room - heights[last], last + 1
            while first and heights[first - 1] <= room:
                room, first = room - heights[first - 1], first - 1
        lines = [line for row in grid[first:last] for line in self._row(row, width, max_depth)]
        if lines and last - first < len(grid):
            above, below = (sum(map(len, part)) for part in (grid[:first], grid[last:]))
            hidden = [f"{count} more {where}" for count, where in ((above, "above"), (below, "below")) if count]
            lines.append(self._terminal.line([(f" {', '.join(hidden)}", "dim")], columns))
        return lines

    def final(self, columns: int, rows: int) -> list[str]:
        """Every card, and a legend."""
        grid, width, max_depth = self._layout(columns, rows)
        lines = [line for row in grid for line in self._row(row, width, max_depth)]
        legend: list[Span] = []
        for mark, (square, colour, meaning) in _SQUARES.items():
            told_apart = self._terminal.coloured or mark not in (Mark.SLOW, Mark.SLOWEST)
            if told_apart and any(mark in project.marks for project in self._projects):
                entry = [(f" {square}", colour), (f" {meaning} ", "dim")]
                if sum(len(text) for text, _ in legend + entry) > columns:
                    lines.append(self._terminal.line(legend, columns))
                    legend = []
                legend += entry
        return [*lines, self._terminal.line(legend, columns)]

    def _layout(self, columns: int, rows: int) -> tuple[list[Sequence[ProjectProgress]], int, int]:
        """The projects of each row of cards, a card's width, and the most lines of squares that a card may have."""
        projects = self._projects
        across = max(1, min(len(projects), (columns + 1) // (_MIN_CARD_WIDTH + 1)))
        grid = [projects[start : start + across] for start in range(0, len(projects), across)]
        max_depth = max(2, min(_MAX_DEPTH, rows // (len(grid) or 1) - _FRAME_LINES))
        return grid, max(20, (columns + 1) // across - 1), max_depth

    def _depth(self, row: Sequence[ProjectProgress], width: int, max_depth: int) -> int:
        """How many lines of squares the cards of this row need."""
        inside = width - 4
        squares = max(project.cases_to_draw / _scale(project, inside * max_depth) for project in row)
        return max(1, ceil(squares / inside))

    def _row(self, row: Sequence[ProjectProgress], width: int, max_depth: int) -> list[str]:
        depth = self._depth(row, width, max_depth)
        cards = []
        for project in row:
            state = (project, project.finished, width, depth)
            if project.running:
                cards.append(self._card(project, width, depth))
                continue
            if state not in self._idle_cards:
                self._idle_cards[state] = self._card(project, width, depth)
            cards.append(self._idle_cards[state])
        return [" ".join(parts) for parts in zip(*cards, strict=True)]

    def _card(self, project: ProjectProgress, width: int, depth: int) -> list[str]:
        inside, result = width - 4, project.result
        scale = _scale(project, inside * depth)
        if project.running:
            colour = "red" if project.counts.failed else "cyan"
            state = f"{time.time() - (result.started or 0):.1f} s"
        else:
            colour = colour_of(result.status) if project.finished else "dim"
            state = f"{result.seconds:.1f} s" if result.status == "passed" else result.status
        edge = "dim" if colour == "green" else colour
        name = _shorten(result.project, inside - len(state) - 4)
        counts = [span for part in count_spans(project.counts) for span in ((", ", "dim"), part)][1:]
        body = [_gauge(project, inside, scale, colour), *_squares(project, inside, depth, scale)]
        lines = [
            _border("╭╮", [(name, "dim" if colour == "dim" else "bold")], [(state, colour)], width, edge),
            *([("│ ", edge), *spans, (" │", edge)] for spans in body),
            _border("╰╯", counts, [], width, edge),
        ]
        return [self._terminal.line(spans, width) for spans in lines]


def _shorten(id: str, room: int) -> str:
    """Shortens a project's id, the domain first, because the end of an id tells a domain's cards apart."""
    stem, at, cell = id.partition("@")
    domain, colon, rest = stem.partition(":")
    left = max(1, room - width_of(at + cell))
    stem = truncate(domain, max(_MIN_DOMAIN_WIDTH, left - width_of(colon + rest))) + colon + rest
    return truncate(truncate(stem, left) + at + cell, room)


def _scale(project: ProjectProgress, squares: int) -> int:
    """How many cases a square must stand for, if there is room for this many squares."""
    return next(scale for scale in _SCALES if scale * squares >= project.cases_to_draw)


def _border(corners: str, left: list[Span], right: list[Span], width: int, colour: str) -> list[Span]:
    while left and sum(width_of(text) for text, _ in left) > width - 5:
        left = left[:-2]
    left, right = ([(" ", ""), *spans, (" ", "")] if spans else [] for spans in (left, right))
    rule = "─" * (width - 2 - sum(width_of(text) for text, _ in left + right))
    return [(corners[0], colour), *left, (rule, colour), *right, (corners[1], colour)]


def _gauge(project: ProjectProgress, width: int, scale: int, colour: str) -> list[Span]:
    more_to_come = "+" if project.sessions_collected < project.sessions else ""
    figures = f" {project.cases_ended}/{project.cases_known}{more_to_come}" if project.cases_known else ""
    legend = f" ■={scale}" if scale > 1 else ""
    length = max(0, width - len(figures) - len(legend))
    full = int(project.fraction * length)
    return [("━" * full, colour), ("─" * (length - full), "dim"), (figures, ""), (legend, "dim")]


def _squares(project: ProjectProgress, width: int, depth: int, scale: int) -> list[list[Span]]:
    marks = bytes(_combined(project.marks[start : start + scale]) for start in range(0, len(project.marks), scale))
    marks = marks.ljust(ceil(project.cases_known / scale), bytes([Mark.UNREACHED]))
    rows = []
    for start in range(0, width * depth, width):
        row = marks[start : start + width]
        runs = ((_SQUARES[Mark(mark)], len(list(same))) for mark, same in groupby(row))
        rows.append(
            [*((square * count, colour) for (square, colour, _), count in runs), (" " * (width - len(row)), "")]
        )
    return rows


def _combined(marks: bytearray) -> int:
    """The mark of a square that stands for several cases. A few skips do not hide what the other cases did."""
    highest = max(marks)
    if highest == Mark.SKIPPED and marks.count(highest) * 2 < len(marks):
        return max(marks.replace(bytes([highest]), b""))
    return highest
