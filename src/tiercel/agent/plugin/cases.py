"""Turns what pytest reports into the record's terms: an event for each case, the warnings, and the properties."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from warnings import WarningMessage

import pytest

from ..policy import objection
from ..record import Record, clip

if TYPE_CHECKING:
    from ..protocol import CaseDetails, Outcome, Properties, PytestSettings, WarningGroup

LONGEST_MESSAGE = 1_000
MOST_GROUPS = 50
_LONGEST_WARNING = 500
_MOST_PROPERTIES = 100
_MOST_FAILURES = 20
"""Of one case, whose subtests can each fail."""
_suite_properties: dict[tuple[str, str], None] = {}


class Cases:
    """Records the start and the outcome of each case. Its id is pytest's, with the file relative to the workspace."""

    def __init__(self, record: Record, settings: PytestSettings, worker: str) -> None:
        workspace = settings["workspace"]
        self._record = record
        self._policy = (settings["skips"], settings["xfail"])
        self._worker = worker
        self.relative = cache(lambda path: os.path.relpath(path, workspace).replace(os.sep, "/"))
        self._ids: dict[str, str] = {}
        self._reasons_by_item: dict[pytest.Item, str] = {}
        self._reasons_to_fail: dict[str, str] = {}
        self._reports: dict[str, list[pytest.TestReport]] = {}
        self._retried: dict[str, CaseDetails] = {}
        """The first failure of each test that a plugin has run again."""
        self._unreported: dict[str, pytest.TestReport] = {}
        self._first_failures: dict[str, CaseDetails] = {}
        self._attempt_is_discarded = False
        self._collectors: dict[str, str] = {}
        self.masked_ids: dict[str, str] = {}
        """What to record in place of node ids that hold a secret and could not be changed."""
        self.first_setup = 0.0
        self.has_failure = False

    def id_of(self, item: pytest.Item) -> str:
        return self._id(str(item.path), item.nodeid)

    def _id(self, path: str, nodeid: str) -> str:
        _, colons, rest = self.masked_ids.get(nodeid, nodeid).partition("::")
        return f"{self.relative(path)}{colons}{rest}"

    def expect(self, items: list[pytest.Item]) -> list[str]:
        """Takes the tests that will run, and returns their ids."""
        ids = [self.id_of(item) for item in items]
        self._ids |= {item.nodeid: id for item, id in zip(items, ids, strict=True)}
        self._reasons_to_fail = {item.nodeid: why for item, why in self._reasons_by_item.items()}
        return ids

    def known_id(self, nodeid: str) -> str:
        return self._ids.get(nodeid) or self.masked_ids.get(nodeid, nodeid)

    def id_from(self, root: Path, nodeid: str) -> str:
        """Also for pytest-xdist's controller, which collects nothing. `root` is pytest's."""
        path = self._collectors.get(nodeid) or os.path.normpath(root / nodeid.partition("::")[0])
        return self._ids.get(nodeid) or self._id(path, nodeid)

    def discard_attempt(self, failure: pytest.TestReport) -> None:
        """The test will be run again, so nothing more of this attempt counts."""
        if failure.nodeid not in self._first_failures:
            self._first_failures[failure.nodeid] = _failure([failure], self.known_id(failure.nodeid))
        self._reports.pop(failure.nodeid, None)
        self._attempt_is_discarded = True

    def start_attempt(self) -> None:
        self._attempt_is_discarded = False

    def force_failure(self, item: pytest.Item, why: str) -> None:
        """Makes a case fail whatever its outcome."""
        self._reasons_by_item[item] = why

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._collectors[collector.nodeid] = str(collector.path)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            id = self._id(self._collectors.get(report.nodeid, report.fspath), report.nodeid)
            if report.failed:
                self._write("uncollected", id, "error", _failure([report], id), 0)
            else:
                self._write("uncollected", id, "skipped", {"message": _skip_reason(report)}, 0)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record.write({"event": "start", "id": self.known_id(nodeid), "worker": self._worker})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """Some plugins run a test again without a word about the attempt that failed."""
        if (outcome := (yield)).excinfo is None and (report := outcome.get_result()):
            if report.when == "setup" and (failure := self._unreported.pop(report.nodeid, None)):
                self._note_retry(failure)
            if report.failed:
                self._unreported.setdefault(report.nodeid, report)

    def _note_retry(self, failure: pytest.TestReport) -> None:
        if failure.nodeid not in self._retried:
            self._retried[failure.nodeid] = _failure([failure], self.known_id(failure.nodeid))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._attempt_is_discarded:
            return
        if report.when == "call" and not report.failed and is_subtest(report):
            return  # a subtest, which counts only by failing its case
        if not (report.passed or report.failed or report.skipped):  # "rerun", or another plugin's word for that
            self._note_retry(report)
            self._reports.pop(report.nodeid, None)
            return
        reports = self._reports.setdefault(report.nodeid, [])
        reports.append(report)
        if report.when == "setup":
            self.first_setup = self.first_setup or report.duration
        elif report.when == "teardown":
            del self._reports[report.nodeid]
            self._conclude(report.nodeid, reports)

    def conclude_broken(self) -> None:
        """A plugin may fail a case and report no teardown, as pytest-forked does after a crash."""
        for nodeid, reports in self._reports.items():
            if any(report.failed for report in reports):
                self._conclude(nodeid, reports)

    def _conclude(self, nodeid: str, reports: list[pytest.TestReport]) -> None:
        id = self.known_id(nodeid)
        outcome: Outcome
        details: CaseDetails = {}
        first_failure = self._first_failures.pop(nodeid, None)
        if failed := [report for report in reports if report.failed]:
            outcome = "failed" if any(report.when == "call" for report in failed) else "error"
            details = _failure(failed, id, reports[-1])
        elif nodeid in self._reasons_to_fail:
            outcome, details = "failed", {"message": self._reasons_to_fail[nodeid], "line": _line(reports[0])}
        elif decisive := next((report for report in reports if report.skipped or report.when == "call"), None):
            outcome = decisive.outcome
            if hasattr(decisive, "wasxfail"):
                outcome = "xfailed" if decisive.skipped else "xpassed"
                details = {"message": clip(str(decisive.wasxfail), LONGEST_MESSAGE)}
            elif decisive.skipped:
                details = {"message": _skip_reason(decisive)}
            if first_failure and decisive.skipped:
                outcome, details = "failed", first_failure  # only a pass makes up for a failure
            elif outcome == "passed" and (earlier := first_failure or self._retried.get(nodeid)):
                details = earlier
                details["flaky"] = True
        else:
            return  # set up and torn down, but not run
        self._retried.pop(nodeid, None)
        self._unreported.pop(nodeid, None)
        seconds = sum(report.duration for report in reports if not is_subtest(report))
        details["seconds"] = round(seconds, 6)
        if recorded := reports[-1].user_properties:
            details["properties"] = _as_properties(recorded)
        self._write("case", id, outcome, details, _line(reports[0]))

    def _write(
        self, event: Literal["case", "uncollected"], id: str, outcome: Outcome, details: CaseDetails, line: int
    ) -> None:
        if outcome != "passed" and (why := objection(outcome, details.get("message", ""), *self._policy)):
            outcome, details = "failed", details | {"message": why, "line": line}
        self.has_failure |= outcome in ("failed", "error")
        self._record.write({"event": event, "id": id, "outcome": outcome, **details})


