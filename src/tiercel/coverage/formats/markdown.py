"""A Markdown table, for a pull request or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tiercel.coverage.formats.sheet import Sheet, as_text
from tiercel.coverage.gates.reading import total
from tiercel.ratio import Ratio

# An underscore between two letters starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", as_text(text))


def render(sheet: Sheet) -> str:
    rows = [(file.name, file.statements, file.branches) for file in sheet.files]
    return "\n".join([f"## {escaped(sheet.title)}", "", *table(rows, [file.missing for file in sheet.files]), ""])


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
