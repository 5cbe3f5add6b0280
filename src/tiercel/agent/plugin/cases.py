"""Turns pytest's reports into one event for each case."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

import pytest

from ..policy import objection
from ..record import Record, clip

_LONGEST_MESSAGE = 1_000
_MOST_PROPERTIES = 100


class Cases:
    """Ids are pytest's, with the file relative to the workspace."""

    def __init__(self, record: Record, settings: dict[str, Any], worker: str) -> None:
        workspace = settings["workspace"]
        self._record = record
        self._policy = (settings["skips"], settings["xfail"])
        self._worker = worker
        self.relative = cache(lambda path: os.path.relpath(path, workspace).replace(os.sep, "/"))
        self._ids: dict[str, str] = {}
        self._condemned: dict[pytest.Item, str] = {}
        self._verdicts: dict[str, str] = {}
        self._open: dict[str, list[pytest.TestReport]] = {}
        self._retried: set[str] = set()
        self._first_failures: dict[str, dict[str, Any]] = {}
        self._attempt_is_void = False
        self._collectors: dict[str, str] = {}
        self.first_setup = 0.0
        self.has_failure = False

    def id_of(self, item: pytest.Item) -> str:
        _, colons, rest = item.nodeid.partition("::")
        return f"{self.relative(str(item.path))}{colons}{rest}"

    def name(self, items: list[pytest.Item]) -> list[str]:
        ids = [self.id_of(item) for item in items]
        self._ids = {item.nodeid: id for item, id in zip(items, ids, strict=True)}
        self._verdicts = {item.nodeid: why for item, why in self._condemned.items()}
        return ids

    def known_id(self, nodeid: str) -> str:
        return self._ids.get(nodeid, nodeid)

    def set_aside(self, failure: pytest.TestReport) -> None:
        """The test will be run again, so nothing more of this attempt counts."""
        if failure.nodeid not in self._first_failures:
            self._first_failures[failure.nodeid] = _failure([failure], self.known_id(failure.nodeid).partition("::")[0])
        self._open.pop(failure.nodeid, None)
        self._attempt_is_void = True

    def try_again(self) -> None:
        self._attempt_is_void = False

    def condemn(self, item: pytest.Item, why: str) -> None:
        """Makes a case fail whatever its outcome."""
        self._condemned[item] = why

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._collectors[collector.nodeid] = str(collector.path)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            file = self.relative(self._collectors.get(report.nodeid, report.fspath))
            _, colons, rest = report.nodeid.partition("::")
            fields = _failure([report], file) if report.failed else {"message": _skip_reason(report)}
            outcome = "error" if report.failed else "skipped"
            self._add("uncollected", f"{file}{colons}{rest}", outcome, fields, 0)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record.add("start", id=self.known_id(nodeid), worker=self._worker)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._attempt_is_void:
            return
        if report.when == "call" and not report.failed and hasattr(report, "context"):
            return  # a subtest, which counts only by failing its case
        if report.outcome == "rerun":  # type: ignore[comparison-overlap]
            self._retried.add(report.nodeid)
            self._open.pop(report.nodeid, None)
            return
        reports = self._open.setdefault(report.nodeid, [])
        reports.append(report)
        if report.when == "setup":
            self.first_setup = self.first_setup or report.duration
        elif report.when == "teardown":
            del self._open[report.nodeid]
            self._conclude(report.nodeid, reports)

    def conclude_broken(self) -> None:
        """A plugin may fail a case and report no teardown, as pytest-forked does after a crash."""
        for nodeid, reports in self._open.items():
            if any(report.failed for report in reports):
                self._conclude(nodeid, reports)

    def _conclude(self, nodeid: str, reports: list[pytest.TestReport]) -> None:
        id = self.known_id(nodeid)
        fields: dict[str, Any] = {}
        first_failure = self._first_failures.pop(nodeid, None)
        if failed := [report for report in reports if report.failed]:
            outcome = "failed" if any(report.when == "call" for report in failed) else "error"
            fields = _failure(failed, id.partition("::")[0], reports[-1])
        elif nodeid in self._verdicts:
            outcome, fields = "failed", {"message": self._verdicts[nodeid], "line": _line(reports[0])}
        elif decisive := next((report for report in reports if report.skipped or report.when == "call"), None):
            outcome = decisive.outcome
            if hasattr(decisive, "wasxfail"):
                outcome = "xfailed" if decisive.skipped else "xpassed"
                fields = {"message": clip(str(decisive.wasxfail), _LONGEST_MESSAGE)}
            elif decisive.skipped:
                fields = {"message": _skip_reason(decisive)}
            if first_failure and decisive.skipped:
                outcome, fields = "failed", first_failure  # only a pass makes up for a failure
            elif outcome == "passed" and (first_failure or nodeid in self._retried):
                fields = {**(first_failure or {}), "flaky": True}
        else:
            return  # set up and torn down, but not run
        seconds = sum(report.duration for report in reports if not hasattr(report, "context"))
        fields["seconds"] = round(seconds, 6)
        if recorded := reports[-1].user_properties:
            fields["properties"] = as_properties(recorded)
        self._add("case", id, outcome, fields, _line(reports[0]))

    def _add(self, event: str, id: str, outcome: str, fields: dict[str, Any], line: int) -> None:
        if outcome != "passed" and (why := objection(outcome, fields.get("message", ""), *self._policy)):
            outcome, fields = "failed", fields | {"message": why, "line": line}
        self.has_failure |= outcome in ("failed", "error")
        self._record.add(event, id=id, outcome=outcome, **fields)


