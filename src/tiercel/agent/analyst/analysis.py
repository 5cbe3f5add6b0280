"""Asks coverage.py, once, everything about a source that any report will need."""

from __future__ import annotations

import json
import os
import re
import tempfile
import tokenize
from html import escape
from typing import Any

from coverage import Coverage, FileReporter

from .. import log
from ..compat import coverage_analysis as compat
from .lexer import highlight, outline, statement_starts
from .root import Root
from .values import Arc, Facts

_REGION_KINDS = [("function", "functions"), ("class", "classes")]


def analyse(root: Root, path: str, plugin: str | None, arcs: dict[str, set[Arc]] | None) -> Facts | None:
    """None if the facts cannot be found without the arcs that ran."""
    if plugin and arcs and (reporter := root.plugin_reporter(plugin, path)):
        return _plugin_facts(reporter, arcs)
    if arcs is None:
        return python_facts(path, root.coverage)
    log.debug("analysing %s through coverage.py's JSON report", path)
    return public_facts(path, root.exclude, root.partial, arcs)


def python_facts(path: str, coverage: Coverage) -> Facts | None:
    """The facts of a Python file, which hold for any run. None if this coverage.py's internals are not known."""
    with compat.shortcuts(outline):
        reporter = compat.python_reporter(path, coverage)
        if reporter is None or (with_exits := compat.with_exits(reporter)) is None:
            return None
        source = reporter.source()
        facts = _facts(reporter, highlight(source))
    starts = {line: min(reporter.translate_lines([line])) for line in range(1, source.count("\n") + 1)}
    continued = {first for line, first in starts.items() if line != first}
    return facts._replace(
        first_lines=[(line, first) for line, first in starts.items() if first in continued],
        jumps=[(arc, min(reporter.translate_arcs([arc]), default=None)) for arc in with_exits],
    )


def _plugin_facts(reporter: FileReporter, arcs: dict[str, set[Arc]]) -> Facts:
    ran = {}
    for label, traced in arcs.items():
        lines = {line for arc in traced for line in arc if line > 0}
        ran[label] = sorted(reporter.translate_lines(lines)), sorted(reporter.translate_arcs(traced))
    return _facts(reporter, escape(reporter.source(), quote=False))._replace(ran=ran)


def _facts(reporter: FileReporter, markup: str) -> Facts:
    forks = {line for line, exits in reporter.exit_counts().items() if exits > 1}
    return Facts(
        markup=markup,
        statements=sorted(reporter.lines()),
        excluded=sorted(reporter.excluded_lines()),
        no_branch=sorted(reporter.no_branch_lines()),
        first_lines=[],
        branches=sorted((*arc, reporter.missing_arc_description(*arc)) for arc in reporter.arcs() if arc[0] in forks),
        jumps=[],
        region_kinds=list(reporter.code_region_kinds()),
        regions=[(region.kind, region.name, region.start, sorted(region.lines)) for region in reporter.code_regions()],
        ran={},
    )


def public_facts(path: str, exclude: tuple[str, ...], partial: tuple[str, ...], arcs: dict[str, set[Arc]]) -> Facts:
    """The facts of a Python file for these arcs alone, from coverage.py's public API.

    The counts are those of `python_facts`. A missed branch gets no reason, and a function's body no docstring.
    """
    unrun = _with_data(path, exclude, set())
    _, statements, excluded, _, _ = unrun.analysis2(path)
    entry = _json_entry(unrun, path)
    ran = {}
    for label, traced in arcs.items():
        covered = _json_entry(_with_data(path, exclude, traced), path)
        ran[label] = covered["executed_lines"], [(start, end) for start, end in covered["executed_branches"]]
    with tokenize.open(path) as file:
        source = file.read().replace("\f", " ")
    first_lines = statement_starts(source)
    return Facts(
        markup=highlight(source),
        statements=statements,
        excluded=excluded,
        no_branch=sorted({first_lines.get(line, line) for line in _matching_lines("|".join(partial), source)}),
        first_lines=list(first_lines.items()),
        branches=sorted((start, end, "") for start, end in entry["missing_branches"]),
        jumps=[],
        region_kinds=_REGION_KINDS,
        regions=[
            _region(kind, name, fields, first_lines)
            for kind, plural in _REGION_KINDS
            for name, fields in entry[plural].items()
            if name
        ],
        ran=ran,
    )


def _with_data(path: str, exclude: tuple[str, ...], arcs: set[Arc]) -> Coverage:
    coverage = Coverage(data_file=None, config_file=False, branch=True)
    coverage.set_option("run:relative_files", False)
    coverage.set_option("report:exclude_lines", list(exclude))
    for option in "report:partial_branches", "report:partial_branches_always":
        coverage.set_option(option, ["(?!)"])  # matches nothing, so that every branch is listed
    coverage.get_data().add_arcs({path: arcs})
    return coverage


def _json_entry(coverage: Coverage, path: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        report = os.path.join(folder, "report.json")
        coverage.json_report([path], outfile=report, omit=[], include=[])
        with open(report, "rb") as file:
            (entry,) = json.load(file)["files"].values()
    return entry


def _region(kind: str, name: str, fields: Any, first_lines: dict[int, int]) -> tuple[str, str, int, list[int]]:
    lines = {*fields["executed_lines"], *fields["missing_lines"], *fields["excluded_lines"]}
    for first in sorted(lines):
        line = first + 1
        while first_lines.get(line) == first:
            lines.add(line)
            line += 1
    return kind, name.partition("@")[0], fields.get("start_line") or min(lines, default=1), sorted(lines)


def _matching_lines(pattern: str, source: str) -> set[int]:
    lines: set[int] = set()
    line, position = 1, 0
    for found in re.finditer(pattern, source, re.MULTILINE):
        line += source.count("\n", position, found.start())
        position = found.start()
        lines.update(range(line, line + found[0].count("\n") + 1))
    return lines
