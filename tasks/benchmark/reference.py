"""Untimed runs under coverage.py, which say what the right numbers are. Each is made only once."""

import functools
import shutil
from pathlib import Path
from urllib.parse import quote

from coverage import CoverageData

from tasks.benchmark import points
from tasks.benchmark.bench import Bench
from tasks.benchmark.commands import run, say
from tasks.benchmark.points import Measured, Point

_SCRIPT = Path(__file__).parent / "inside" / "benchmark_reference.py"


class Reference:
    def __init__(self, bench: Bench, reruns: int) -> None:
        self._bench = bench
        self._folder = bench.references
        self._reruns_left = reruns
        self._reports: dict[Path, Measured] = {}

    @functools.cached_property
    def whole(self) -> Measured:
        """The whole suite's coverage."""
        folder = self._folder / "whole"
        if not folder.exists():
            say(f"{self._bench}: measuring the reference")
            suite = self._bench.suite
            self._measure(folder, *suite.arguments, *self._bench.test_folders, *(["-n", "2"] if suite.long else []))
        return self._report(folder)

    def executed_alone(self, point: Point, test_file: str, attempt: int) -> bool | None:
        """Whether the test file executes the point in a process of its own; None once reruns are used up."""
        folder = self._folder / f"{quote(test_file, safe='')}-{attempt}"
        if not folder.exists():
            if self._reruns_left <= 0:
                return None
            self._reruns_left -= 1
            say(f"{self._bench}: running {test_file} alone, for {point}")
            self._measure(folder, test_file)
        return self._report(folder, point.file)[point.file][point]

    def executors(self, point: Point) -> set[str]:
        """The test files that executed a point of the whole run. "" stands for children and start-up."""
        data = CoverageData(self._folder / "whole" / "data")
        data.read()
        path = str((self._bench.tree("peer") / point.file).resolve())
        on_line = set(data.contexts_by_lineno(path).get(point.line, ()))
        if not point.destination:
            return on_line
        on_branch = set()
        for test_file in on_line:
            data.set_query_context(test_file)
            if (point.line, point.destination) in (data.arcs(path) or ()):
                on_branch.add(test_file)
        # A branch out of a statement of several lines is recorded under other line numbers.
        return on_branch or on_line

    def _measure(self, folder: Path, *arguments: str) -> None:
        unfinished = self._folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        self._script("measure", unfinished, *arguments)
        unfinished.rename(folder)

    def _report(self, folder: Path, file: str = "") -> Measured:
        # One file at a time where that will do: analysing a large suite's sources takes a while.
        report = folder / f"report-{quote(file, safe='')}.json"
        if not report.exists():
            unfinished = folder / "unfinished.json"
            self._script("report", folder, str(unfinished), *([file] if file else []))
            unfinished.rename(report)
        if report not in self._reports:
            self._reports[report] = points.read(report)
        return self._reports[report]

    def _script(self, verb: str, folder: Path, *arguments: str) -> None:
        python, sources = self._bench.peer_tool("python"), ",".join(self._bench.suite.sources)
        run([python, _SCRIPT, verb, folder, sources, *arguments], self._bench.tree("peer"), self._bench.peer_variables)
