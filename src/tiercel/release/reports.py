"""Finds a report that a client lists, and says how far it can be trusted."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from tiercel import files
from tiercel.config.model import Workspace
from tiercel.config.schema import Report
from tiercel.coverage.report_folder import read_metadata
from tiercel.graph.plan import plan
from tiercel.release import manifest
from tiercel.snapshot import sources_digest
from tiercel.tree import above, relative, walk

_IN_OTHER_TREES = ("coverage/html", "coverage/lcov-report", "coverage")
_FAILED, _STALE = "it is from a failed run", "it is from other sources than this tree's"
_LOWER_BOUND = "a process left no data, so more may have run than it shows"


class Found(Struct, frozen=True):
    """A report as it was found. It has no folder if it is missing, or may not be shown."""

    report: Report
    folder: Path | None
    command: str | None
    """What makes it; None if that is not Tiercel's to know."""
    caveats: tuple[str, ...] = ()
    """Why it is missing, or why it may not speak for this tree."""
    record: dict[str, Any] | None = None
    """Its report.json, if Tiercel made it."""

    def warnings(self, there: str, missing: str) -> list[str]:
        maker = f"`{self.command}`" if self.command else f"the test runner of {self.report.path}"
        state, remedy = (f"{there}, but", "makes it anew") if self.folder else (f"{missing}:", "makes it")
        return [f'the report "{self.report.id}" is {state} {caveat}; {maker} {remedy}' for caveat in self.caveats]

    @property
    def stale(self) -> bool:
        return _STALE in self.caveats

    @property
    def failed(self) -> bool:
        return _FAILED in self.caveats


class Reports:
    def __init__(self, workspace: Workspace, known: dict[str, str]) -> None:
        """`known` has the digests of files that were read already."""
        self._workspace = workspace
        self._known = known
        self._outputs = set(map(str, workspace.outputs))
        self._below = defaultdict(list)
        """The known Python files, under each path that leads to them."""
        for name in (name for name in known if name.endswith(".py")):
            for top in (name, *above(name)):
                self._below[top or "."].append(name)

    def find(self, report: Report) -> Found:
        """Looks for a report where a run leaves it."""
        workspace, command = self._workspace, self._command(report)
        if report.suite is None:
            places = (Path(os.path.normpath(workspace.root / (report.path or "") / below)) for below in _IN_OTHER_TREES)
            folder = next((place for place in places if self._holds_report(place)), None)
            missing = f"{report.path} has no coverage/ with an index.html"
            return Found(report, folder, command, () if folder else (missing,))
        folder = workspace.coverage_dir / plan(workspace, [report.suite]).key
        if (record := read_metadata(folder)) is None:
            return Found(report, None, command, (f"{relative(folder, workspace.root)}/ holds no report",))
        return self._judged(report, folder, record, record.get("sources_digest"))

    def bundled(self, report: Report) -> Found | None:
        """The copy in this tree, if it is an artifact."""
        root = self._workspace.root
        if not self._holds_report(folder := root / report.home):
            return None
        if report.suite is None or (record := read_metadata(folder)) is None:
            return Found(report, folder, self._command(report))
        # The report may have measured more than the artifact holds.
        held = manifest.read(root)
        entry = next((entry for entry in held.reports if entry.id == report.id), None) if held else None
        return self._judged(report, folder, record, (entry and entry.sources_digest) or record.get("sources_digest"))

    def digest(self, suite: str, among: Callable[[str], bool] = lambda _: True) -> str:
        """The digest of the sources that a suite measures, as a run would record it."""
        workspace, domains = self._workspace, plan(self._workspace, [suite]).domains
        state = {
            name.encode(errors="backslashreplace").decode(): digest[:32]
            for name in self._sources(domains)
            if among(name) and (digest := self._known.get(name) or files.digest(workspace.root / name))
        }
        return sources_digest(workspace, state, domains)

    def _sources(self, domains: tuple[str, ...]) -> Iterator[str]:
        root = self._workspace.root
        for top in (top for domain in self._workspace.measured(domains) for top in domain.sources):
            yield from [relative(top, root)] if top.is_file() else self._below[relative(top, root)]
            for here, _, names in walk(top, self._outputs):
                yield from (relative(os.path.join(here, name), root) for name in names if name.endswith(".py"))

    def _judged(self, report: Report, folder: Path, record: dict[str, Any], sources: object) -> Found:
        doubts = {
            _FAILED: record.get("verdict") != "passed",
            _STALE: sources != self.digest(report.suite or ""),
            _LOWER_BOUND: record.get("lower_bound") and record.get("verdict") == "passed",
        }
        return Found(report, folder, self._command(report), tuple(text for text in doubts if doubts[text]), record)

    def _holds_report(self, folder: Path) -> bool:
        index = folder / "index.html"
        return index.is_file() and not index.is_symlink() and index.resolve().is_relative_to(self._workspace.root)

    def _command(self, report: Report) -> str | None:
        there = os.path.normpath(report.path or "")
        projects = self._workspace.projects.values()
        commands = ((project.id, project.check or project.delegate or project.absent) for project in projects)
        runs = (id for id, command in commands if command and os.path.normpath(command.cwd) == there)
        selector = report.suite or next(runs, None)
        return shlex.join(["tiercel", "test", selector]) if selector else None