def as_properties(recorded: list[tuple[str, Any]]) -> list[list[str]]:
    return [[clip(str(part), _LONGEST_MESSAGE) for part in pair] for pair in recorded[:_MOST_PROPERTIES]]


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return clip(reason.removeprefix("Skipped: "), _LONGEST_MESSAGE)


def _line(report: Any) -> int:
    location = getattr(report, "location", None)
    return location[1] + 1 if isinstance(report, pytest.TestReport) and location and location[1] is not None else 0


def _failure(failed: list[Any], file: str, last: Any = None) -> dict[str, Any]:
    """`last` is the case's final report, which holds all that was captured."""
    first = failed[0]
    texts = [f"{report.head_line}\n" * hasattr(report, "context") + report.longreprtext for report in failed[:20]]
    errors = [line[1:].strip() for line in texts[0][-100_000:].splitlines() if line.startswith("E  ")]
    crash = getattr(first.longrepr, "reprcrash", None)
    message = crash.message if crash else errors[-1] if errors else texts[0].strip()
    entries = getattr(getattr(first.longrepr, "reprtraceback", None), "reprentries", ())
    places = [place for entry in entries if (place := getattr(entry, "reprfileloc", None))]
    lines = [place.lineno for place in places if os.path.basename(place.path) == os.path.basename(file)]
    sections = dict.fromkeys(section for report in (*failed[:20], last or first) for section in report.sections)
    return {
        "message": clip(message, _LONGEST_MESSAGE),
        "line": lines[-1] if lines else _line(first),
        "detail": clip("\n\n".join(map(clip, texts))),
        "output": clip("".join(f"--- {title} ---\n{clip(text).rstrip()}\n" for title, text in sections)),
    }


def describe(failure: Any, relative: Callable[[str], str]) -> dict[str, Any]:
    """For a conftest.py that could not be imported, before there is a session to report it."""
    error = failure.__cause__ or failure
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "_pytest" not in frame.filename and "<frozen" not in frame.filename]
    summary = traceback.format_exception_only(error)
    return {
        "file": relative(str(failure.path)),
        "message": clip(summary[-1].strip(), _LONGEST_MESSAGE),
        "detail": clip("".join([*traceback.format_list(own), *summary])),
    }
