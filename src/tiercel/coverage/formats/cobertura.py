"""Cobertura's XML. Paths start at the top of the repository, as GitLab and Codecov expect."""

from __future__ import annotations

import posixpath
import time

from tiercel.coverage.formats.xml import document, element
from tiercel.coverage.report import Counts, Report, as_text
from tiercel.ratio import Ratio


def render(report: Report) -> str:
    counts = report.counts
    root = element(
        None,
        "coverage",
        version="tiercel",
        timestamp=int(time.time() * 1000),
        lines_valid=counts.statements,
        lines_covered=counts.statement_ratio.covered,
        branches_valid=counts.branches,
        branches_covered=counts.branch_ratio.covered,
        **_rates(counts),
    )
    element(element(root, "sources"), "source").text = as_text(report.repository)
    packages = element(root, "packages")
    for package in report.packages():
        classes = element(element(packages, "package", name=package.title, **_rates(package.counts)), "classes")
        for file in package.files:
            name, path = posixpath.basename(file.name), report.prefix + file.name
            entry = element(classes, "class", name=name, filename=path, **_rates(file.counts))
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


def _rates(counts: Counts) -> dict[str, object]:
    return {"line_rate": _rate(counts.statement_ratio), "branch_rate": _rate(counts.branch_ratio), "complexity": 0}


def _rate(ratio: Ratio) -> str:
    """Rounded down. With nothing to cover it is 1, as coverage.py has it."""
    return f"{ratio.covered * 10_000 // ratio.total / 10_000:g}" if ratio.total else "1"
