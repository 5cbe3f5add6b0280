"""The heatmap: a card for each project, with a gauge of its cases and a square for each result."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import groupby
from math import ceil

from tiercel.output.progress import Mark, ProjectProgress, count_spans
from tiercel.output.terminal import Span, Terminal, colour_of, truncate, width_of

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
