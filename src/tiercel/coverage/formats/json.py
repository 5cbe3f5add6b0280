"""The JSON report, in format 3 of `coverage json`. It is written one file at a time, and is never all in memory."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from tiercel.coverage.formats.data import coverage_version
from tiercel.coverage.report import Counts, FileReport, RegionReport, Report, Section
from tiercel.ratio import Ratio

FILE = "coverage-final.json"

Display = Callable[[Ratio, int], str]
"""Words a percentage to some number of decimal places."""


def render(report: Report) -> str:
    document = Document(display=_rounded_down)
    entries = document.separator.join(map(document.entry, report.files))
    return f"{document.opening()}{entries}{document.closing(report.counts)}\n"


def _rounded_down(ratio: Ratio, places: int) -> str:
    return ratio.percent(places).removesuffix("%")


def _rounded(ratio: Ratio, places: int) -> str:
    """coverage.py's rule: to the nearest, except that only none shows as 0 and only all as 100."""
    percent, step = 100 * ratio.covered / ratio.total, 1 / 10**places
    if 0 < ratio.covered < ratio.total:
        percent = min(max(percent, step), 100 - step)
    return f"{percent:.{places}f}"


class Document:
    """The report is `opening`, each file's `entry` with `separator` between them, and `closing`."""

    def __init__(self, precision: int = 0, *, pretty: bool = False, display: Display = _rounded) -> None:
        self._precision = precision
        self._display = display
        self._pretty = pretty
        self._encode = json.JSONEncoder(indent=4 if pretty else None, check_circular=False).encode
        self._summary = lru_cache(4096)(self._summarise)  # most functions are small, so the same counts recur
        self.separator = "," if pretty else ", "

    def opening(self) -> str:
        meta = {
            "format": 3,
            "version": coverage_version(),
            "timestamp": datetime.now().isoformat(),
            "branch_coverage": True,
            "show_contexts": False,
        }
        return f'{{{self._member("meta", meta, 1)}{self.separator}{self._newline(1)}"files": {{'

    def entry(self, file: FileReport) -> str:
        fields = self._fields(file.section, file.counts)
        for kind, plural in file.region_kinds.items():
            fields[plural] = self._regions(file.regions[kind])
        return self._member(file.name, fields, 2)

    def closing(self, total: Counts) -> str:
        totals = self._member("totals", self._summary(total), 1)
        return f"{self._newline(1)}}}{self.separator}{totals}{self._newline(0)}}}"

    def _regions(self, regions: list[RegionReport]) -> dict[str, object]:
        """Where regions share a name, the first with statements keeps it, and the others add their line."""
        with_statements = {region.name for region, _, counts in regions if counts.statements}
        found: dict[str, object] = {}
        for region, section, counts in regions:
            is_taken = region.name in found or (region.name in with_statements and not counts.statements)
            name = f"{region.name}@{region.start}" if is_taken else region.name
            found[name] = self._fields(section, counts, start_line=region.start)
        return found

    def _fields(self, section: Section, counts: Counts, **more: int) -> dict[str, object]:
        return {
            "executed_lines": section.executed,
            "summary": self._summary(counts),
            "missing_lines": section.missing,
            "excluded_lines": section.excluded,
            **more,
            "executed_branches": section.taken,
            "missing_branches": section.missed,
        }

    def _summarise(self, counts: Counts) -> dict[str, object]:
        return {
            "covered_lines": counts.statement_ratio.covered,
            "num_statements": counts.statements,
            **self._percent("percent_covered", counts.ratio),
            "missing_lines": counts.missing,
            "excluded_lines": counts.excluded,
            **self._percent("percent_statements_covered", counts.statement_ratio),
            "num_branches": counts.branches,
            "num_partial_branches": counts.partial_branches,
            "covered_branches": counts.branch_ratio.covered,
            "missing_branches": counts.missing_branches,
            **self._percent("percent_branches_covered", counts.branch_ratio),
        }

    def _percent(self, key: str, ratio: Ratio) -> dict[str, object]:
        shown = ratio if ratio.total else Ratio(1, 1)
        return {key: 100 * shown.covered / shown.total, f"{key}_display": self._display(shown, self._precision)}

    def _member(self, key: str, value: object, depth: int) -> str:
        text = f"\n{self._encode(key)}: {self._encode(value)}"
        return text.replace("\n", self._newline(depth))

    def _newline(self, depth: int) -> str:
        return "\n" + "    " * depth if self._pretty else ""
