"""A text table, with the lines that are missing."""

from __future__ import annotations

from tiercel.coverage.formats.sheet import FileSheet, Sheet, as_text


def render(sheet: Sheet) -> str:
    rows = [
        ["Name", "Stmts", "Miss", "Branch", "BrMiss", "Cover", "Missing"],
        *([as_text(file.name), *_figures(file), file.missing] for file in sheet.files),
        ["TOTAL", *_figures(sheet), ""],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *body, foot = (
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:-1]), row[-1]]).rstrip()
        for row in rows
    )
    rule = "-" * len(head)
    return "\n".join([as_text(sheet.title), head, rule, *body, *[rule] * bool(body), foot, ""])


def _figures(part: Sheet | FileSheet) -> list[str]:
    statements, branches = part.statements, part.branches
    counts = (str(count) for one in (statements, branches) for count in (one.total, one.total - one.covered))
    return [*counts, (statements + branches).percent() if statements.total else "N/A"]
