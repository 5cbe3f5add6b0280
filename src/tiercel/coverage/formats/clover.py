"""Clover's XML."""

from __future__ import annotations

import posixpath
import time

from tiercel.coverage.formats.xml import document, element
from tiercel.coverage.report import Counts, Report


def render(report: Report) -> str:
    now = int(time.time() * 1000)
    root = element(None, "coverage", generated=now, clover="3.2.0")
    project = element(root, "project", timestamp=now, name=report.title)
    packages = list(report.packages())
    element(project, "metrics", **_metrics(report.counts), files=len(report.files), packages=len(packages))
    for package in packages:
        folder = element(project, "package", name=package.title)
        element(folder, "metrics", **_metrics(package.counts), files=len(package.files))
        for file in package.files:
            entry = element(folder, "file", name=posixpath.basename(file.name), path=report.prefix + file.name)
            element(entry, "metrics", **_metrics(file.counts))
            for line, hit in file.hits.items():
                element(entry, "line", num=line, count=int(hit), **_kind(line, file.exits.get(line, {})))
    return document(root)


def _kind(line: int, ends: dict[int, bool]) -> dict[str, object]:
    """Clover knows two ways out of a condition. The true one is into its body, which is the nearest line below."""
    if not ends:
        return {"type": "stmt"}
    body = min(ends, key=lambda end: (end <= line, end))
    rest = all(covered for end, covered in ends.items() if end != body)
    return {"type": "cond", "truecount": int(ends[body]), "falsecount": int(rest)}


def _metrics(counts: Counts) -> dict[str, object]:
    statements, branches = counts.statement_ratio, counts.branch_ratio
    return {
        "statements": statements.total,
        "coveredstatements": statements.covered,
        "conditionals": branches.total,
        "coveredconditionals": branches.covered,
        "methods": 0,
        "coveredmethods": 0,
        "elements": statements.total + branches.total,
        "coveredelements": statements.covered + branches.covered,
        "complexity": 0,
    }
