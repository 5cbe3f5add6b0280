"""Puts the reports together from the store where it holds every part, and else has the reporter do it."""

from __future__ import annotations

import hashlib
import os

from tiercel.agent.analyst.values import Settings
from tiercel.agent.analyst.wire import Refusal
from tiercel.agent.cov_config import alone
from tiercel.coverage import keys
from tiercel.coverage.layout import Draft, Entry, Layout, Summary, assemble
from tiercel.coverage.reporter import Reporter
from tiercel.coverage.sources import Source
from tiercel.coverage.stored import Stored, decode
from tiercel.errors import EvidenceError


class Writer:
    """Made before the first test, when the reporter may read the workspace's settings."""

    def __init__(self, workspace: str, reporter: Reporter, stored: Stored, cores: int) -> None:
        self._workspace = workspace
        self._reporter = reporter
        self._stored = stored
        self._cores = cores
        self._at_start = self._own_settings()

    def entry(
        self, path: str, source: Source, plugin: str | None, arcs: dict[str, bytes], facts: str, settings: Settings
    ) -> Entry:
        shape = settings._replace(fail_under=0, branch=False, aliases=(), html_title="", html_extra_css=None)
        digests = {label: hashlib.sha256(packed).hexdigest() for label, packed in arcs.items()}
        draft = keys.of(source.name, facts, digests, tuple(shape))
        return Entry(source.name, path, source.size, plugin, arcs, facts, draft)

    def write(self, out: str, entries: list[Entry], settings: Settings, *, private: bool) -> Summary | list[str]:
        """Without writing anything, gives the paths whose facts the store has lost, if there are any.

        The layout holds the title, so with `private` settings it is not stored.
        """
        key = "" if private else self._key(entries, settings)
        if key and (layout := self._stored.get(Layout, key)):
            try:
                if assemble(layout, entries, lambda entry: self._stored.get(Draft, entry.draft), out):
                    return layout.summary
            except Refusal as refusal:
                raise EvidenceError(str(refusal)) from None
        self._reporter.configure(settings)
        lacking, summary = self._reporter.call("write", out, list(map(tuple, entries)), key, self._cores)
        return lacking or decode(summary, Summary)

    def count(self, entries: list[Entry]) -> Summary | list[str]:
        """Like `write`, for files that get no report."""
        key = keys.of([one.draft for one in entries])
        if summary := self._stored.get(Summary, key):
            return summary
        lacking, encoded = self._reporter.call("count", list(map(tuple, entries)), key)
        return lacking or decode(encoded, Summary)

    def _key(self, entries: list[Entry], settings: Settings) -> str:
        if self._own_settings() != self._at_start:
            return ""  # the reporter may have read either
        css = settings.html_extra_css
        style = css and (os.path.basename(css), self._reporter.style(css))
        shape = settings._replace(fail_under=0, branch=False, aliases=(), html_extra_css=None)
        return keys.of([(one.draft, one.plugin) for one in entries], tuple(shape), style, self._at_start)

    def _own_settings(self) -> str:
        """They decide how the data file names the sources."""
        return keys.settings(alone(self._workspace), self._workspace, os.environ)
