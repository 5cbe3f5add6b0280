"""The text table. It has coverage.py's columns, but no percentage in it is rounded up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from coverage.misc import human_sorted_items, neutralize_control, plural
from coverage.results import Numbers

from tiercel.agent.analyst.values import Settings
from tiercel.ratio import Ratio

_COUNTS = {
    "Stmts": "n_statements",
    "Miss": "n_missing",
    "Branch": "n_branches",
    "BrPart": "n_partial_branches",
}
_SORT_KEYS = {title.lower(): field for title, field in _COUNTS.items()} | {"cover": "pc_covered"}


class Row(NamedTuple):
    name: str
    numbers: Numbers
    missing: str


def table(rows: Sequence[Row], total: Numbers, settings: Settings) -> str:
    shown, covered, empty = [], 0, 0
    for row in rows:
        if settings.skip_covered and not row.numbers.n_missing and not row.numbers.n_partial_branches:
            covered += 1
        elif settings.skip_empty and not row.numbers.n_statements:
            empty += 1
        else:
            shown.append(row)

    head = ["Name", *_COUNTS, "Cover", "Missing" if settings.show_missing else ""]
    body = [_cells(row, settings.precision) for row in _sorted(shown, settings.sort)]
    foot = _cells(Row("TOTAL", total, ""), settings.precision)
    widths = [max(map(len, column)) for column in zip(head, *body, foot, strict=True)]

    def line(cells: list[str]) -> str:
        figures = (cell.rjust(width) for cell, width in zip(cells[1:-1], widths[1:-1], strict=True))
        return "   ".join([cells[0].ljust(widths[0]), *figures, cells[-1]]).rstrip()

    rule = "-" * len(line(head))
    lines = [line(head), rule, *map(line, body), *([rule] if body else []), line(foot)]
    if covered:
        lines += ["", f"{plural(covered, 'file')} skipped due to complete coverage."]
    if empty:
        lines += ["", f"{plural(empty, 'empty file')} skipped."]
    return "\n".join(lines)


def _cells(row: Row, precision: int) -> list[str]:
    counts = (str(getattr(row.numbers, field)) for field in _COUNTS.values())
    cover = Ratio(*row.numbers.ratio_covered).percent(precision)
    return [neutralize_control(row.name), *counts, cover, row.missing]


def _sorted(rows: list[Row], order: str) -> list[Row]:
    reverse = order.startswith("-")
    if field := _SORT_KEYS.get(order.lstrip("+-")):
        return sorted(rows, key=lambda row: (getattr(row.numbers, field), row.name), reverse=reverse)
    return human_sorted_items(rows, reverse)
