"""Cobertura's XML. Each file goes by its path from the top of the repository, where GitLab and Codecov look it up."""

from __future__ import annotations

import posixpath
import time

from tiercel.coverage.formats.sheet import FileSheet, Sheet, as_text
from tiercel.coverage.formats.xml import document, element
from tiercel.ratio import Ratio


def render(sheet: Sheet) -> str:
    root = element(
        None,
        "coverage",
        version="tiercel",
        timestamp=int(time.time() * 1000),
        lines_valid=sheet.statements.total,
        lines_covered=sheet.statements.covered,
        branches_valid=sheet.branches.total,
        branches_covered=sheet.branches.covered,
        **_rates(sheet),
    )
    element(element(root, "sources"), "source").text = as_text(sheet.repository)
    packages = element(root, "packages")
    for package in sheet.packages():
        classes = element(element(packages, "package", name=package.title, **_rates(package)), "classes")
        for file in package.files:
            entry = element(
                classes, "class", name=posixpath.basename(file.name), filename=sheet.prefix + file.name, **_rates(file)
            )
            element(entry, "methods")
            lines = element(entry, "lines")
            for line, hit in file.hits.items():
                element(lines, "line", number=line, hits=int(hit), **_conditions(file.exits.get(line, {})))
    return document(root)


def _conditions(ends: dict[int, bool]) -> dict[str, str]:
    if not ends:
        return {}
    ratio = Ratio(sum(ends.values()), len(ends))
    found = {"branch": "true", "condition_coverage": f"{ratio.percent(0)} ({ratio.covered}/{ratio.total})"}
    missed = ",".join(str(end) if end > 0 else "exit" for end, covered in ends.items() if not covered)
    return found | ({"missing_branches": missed} if missed else {})


def _rates(part: Sheet | FileSheet) -> dict[str, object]:
    return {"line_rate": _rate(part.statements), "branch_rate": _rate(part.branches), "complexity": 0}


def _rate(ratio: Ratio) -> str:
    """Rounded down. With nothing to cover it is 1, as coverage.py has it."""
    return f"{ratio.covered * 10_000 // ratio.total / 10_000:g}" if ratio.total else "1"
