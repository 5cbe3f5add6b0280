"""Text tables: the one that ends every run, with the columns of `coverage report`, and the one on request."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from tiercel.agent.analyst.values import Settings
from tiercel.coverage.report import Counts, Report, as_text, printable
from tiercel.words import plural

_SORT_KEYS: dict[str, Callable[[Counts], float]] = {
    "stmts": lambda counts: counts.statements,
    "miss": lambda counts: counts.missing,
    "branch": lambda counts: counts.branches,
    "brpart": lambda counts: counts.partial_branches,
    "cover": lambda counts: counts.ratio.covered / counts.ratio.total if counts.ratio.total else 1,
}


class Row(NamedTuple):
    name: str
    counts: Counts
    gaps: Sequence[str] = ()


def render(report: Report) -> str:
    def cells(name: str, counts: Counts, gaps: Sequence[str] = ()) -> list[str]:
        figures = counts.statements, counts.missing, counts.branches, counts.missing_branches
        cover = counts.ratio.percent() if counts.statements else "N/A"
        return [as_text(name), *map(str, figures), cover, ", ".join(gaps)]

    head = ["Name", "Stmts", "Miss", "Branch", "BrMiss", "Cover", "Missing"]
    body = [cells(file.name, file.counts, file.gaps()) for file in report.files]
    return "\n".join([as_text(report.title), *_align(head, body, cells("TOTAL", report.counts)), ""])


def summary(rows: Sequence[Row], settings: Settings) -> str:
    """The table of a run, as the `[report]` settings shape it."""

    @cache
    def figures(counts: Counts) -> list[str]:
        numbers = counts.statements, counts.missing, counts.branches, counts.partial_branches
        return [*map(str, numbers), counts.ratio.percent(settings.precision)]

    def cells(row: Row) -> list[str]:
        gaps = sorted(row.gaps, key=lambda gap: (int(gap.partition("-")[0]), gap))
        return [printable(row.name), *figures(row.counts), ", ".join(gaps)]

    uncovered = [row for row in rows if not (settings.skip_covered and row.counts.is_covered)]
    shown = [row for row in uncovered if row.counts.statements or not settings.skip_empty]
    head = ["Name", "Stmts", "Miss", "Branch", "BrPart", "Cover", "Missing" if settings.show_missing else ""]
    foot = cells(Row("TOTAL", Counts.total(row.counts for row in rows)))
    lines = _align(head, list(map(cells, _sorted(shown, settings.sort))), foot)
    return "\n\n".join(["\n".join(lines), *skip_notes(len(rows) - len(uncovered), len(uncovered) - len(shown))])


def skip_notes(covered: int, empty: int, noun: str = "file") -> list[str]:
    """Says how many rows `skip_covered` and `skip_empty` left out."""
    notes = [f"{plural(covered, noun)} skipped due to complete coverage."] if covered else []
    return [*notes, f"{plural(empty, f'empty {noun}')} skipped."] if empty else notes


def _align(head: list[str], body: list[list[str]], foot: list[str]) -> list[str]:
    """The first column is aligned left, the last not at all, and the figures right."""
    widths = [max(map(len, column)) for column in zip(head, *body, foot, strict=True)]

    def line(cells: list[str]) -> str:
        return "   ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:-1], widths[1:-1]), cells[-1]]).rstrip()

    rule = "-" * len(line(head))
    return [line(head), rule, *map(line, body), *([rule] if body else []), line(foot)]


def _sorted(rows: list[Row], order: str) -> list[Row]:
    descending = order.startswith("-")
    if key := _SORT_KEYS.get(order.lstrip("+-")):
        return sorted(rows, key=lambda row: (key(row.counts), row.name), reverse=descending)
    return sorted(rows, key=lambda row: (_natural(row.name), row.name), reverse=descending)


def _natural(name: str) -> list[str | int]:
    """Sorts `a9` before `a10`."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", name))]