class Warnings:
    """Groups the warnings that pytest caught in this process by their text and place."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self.groups: dict[tuple[str, str, str, int], WarningGroup] = {}

    def pytest_warning_recorded(self, warning_message: WarningMessage, nodeid: str) -> None:
        text = clip(str(warning_message.message), _LONGEST_WARNING)
        key = (warning_message.category.__name__, text, warning_message.filename, warning_message.lineno)
        if key not in self.groups and len(self.groups) >= MOST_GROUPS:
            key, nodeid = ("", "other warnings; see the log", "", 0), ""
        if key not in self.groups:
            category, message, file, line = key
            self.groups[key] = {
                "category": category,
                "message": message,
                "file": self._shorten(file),
                "line": line or 0,
                "case": self._cases.known_id(nodeid),
                "count": 0,
            }
        self.groups[key]["count"] += 1

    def _shorten(self, file: str) -> str:
        """Makes a path relative to site-packages or to the workspace, if it is in either."""
        _, installed, rest = file.rpartition(f"site-packages{os.sep}")
        if installed or not os.path.isabs(file):
            return rest
        return file if self._cases.relative(file).startswith("../") else self._cases.relative(file)


@pytest.fixture(scope="session")
def record_testsuite_property(
    record_testsuite_property: Callable[[str, object], None],
) -> Callable[[str, object], None]:
    """Record a property of the project's suite in junit.xml."""

    def record(name: str, value: object) -> None:
        record_testsuite_property(name, value)  # it checks the name, but keeps nothing unless pytest writes the file
        _suite_properties[name, str(value)] = None

    return record


def suite_properties() -> Properties:
    """What the fixture above has recorded, once this module is registered as a plugin."""
    return _as_properties(list(_suite_properties))


def is_subtest(report: pytest.TestReport) -> bool:
    """pytest's own subtests and those of pytest-subtests both have a `context`."""
    return hasattr(report, "context")


def _as_properties(recorded: list[tuple[str, Any]]) -> Properties:
    return tuple(
        (clip(str(name), LONGEST_MESSAGE), clip(str(value), LONGEST_MESSAGE))
        for name, value in recorded[:_MOST_PROPERTIES]
    )


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return clip(reason.removeprefix("Skipped: "), LONGEST_MESSAGE)


def _line(report: Any) -> int:
    location = getattr(report, "location", None)
    return location[1] + 1 if isinstance(report, pytest.TestReport) and location and location[1] is not None else 0


def _failure(failed: list[Any], id: str, last: Any = None) -> CaseDetails:
    """Describes the failed reports of one case. `last` is its final report, which holds all that was captured."""
    first, file, failed = failed[0], id.partition("::")[0], failed[:_MOST_FAILURES]
    texts = [
        f"{report.head_line}\n{report.longreprtext}" if is_subtest(report) else report.longreprtext for report in failed
    ]
    errors = [line[1:].strip() for line in texts[0][-100_000:].splitlines() if line.startswith("E  ")]
    crash = getattr(first.longrepr, "reprcrash", None)
    message = crash.message if crash else errors[-1] if errors else texts[0].strip()
    entries = getattr(getattr(first.longrepr, "reprtraceback", None), "reprentries", ())
    places = [place for entry in entries if (place := getattr(entry, "reprfileloc", None))]
    lines = [place.lineno for place in places if os.path.basename(place.path) == os.path.basename(file)]
    sections = dict.fromkeys(section for report in (*failed, last or first) for section in report.sections)
    return {
        "message": clip(message, LONGEST_MESSAGE),
        "line": lines[-1] if lines else _line(first),
        "detail": clip("\n\n".join(map(clip, texts))),
        "output": clip("".join(f"--- {title} ---\n{clip(text).rstrip()}\n" for title, text in sections)),
    }
