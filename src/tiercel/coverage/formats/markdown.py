"""A Markdown table, for a pull request or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tiercel.coverage.report import Report, as_text, total
from tiercel.ratio import Ratio

# An underscore between two letters starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", as_text(text))


def render(report: Report) -> str:
    rows = [(file.name, file.counts.statement_ratio, file.counts.branch_ratio) for file in report.files]
    gaps = [", ".join(file.gaps()) for file in report.files]
    return "\n".join([f"## {escaped(report.title)}", "", *table(rows, gaps), ""])


def table(rows: Sequence[tuple[str, Ratio, Ratio]], missing: Sequence[str] | None = None) -> Iterator[str]:
    """Each row is a file, its statements and its branches."""
    totals = [_cell(total(row[1] for row in rows)), _cell(total(row[2] for row in rows))]
    lines = [
        ["File", "Statements", "Branches"],
        [":--", "--:", "--:"],
        *([escaped(name), _cell(statements), _cell(branches)] for name, statements, branches in rows),
        [f"**{cell}**" for cell in ("Total", *totals)],
    ]
    if missing is not None:
        lines = [[*cells, last] for cells, last in zip(lines, ["Missing", ":--", *missing, ""], strict=True)]
    return (f"| {' | '.join(cells)} |" for cells in lines)


def _cell(ratio: Ratio) -> str:
    return f"{ratio.covered}/{ratio.total} ({ratio.percent()})" if ratio.total else "N/A"
