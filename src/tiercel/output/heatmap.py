"""The heatmap: a card for each project, with a gauge of its cases and a square for each result."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import groupby

from tiercel.output.progress import Mark, Track, tally
from tiercel.output.terminal import Span, Terminal, colour_of, fit, width_of

_NARROWEST = 38
_FEWEST_LETTERS = 6
_FRAME_ROWS = 3
_MOST_ROWS = 10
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
    def __init__(self, terminal: Terminal, tracks: Sequence[Track]) -> None:
        self._terminal = terminal
        self._tracks = tracks
        self._still: dict[tuple[object, ...], list[str]] = {}

    def live(self, columns: int, rows: int) -> list[str]:
        """Where not all cards fit, those from the first that is running."""
        grid, width, deepest = self._layout(columns, rows)
        heights = [_FRAME_ROWS + self._depth(row, width, deepest) for row in grid]
        first, last = 0, len(grid)
        if sum(heights) > rows:
            busy = (at for at, row in enumerate(grid) if not all(track.finished for track in row))
            first = last = next(busy, len(grid) - 1)
            room = rows - 1
            while last < len(grid) and heights[last] <= room:
                room, last = room - heights[last], last + 1
            while first and heights[first - 1] <= room:
                room, first = room - heights[first - 1], first - 1
        lines = [line for row in grid[first:last] for line in self._row(row, width, deepest)]
        if lines and last - first < len(grid):
            above, below = (sum(map(len, part)) for part in (grid[:first], grid[last:]))
            hidden = [f"{count} more {where}" for count, where in ((above, "above"), (below, "below")) if count]
            lines.append(self._terminal.line([(f" {', '.join(hidden)}", "dim")], columns))
        return lines

    def whole(self, columns: int, rows: int) -> list[str]:
        grid, width, deepest = self._layout(columns, rows)
        lines = [line for row in grid for line in self._row(row, width, deepest)]
        key: list[Span] = []
        for mark, (square, colour, meaning) in _SQUARES.items():
            told_apart = self._terminal.coloured or mark not in (Mark.SLOW, Mark.SLOWEST)
            if told_apart and any(mark in track.marks for track in self._tracks):
                entry = [(f" {square}", colour), (f" {meaning} ", "dim")]
                if sum(len(text) for text, _ in key + entry) > columns:
                    lines.append(self._terminal.line(key, columns))
                    key = []
                key += entry
        return [*lines, self._terminal.line(key, columns)]

    def _layout(self, columns: int, rows: int) -> tuple[list[Sequence[Track]], int, int]:
        """The cards by row, their width, and the most rows of squares in one."""
        tracks = self._tracks
        across = max(1, min(len(tracks), (columns + 1) // (_NARROWEST + 1)))
        grid = [tracks[start : start + across] for start in range(0, len(tracks), across)]
        deepest = max(2, min(_MOST_ROWS, rows // (len(grid) or 1) - _FRAME_ROWS))
        return grid, max(20, (columns + 1) // across - 1), deepest

    def _depth(self, row: Sequence[Track], width: int, deepest: int) -> int:
        inside = width - 4
        return max(1, *(-(-track.extent // (inside * _scale(track, inside * deepest))) for track in row))

    def _row(self, row: Sequence[Track], width: int, deepest: int) -> list[str]:
        depth = self._depth(row, width, deepest)
        cards = []
        for track in row:
            key = (track, track.finished, width, depth)
            if track.running:
                cards.append(self._card(track, width, depth))
            else:
                cards.append(self._still.get(key) or self._still.setdefault(key, self._card(track, width, depth)))
        return [" ".join(parts) for parts in zip(*cards, strict=True)]

    def _card(self, track: Track, width: int, depth: int) -> list[str]:
        inside, result = width - 4, track.result
        scale = _scale(track, inside * depth)
        if track.running:
            colour = "red" if track.counts.failed else "cyan"
            state = f"{time.time() - (result.started or 0):.1f} s"
        else:
            colour = colour_of(result.status) if track.finished else "dim"
            state = f"{result.seconds:.1f} s" if result.status == "passed" else result.status
        edge = "dim" if colour == "green" else colour
        name = _shortened(result.project, inside - len(state) - 4)
        counts = [span for part in tally(track.counts) for span in ((", ", "dim"), part)][1:]
        body = [_gauge(track, inside, scale, colour), *_squares(track, inside, depth, scale)]
        lines = [
            _border("╭╮", [(name, "dim" if colour == "dim" else "bold")], [(state, colour)], width, edge),
            *([("│ ", edge), *spans, (" │", edge)] for spans in body),
            _border("╰╯", counts, [], width, edge),
        ]
        return [self._terminal.line(spans, width) for spans in lines]


def _shortened(project: str, room: int) -> str:
    """The domain gives way first, then the level and area: the end of an id tells a domain's cards apart."""
    stem, at, cell = project.partition("@")
    domain, colon, rest = stem.partition(":")
    left = max(1, room - width_of(at + cell))
    stem = fit(domain, max(_FEWEST_LETTERS, left - width_of(colon + rest))) + colon + rest
    return fit(fit(stem, left) + at + cell, room)


def _scale(track: Track, squares: int) -> int:
    return next(scale for scale in _SCALES if scale * squares >= track.extent)


def _border(corners: str, left: list[Span], right: list[Span], width: int, colour: str) -> list[Span]:
    while left and sum(width_of(text) for text, _ in left) > width - 5:
        left = left[:-2]
    left, right = ([(" ", ""), *spans, (" ", "")] if spans else [] for spans in (left, right))
    rule = "─" * (width - 2 - sum(width_of(text) for text, _ in left + right))
    return [(corners[0], colour), *left, (rule, colour), *right, (corners[1], colour)]


def _gauge(track: Track, width: int, scale: int, colour: str) -> list[Span]:
    ended = len(track.marks) - track.marks.count(Mark.UNREACHED)
    figures = f" {ended}/{track.known}{'+' * (track.opened < track.pieces)}" if track.known else ""
    legend = f" ■={scale}" if scale > 1 else ""
    length = max(0, width - len(figures) - len(legend))
    full = int(track.share * length)
    return [("━" * full, colour), ("─" * (length - full), "dim"), (figures, ""), (legend, "dim")]


def _squares(track: Track, width: int, depth: int, scale: int) -> list[list[Span]]:
    marks = bytes(_summed(track.marks[at : at + scale]) for at in range(0, len(track.marks), scale))
    marks = marks.ljust(-(-track.known // scale), bytes([Mark.UNREACHED]))
    rows = []
    for start in range(0, width * depth, width):
        row = marks[start : start + width]
        runs = ((_SQUARES[Mark(mark)], len(list(same))) for mark, same in groupby(row))
        rows.append(
            [*((square * count, colour) for (square, colour, _), count in runs), (" " * (width - len(row)), "")]
        )
    return rows


def _summed(marks: bytearray) -> int:
    """A few skips do not hide what the other cases of a square did."""
    highest = max(marks)
    if highest == Mark.SKIPPED and marks.count(highest) * 2 < len(marks):
        return max(marks.replace(bytes([highest]), b""))
    return highest
