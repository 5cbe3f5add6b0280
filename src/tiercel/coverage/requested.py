"""The reports that `--coverage-report` asks for: where each goes, and which module lays it out."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Container
from functools import cache
from importlib import import_module
from itertools import permutations
from pathlib import Path
from typing import NamedTuple, Protocol

from tiercel import files
from tiercel.config import outputs
from tiercel.config.options import Options
from tiercel.config.outputs import REQUESTED_MARKER
from tiercel.coverage import report_folder
from tiercel.coverage.formats import FORMATS
from tiercel.coverage.measured import Lines, Measured
from tiercel.coverage.report import FileReport, Report, source_text
from tiercel.errors import TiercelError, did_you_mean
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Plan
from tiercel.locks import Lock
from tiercel.tree import relative, repository

_WRITTEN_ALREADY = {"lcov": "lcov.info", "json": "coverage-final.json"}


class Change(Protocol):
    """The lines that changed since a git ref, as `gates.patch` finds them."""

    ref: str

    def within(self, lines_of: Callable[[str], Lines], files: Container[str]) -> dict[str, set[int]]: ...


class _Request(NamedTuple):
    format: str
    path: Path | None

    @property
    def folder(self) -> Path | None:
        return self.path if self.format == "html" and self.path and self.path.suffix not in (".html", ".htm") else None


class Reports:
    def __init__(self, plan: Plan, options: Options) -> None:
        """Refuses what could not be written, or would replace something that is no report."""
        self._plan = plan
        self._narrowed = options.coverage_diff is not None
        if not options.measures:
            option = "--coverage-report" if options.coverage_report else "--coverage-diff"
            raise TiercelError(f"{option} needs coverage, which this run does not measure. Leave one of them out.")
        self._requests = list(dict.fromkeys(map(self._request, options.coverage_report or ("text",))))
        paths = [request.path for request in self._requests if request.path]
        if twice := next((outer for outer, inner in permutations(paths, 2) if inner.is_relative_to(outer)), None):
            raise TiercelError(
                f"--coverage-report puts two formats at {os.path.relpath(twice)}. Give each its own path."
            )

    def remove_stale(self) -> None:
        """Removes the files of an earlier run, so that a run that dies leaves nothing old to be uploaded."""
        for request in self._requests:
            if request.path and not request.folder:
                request.path.unlink(missing_ok=True)

    def write(self, measured: Measured, staged: Path, change: Change | None) -> list[str]:
        """Writes the reports that have a path, and returns the others. `staged` holds the merge's own."""
        report = cache(lambda: self._report(measured, change))

        def render(format: str) -> bytes:
            if format in _WRITTEN_ALREADY and not change:
                return (staged / _WRITTEN_ALREADY[format]).read_bytes()
            text: str = import_module(f"tiercel.coverage.formats.{format}").render(report())
            return text.encode()

        printed = []
        for request in self._requests:
            if request.path is None:
                printed.append(render(request.format).decode())
                continue
            request.path.parent.mkdir(parents=True, exist_ok=True)
            if request.folder:
                self._write_folder(request.folder, staged / "html", render("html") if change else None)
            else:
                files.write(request.path, render(request.format))
        return printed

    def _report(self, measured: Measured, change: Change | None) -> Report:
        lines, root = cache(measured.lines), self._plan.workspace.root
        if change:
            title = f"Coverage of the lines changed since {change.ref}"
            changed = change.within(lines, measured.files)
            shown = [FileReport(name, lines(name), changed[name]) for name in measured.files if changed.get(name)]
        else:
            title = f"Coverage of {self._plan.label}"
            shown = [FileReport(name, lines(name)) for name in measured.files]
        top = repository(root)
        prefix = "" if top == root else f"{relative(root, top)}/"
        return Report(title, shown, lambda name: source_text(root / name), str(top), prefix)

    def _write_folder(self, folder: Path, pages: Path, page: bytes | None) -> None:
        workspace = self._plan.workspace
        with tempfile.TemporaryDirectory(prefix=".tiercel-", dir=folder.parent) as scratch:
            new = Path(scratch, "new")
            if page is None:
                shutil.copytree(pages, new)
            else:
                new.mkdir()
                (new / "index.html").write_bytes(page)
            (new / REQUESTED_MARKER).write_text('{"format": 1, "generator": "tiercel"}\n')
            with Lock(report_folder.outputs_lock(workspace)):
                report_folder.check_replaceable(workspace, folder, REQUESTED_MARKER)
                files.swap_in(new, folder)

    def _request(self, asked: str) -> _Request:
        format, colon, text = asked.partition(":")
        if format not in FORMATS:
            hint = ' Did you mean "cobertura"?' if format == "xml" else did_you_mean(format, FORMATS)
            raise TiercelError(f'--coverage-report: "{format}" is not a format.{hint} Formats: {", ".join(FORMATS)}.')
        if colon and not text:
            raise TiercelError(f'--coverage-report {asked} has no path after the colon. For stdout, write "{format}".')
        if os.path.dirname(text) in ("/dev", "/dev/fd"):
            raise TiercelError(f'--coverage-report {asked} names a device. For stdout, write "{format}".')
        path = Path(os.path.realpath(self._plan.cwd / os.path.expanduser(text))) if colon else None
        request = _Request(format, path)
        if path and (cause := self._objection(request, path)):
            raise TiercelError(f"--coverage-report {asked} cannot be written: {cause}. Choose another path.")
        if request.folder:
            report_folder.check_replaceable(self._plan.workspace, request.folder, REQUESTED_MARKER)
        return request

    def _objection(self, request: _Request, path: Path) -> str | None:
        workspace, key = self._plan.workspace, self._plan.key
        home = workspace.coverage_dir.resolve()
        if (
            any(path.is_relative_to(own) for own in (workspace.state, home / key, home / (key + PARTIAL)))
            or path == home
        ):
            return "Tiercel keeps its own files there"
        same = None if self._narrowed else _WRITTEN_ALREADY.get(request.format)
        if path.parent == home and path.name in outputs.SHARED and path.name != same:
            return "every run writes another report there"
        baseline = workspace.config.gates.baseline
        if path.suffix in (".py", ".toml") or (baseline and path == (workspace.root / baseline).resolve()):
            return "a report would take the place of code, settings or the baseline"
        if not request.folder and path.exists() and not path.is_file():
            return "that is not a file"
        above = next(parent for parent in path.parents if parent.exists())
        return None if above.is_dir() and os.access(above, os.W_OK) else f"{above} is not a folder that can be written"
