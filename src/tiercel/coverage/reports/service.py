"""The calls that the reporter answers."""

from __future__ import annotations

import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any

from coverage import Coverage, CoverageException
from coverage.files import PathAliases
from coverage.results import Numbers

from tiercel.agent.analyst.values import WHOLE, Facts, Settings
from tiercel.coverage.layout import Draft, Entry, Layout, Outline, Summary, Tally, assemble
from tiercel.coverage.reports import database, forks, lcov, text
from tiercel.coverage.reports.covered import CoveredFile, counts_of
from tiercel.coverage.reports.html import HtmlReport
from tiercel.coverage.reports.json import JsonReport
from tiercel.coverage.reports.spool import Span, Spool
from tiercel.coverage.stored import Stored, decode, encode
from tiercel.store import Store

_BYTES_WORTH_A_FORK = 60_000  # of source to draw
_FETCHES_FOR_A_DRAWING = 20


class Reporter:
    def __init__(self, workspace: str, folder: str, store: str = "", reads: str = "") -> None:
        self._folder = folder
        self._spool = Spool(folder)
        self._stored = Stored(Store(Path(store), reads=bool(reads)) if store else None)
        self._relative_files = _wants_relative_files(workspace)
        self._facts: dict[str, Span] = {}
        self._drafts: dict[str, tuple[Outline, Span]] = {}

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
        self._html = HtmlReport(coverage, os.path.join(self._folder, "statics"))

    def learn(self, analysed: list[tuple[str, bytes, bool]]) -> None:
        """Takes packed facts from an analyst, each with its key and whether it may be stored."""
        for key, packed, lasting in analysed:
            encoded = encode(pickle.loads(packed))
            self._facts[key] = self._spool.put(encoded)
            if lasting:
                self._stored.put(Facts, key, encoded)

    def alias(self, aliases: list[tuple[str, str]], paths: list[str]) -> dict[str, str]:
        """Where [paths] leads each path."""
        mapping = PathAliases()
        for pattern, folder in aliases:
            mapping.add(pattern, folder)
        return {path: mapping.map(path) for path in paths}

    def write(self, out: str, files: list[tuple[Any, ...]], key: str, cores: int) -> tuple[list[str], bytes]:
        """Writes the reports, and stores their layout if it has a key.

        Gives the paths whose facts it needs first, or else the encoded summary.
        """
        entries = [Entry(*file) for file in files]
        work = {
            entry.draft: entry.size // (_FETCHES_FOR_A_DRAWING if self._stored.has(Draft, entry.draft) else 1)
            for entry in entries
            if entry.draft not in self._drafts
        }
        due = sorted((entry for entry in entries if entry.draft in work), key=lambda entry: -work[entry.draft])
        results: list[Any] = forks.share(
            [partial(database.build, os.path.join(self._folder, "database"), entries)]
            + [partial(self._provide, entry) for entry in due],
            min(cores, 1 + sum(work.values()) // _BYTES_WORTH_A_FORK),
        )
        self._drafts.update((entry.draft, draft) for entry, draft in zip(due, results[1:], strict=True) if draft)
        if lacking := [entry.path for entry in due if entry.draft not in self._drafts]:
            return lacking, b""

        layout = self._layout({entry.name: self._drafts[entry.draft][0] for entry in entries}, results[0])
        assemble(layout, entries, lambda entry: decode(self._spool.get(self._drafts[entry.draft][1]), Draft), out)
        if key:
            self._stored.put(Layout, key, encode(layout))
        return [], encode(layout.summary)

    def count(self, files: list[tuple[Any, ...]], key: str) -> tuple[list[str], bytes]:
        """Like `write`, for files that get no report."""
        tallies, lacking = {}, []
        for entry in (Entry(*file) for file in files):
            if facts := self._facts_of(entry):
                outcome = CoveredFile(entry, facts, WHOLE, 0)
                tallies[entry.name] = Tally({WHOLE: outcome.counts()}, encode(outcome.line_by_line()))
            else:
                lacking.append(entry.path)
        if lacking:
            return lacking, b""
        self._stored.put(Summary, key, summary := encode(Summary(tallies, "")))
        return [], summary

    def _facts_of(self, entry: Entry) -> Facts | None:
        span = self._facts.get(entry.facts)
        return decode(self._spool.get(span), Facts) if span else self._stored.get(Facts, entry.facts)

    def _layout(self, outlines: dict[str, Outline], data: bytes) -> Layout:
        rows = [text.Row(name, Numbers(*outline.counts), outline.missing) for name, outline in outlines.items()]
        total = sum((row.numbers for row in rows), Numbers(self._settings.precision))
        tallies = {name: outline.tally for name, outline in outlines.items()}
        return Layout(
            summary=Summary(tallies, text.table(rows, total, self._settings)),
            site=self._html.site(outlines),
            json=self._json.frame(total),
            json_separator=self._json.separator,
            database=data,
            relative_files=self._relative_files,
        )

    def _provide(self, entry: Entry) -> tuple[Outline, Span] | None:
        """Spools a file's draft, since the store may lose it at any time. None if its facts are needed."""
        if draft := self._stored.get(Draft, entry.draft):
            return draft.outline, self._spool.put(encode(draft))
        if (facts := self._facts_of(entry)) is None:
            return None
        draft = self._draw(entry, facts)
        self._stored.put(Draft, entry.draft, encoded := encode(draft))
        return draft.outline, self._spool.put(encoded)

    def _draw(self, entry: Entry, facts: Facts) -> Draft:
        outcomes = {label: CoveredFile(entry, facts, label, self._settings.precision) for label in entry.arcs}
        outcome = outcomes[WHOLE]
        tally = Tally({label: each.counts() for label, each in outcomes.items()}, encode(outcome.line_by_line()))
        missing = outcome.analysis.missing_formatted(branches=True) if self._settings.show_missing else ""
        json, regions = self._json.entry(outcome)
        rows = [self._html.rows(entry.name, noun, plural, regions) for noun, plural in facts.region_kinds]
        return Draft(
            outline=Outline(tally, counts_of(outcome.analysis.numbers), missing, [one for one, _ in rows]),
            lcov=lcov.record(self._coverage, outcome),
            json=json,
            lines=self._html.lines(outcome),
            rows={one.noun: markup for one, markup in rows},
        )


def _wants_relative_files(workspace: str) -> bool:
    """How `coverage report`, run in the workspace, looks files up. Under any other name it finds no data."""
    os.chdir(workspace)
    try:
        return bool(Coverage(data_file=None).get_option("run:relative_files"))
    except CoverageException:
        return False  # then that command cannot run there at all
