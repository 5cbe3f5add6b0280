"""coverage.py's JSON of the changed lines, without functions and classes. The whole one is coverage.py's own."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version

from tiercel.coverage.formats.sheet import FileSheet, Sheet
from tiercel.coverage.gates.reading import total
from tiercel.ratio import Ratio

_FORMAT = 3


def render(sheet: Sheet) -> str:
    meta = {
        "format": _FORMAT,
        "version": version("coverage"),
        "timestamp": datetime.now().isoformat(),
        "branch_coverage": True,
        "show_contexts": False,
    }
    files = {file.name: _entry(file) for file in sheet.files}
    return json.dumps({"meta": meta, "files": files, "totals": _summary(sheet.files)}) + "\n"


def _entry(file: FileSheet) -> dict[str, object]:
    arcs = {(start, end): covered for start, ends in file.exits.items() for end, covered in ends.items()}
    return {
        "executed_lines": [line for line, hit in file.hits.items() if hit],
        "summary": _summary([file]),
        "missing_lines": [line for line, hit in file.hits.items() if not hit],
        "excluded_lines": file.excluded,
        "executed_branches": [arc for arc, covered in arcs.items() if covered],
        "missing_branches": [arc for arc, covered in arcs.items() if not covered],
    }


def _summary(files: Sequence[FileSheet]) -> dict[str, object]:
    statements, branches = total(file.statements for file in files), total(file.branches for file in files)
    partial = (
        not covered and one.hits[line] for one in files for line in one.exits for covered in one.exits[line].values()
    )
    return {
        "covered_lines": statements.covered,
        "num_statements": statements.total,
        **_percent("percent_covered", statements + branches),
        "missing_lines": statements.total - statements.covered,
        "excluded_lines": sum(len(file.excluded) for file in files),
        **_percent("percent_statements_covered", statements),
        "num_branches": branches.total,
        "num_partial_branches": sum(partial),
        "covered_branches": branches.covered,
        "missing_branches": branches.total - branches.covered,
        **_percent("percent_branches_covered", branches),
    }


def _percent(key: str, ratio: Ratio) -> dict[str, object]:
    shown = ratio if ratio.total else Ratio(1, 1)
    return {key: shown.covered * 100 / shown.total, f"{key}_display": shown.percent(0).removesuffix("%")}
