"""The calls that the reporter answers."""

from __future__ import annotations

import os
import pickle
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from coverage import Coverage, CoverageException
from coverage.files import PathAliases
from coverage.results import Numbers

from tiercel.coverage.reports import database, forks, lcov, text
from tiercel.coverage.reports.html import HtmlReport, Page
from tiercel.coverage.reports.json import JsonReport
from tiercel.coverage.reports.outcome import Outcome
from tiercel.coverage.reports.spool import Span, Spool, write
from tiercel.probe.analyst.values import Arc, Facts, Settings
from tiercel.probe.analyst.wire import UNUSABLE, Refusal

_FACT_BYTES_WORTH_A_FORK = 300_000

Counts = tuple[tuple[int, int], tuple[int, int]]


class Draft(NamedTuple):
    """One file's part of every report."""

    row: text.Row
    lcov: Span
    json: Span
    page: Page


class Reporter:
    def __init__(self, workspace: str, folder: str) -> None:
        self._workspace = workspace
        self._folder = folder
        self._spool = Spool(folder)
        self._relative_files = _wants_relative_files(workspace)
        self._facts: dict[str, tuple[str, Span]] = {}
        self._arcs: defaultdict[str, set[Arc]] = defaultdict(set)
        self._plugins: dict[str, str | None] = {}
        self._configured = False

    def configure(self, values: tuple[Any, ...]) -> None:
        self._settings = settings = Settings(*values)
        self._coverage = coverage = Coverage(data_file=None, config_file=False)
        options: dict[str, Any] = {
            "report:precision": settings.precision,
            "report:skip_covered": settings.skip_covered,
            "report:skip_empty": settings.skip_empty,
            "html:title": settings.html_title,
            "html:extra_css": settings.html_extra_css,
            "html:skip_covered": settings.html_skip_covered,
            "html:skip_empty": settings.html_skip_empty,
            "json:pretty_print": settings.json_pretty_print,
            "lcov:line_checksums": settings.lcov_line_checksums,
        }
        for option, value in options.items():
            coverage.set_option(option, value)
        coverage.get_data().add_arcs({})  # which gives the pages their columns for branches
        self._json = JsonReport(coverage)
        self._html = HtmlReport(coverage, self._spool, os.path.join(self._folder, "statics"))
        self._configured = True

    def learn(self, analysed: list[tuple[str, str, bytes]]) -> None:
        """Takes sources as their path, their name in the reports and their packed facts."""
        for path, name, facts in analysed:
            self._facts[path] = name, self._spool.put(facts)

    def record(self, packed: bytes) -> None:
        arcs, plugins = pickle.loads(packed)
        for path, seen in arcs.items():
            self._arcs[path] |= seen
        self._plugins.update(plugins)

    def loaded(self, aliases: list[tuple[str, str]]) -> dict[str, str | None]:
        """Applies [paths] to the data, and gives the files that ran, each with its plugin."""
        mapping = PathAliases()
        for pattern, folder in aliases:
            try:
                mapping.add(pattern, folder)
            except CoverageException as error:
                raise Refusal(f"coverage.py's [paths] setting {pattern} cannot be used: {error}", UNUSABLE) from None
        for path in [path for path in self._arcs if aliases and self._may_be_a_copy(path)]:
            if (target := mapping.map(path)) != path:
                self._arcs[target] |= self._arcs.pop(path)
                if path in self._plugins:
                    self._plugins[target] = self._plugins.pop(path)
        return {path: self._plugins.get(path) for path, arcs in self._arcs.items() if arcs}

    def assign(self, path: str, plugin: str | None) -> set[Arc]:
        """Notes which plugin reports on a file, whether or not it ran, and gives the file's arcs."""
        self._plugins[path] = plugin
        return self._arcs[path]

    def write(self, out: str, files: list[tuple[str, str]], cores: int) -> tuple[dict[str, Counts], str]:
        """Writes the reports on `files`, given by name and path. Returns their counts and the text table."""
        if not self._configured:
            self.configure(Settings())
        stored = [
            (name if self._relative_files else path, self._arcs[path], self._plugins.get(path)) for name, path in files
        ]
        sizes = {path: self._facts[path][1][2] for _, path in files}
        paths = sorted(sizes, key=sizes.__getitem__, reverse=True)
        results: list[Any] = forks.share(
            [partial(database.write, os.path.join(out, ".coverage"), stored)]
            + [partial(self._draft, path) for path in paths],
            min(cores, 1 + sum(sizes.values()) // _FACT_BYTES_WORTH_A_FORK),
        )
        by_path: dict[str, Draft] = dict(zip(paths, results[1:], strict=True))
        drafts = [by_path[path] for _, path in files]

        rows = [draft.row for draft in drafts]
        total = sum((row.numbers for row in rows), Numbers(self._settings.precision))
        write(os.path.join(out, "lcov.info"), (self._spool.get(draft.lcov) for draft in drafts))
        entries = (self._spool.get(draft.json) for draft in drafts)
        write(os.path.join(out, "coverage-final.json"), self._json.document(entries, total))
        self._html.write(os.path.join(out, "html"), (draft.page for draft in drafts))
        counts = {row.name: (row.numbers.ratio_statements, row.numbers.ratio_branches) for row in rows}
        return counts, text.table(rows, total, self._settings)

    def _may_be_a_copy(self, path: str) -> bool:
        """One root's `*/src` must not claim what ran in another domain's file of the same name."""
        return not path.startswith(self._workspace + os.sep) or "site-packages" in path.split(os.sep)

    def _draft(self, path: str) -> Draft:
        name, span = self._facts[path]
        facts = Facts(*pickle.loads(self._spool.get(span)))
        outcome = Outcome(name, facts, self._arcs[path], self._settings.precision)
        missing = outcome.analysis.missing_formatted(branches=True) if self._settings.show_missing else ""
        entry, regions = self._json.entry(outcome)
        return Draft(
            row=text.Row(name, outcome.analysis.numbers, missing),
            lcov=self._spool.put(lcov.record(self._coverage, outcome)),
            json=self._spool.put(entry),
            page=self._html.page(outcome, regions),
        )


def _wants_relative_files(workspace: str) -> bool:
    """How `coverage report`, run in the workspace, looks files up. Under any other name it finds no data."""
    os.chdir(workspace)
    try:
        return bool(Coverage(data_file=None).get_option("run:relative_files"))
    except CoverageException:
        return False  # then that command cannot run there at all
