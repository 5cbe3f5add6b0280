"""Reads the record of a pytest session while it grows, and decides what it proves.

A session passes only if its record accounts for every test that it collected, and every process that ran them.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, get_args

import msgspec

from tiercel.agent import log
from tiercel.agent.protocol import Begin, CaseEnd, Collected, End, Event, OneSession, Refused
from tiercel.agent.record import RECORD
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.data import Processes
from tiercel.evidence.results import Asked, Case, PieceResult, Problem, Status, Warned, grouped
from tiercel.processes import ending, signal_name

NO_TESTS = 5
"""pytest's exit code when it collected none."""
_CUT_SHORT = (2, 3, 4)
"""Its codes for an interruption, an internal error and wrong usage. Any other is the verdict of a whole session."""
_MAIN = ""
"""The `worker` of the session's main process."""
_MOST_ERRORS = 10
_EVENT_TYPES = {name: kind for kind in get_args(Event) for name in get_args(kind.__annotations__["event"])}


class Expectation(msgspec.Struct, frozen=True):
    """The session that the runner asked for."""

    run: str
    run_folder: Path
    piece: str
    owns: Callable[[str], bool]
    """Whether a file, relative to the workspace, is the project's."""
    files: Sequence[str] = ()
    """The test files of its job. None are given if it is for all of the project's."""
    measured: bool = True
    strict_children: bool = False


class Stop(msgspec.Struct, frozen=True):
    """Why the runner ended a session."""

    status: Status
    message: str


def status_of_signal(code: int) -> Status:
    return "killed" if signal_name(code) == "SIGKILL" else "signaled"


class _Named(msgspec.Struct):
    event: str


def _decode(line: bytes) -> Event:
    name = msgspec.json.decode(line, type=_Named).event
    if name not in _EVENT_TYPES:
        raise msgspec.DecodeError(f"there is no event {name!r}")
    event: Event = _decoder(name).decode(line)
    return event


@cache
def _decoder(name: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_EVENT_TYPES[name])


class Ledger:
    """Call `read` while the session runs, and `close` for its result."""

    def __init__(self, expected: Expectation, allowance: Allowance) -> None:
        self._expected = expected
        self._allowance = allowance
        self._offset = 0
        self._has_cut_line = False
        self._errors: list[str] = []
        self._begins: dict[str, Begin] = {}
        self._ends: dict[str, End] = {}
        self._crashed: dict[str, int] = {}
        self._refusal: Refused | None = None
        self._testing: set[str] = set()
        """The workers that have collected, and not yet ended."""
        self._running: dict[str, str] = {}
        """The test that each worker is in."""
        self._blamed: list[str] = []
        self._cases: dict[str, Case] = {}
        self._uncollected: dict[str, Case] = {}
        self._was_handed_back = self.is_handed_back = False
        """Whether it ended in good order before its first test, so that its file can share a session."""
        self.trials: dict[str, bool] = {}
        """Whether each session fixture that was tried may be set up again for every file."""
        self.one_session: OneSession | None = None
        """Why the project cannot be divided by file, if the session ended in good order and said so."""
        self.processes = Processes(expected.run)
        self.collection: Collected | None = None
        self.checksum: int | None = None
        """Of all the tests of its file, if it runs a part of that."""
        self.grew_at = time.monotonic()
        """When the runner last saw the record grow."""
        self.ended_at: float | None = None
        """When the runner saw that pytest had ended, by `time.monotonic`."""
        self.unreported: list[Case] = []
        """The failures that `close` found, which the session could not report itself."""

    @property
    def begin(self) -> Begin | None:
        return self._begins.get(_MAIN)

    @property
    def asked(self) -> Asked:
        return Asked(**self.begin["asked"]) if self.begin else Asked()

    @property
    def conftests(self) -> list[str]:
        return self._ends[_MAIN].get("conftests", []) if _MAIN in self._ends else []

    @property
    def files(self) -> Sequence[str]:
        """Those of its job's test files that the result is for."""
        claimed = set(self.collection.get("claimed", ()) if self.collection else ())
        return [file for file in self._expected.files if file in claimed] or self._expected.files

    @property
    def file(self) -> str:
        """The test file to which a problem outside any case belongs, if there is just one."""
        return self.files[0] if len(self.files) == 1 else ""

    @property
    def testers(self) -> set[int]:
        """The ids of the processes that run tests."""
        return {begin["pid"] for begin in list(self._begins.values())}

    @property
    def usage_error(self) -> str | None:
        """What pytest said, if it refused its arguments."""
        return self._refusal["message"] if self._refusal and self._refusal["usage"] else None

    def read(self, folder: Path) -> list[Case]:
        """Takes in the lines that are new, and returns the cases that they conclude."""
        concluded = []
        with suppress(FileNotFoundError), (folder / RECORD).open("rb") as record:
            record.seek(self._offset)
            for line in record:
                self._has_cut_line = not line.endswith(b"\n")
                if self._has_cut_line:
                    break
                self._offset += len(line)
                self.grew_at = time.monotonic()
                try:
                    event = _decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    self._errors.append(f"Its record is damaged: {error}.")
                    continue
                if case := self._note(event):
                    concluded.append(case)
        return concluded

    def freeze(self) -> None:
        """At a timeout. What is running now is to blame, whatever it reports while it is being stopped."""
        self._blamed = list(self._running.values())

    def close(self, folder: Path, code: int, stop: Stop | None, stack: str = "") -> PieceResult:
        """The session's result, once its processes are gone and `read` has seen all that they wrote."""
        end, collection, ends = self._ends.get(_MAIN), self.collection, self._ends.values()
        if stop and end and code == end["exit"] and code in (0, 1, NO_TESTS) and not self._missing():
            stop = None  # it finished before the stop reached it
        files = list(self.files)
        result = PieceResult(files[0] if files else self._expected.piece, "passed", code)
        result.files = files if len(files) > 1 else []
        if stop or end is None or code < 0:
            self._judge_cut_short(result, code, stop, stack)
        elif end.get("one_session") or self._was_handed_back:
            self.one_session, self.is_handed_back, result.exit_code = end.get("one_session"), self._was_handed_back, 0
        else:
            self._judge_finished(result, folder, code, end)
        ids = dict.fromkeys([*(collection["ids"] if collection else ()), *self._cases])
        result.cases = [
            *self._uncollected.values(),
            *(self._cases.get(id) or Case(id, "unreached", message="not reached") for id in ids),
        ]
        if collection:
            fruitful = {*collection["fruitful"], *self._uncollected}
            result.modules = [file for file, is_module in collection["files"].items() if is_module]
            result.empty = [file for file in result.modules if file not in fruitful] if end and not stop else []
            result.deselected, result.filtered = collection["deselected"], collection["filtered"]
        result.assertions = sum(end["assertions"] for end in ends)
        result.properties = tuple(pair for end in ends for pair in end.get("properties", ()))
        result.warnings = grouped(Warned(**warning) for end in ends for warning in end["warnings"])
        self._allowance.has_failure |= result.status != "passed"
        log.debug("%s: %s, with %d cases and exit code %d", result.name, result.status, len(result.cases), code)
        return result

    # Taking in events

    def _note(self, event: Event) -> Case | None:
        if event["event"] == "start":
            self._running[event["worker"]] = event["id"]
        elif event["event"] == "case" or event["event"] == "uncollected":
            return self._note_case(event)
        elif event["event"] == "begin":
            self._note_begin(event)
        elif event["event"] == "collected":
            self._note_collection(event)
        elif event["event"] == "divided":
            self.checksum = event["checksum"]
        elif event["event"] == "end":
            self._note_end(event)
        elif event["event"] == "refused":
            self._refusal = event
        elif event["event"] == "crash":
            self._crashed[event["worker"]] = event["code"]
        elif event["event"] == "junit":
            if case := self._cases.get(event["id"]) or self._uncollected.get(event["id"]):
                case.junit = tuple(event["elements"])
        elif event["event"] == "trial":
            self.trials[event["fixture"]] = event["passed"]
            self._was_handed_back |= event["quit"]
        else:
            self.processes.note(event)
        return None

    def _note_begin(self, begin: Begin) -> None:
        worker = begin["worker"]
        if worker in self._begins:
            self._errors.append(f"Its {worker or 'process'} was started twice.")
        if begin["run"] != self._expected.run or (worker == _MAIN and begin["piece"] != self._expected.piece):
            self._errors.append(f"Its record is that of {begin['piece']} in the run {begin['run']}.")
        self._begins[worker] = begin

    def _note_collection(self, collection: Collected) -> None:
        self._check_is_running(collection["worker"], "collected")
        self._testing.add(collection["worker"])
        if self.collection is None:
            self._allowance.expect(len(collection["ids"]))
            self.collection = collection
        elif "claimed" in collection and "claimed" in self.collection:
            self._allowance.expect(len(collection["ids"]))
            for key in ("ids", "fruitful", "claimed"):
                self.collection[key] += collection[key]
            self.collection["files"] |= collection["files"]
            self.collection["unforked"] = collection["unforked"]
        elif collection["ids"] != self.collection["ids"]:
            self._errors.append("Its workers collected different tests.")

    def _note_end(self, end: End) -> None:
        worker = end["worker"]
        self._check_is_running(worker, "ended")
        self._testing.discard(worker)
        self._ends[worker] = end
        if worker == _MAIN:
            self.ended_at = time.monotonic()

    def _check_is_running(self, worker: str, action: str) -> None:
        if worker not in self._begins or worker in self._ends:
            self._errors.append(f"Its record is out of order: its {worker or 'process'} {action} while not running.")

    def _note_case(self, event: CaseEnd) -> Case | None:
        case = msgspec.convert(event, Case)
        case.collected = event["event"] == "case"
        known = self._cases if case.collected else self._uncollected
        if case.collected and not self._testing:
            self._errors.append(f"Its record is out of order: {case.id} was reported while no test could run.")
        if case.id in known:
            if case.collected:  # each of pytest-xdist's workers collects, and so meets the same errors there
                self._errors.append(f"{case.id} was reported twice.")
            if not case.failed or known[case.id].failed:
                return None
        self._running = {worker: id for worker, id in self._running.items() if id != case.id}
        known[case.id] = self._allowance.admit(case)
        return case

    # Judging

    def _judge_cut_short(self, result: PieceResult, code: int, stop: Stop | None, stack: str) -> None:
        if stop:
            result.status, cause = stop.status, stop.message
        else:
            result.status, cause = status_of_signal(code) if code < 0 else "error", f"The test process {ending(code)}"
        if result.status == "interrupted":
            return
        blamed = self._blamed or list(self._running.values())
        for id in blamed:
            self._blame(Case(id, "error", message=f"{cause} while this test ran.", detail=stack))
        if not blamed:
            when = "after its tests" if self.collection and not self._missing() else "outside any test"
            result.problems.append(Problem(f"{cause} {when}.", self.file, stack))

    def _judge_finished(self, result: PieceResult, folder: Path, code: int, end: End) -> None:
        if (refusal := self._refusal) and not refusal["usage"]:
            file, detail = refusal.get("file", ""), refusal.get("detail", "")
            self._blame(Case(file, "error", message=refusal["message"], detail=detail, collected=False))
        for worker in self._begins.keys() - self._ends.keys():
            if id := self._running.get(worker):
                self._blame(Case(id, "error", message=f"The worker {worker} died while this test ran."))
        failed = any(case.failed for case in (*self._cases.values(), *self._uncollected.values()))
        halted = end["quit"] or any(end["halted"] for end in self._ends.values())
        self._allowance.quit |= end["quit"]
        errors = [*self._gaps(code, end, gave_up=halted or (failed and end["stopped"]))]
        if self._expected.measured and not errors:
            result.data, result.lost, errors = self.processes.account(self._expected.run_folder, folder, self.testers)
            if self._expected.strict_children:
                errors += [f"{lost}." for lost in result.lost]
        if errors:
            result.status, result.data = "error", []
            result.problems += [Problem(error, self.file) for error in _first_few(errors)]
        else:
            codes = {each["exit"] for each in self._ends.values()} - {0, NO_TESTS}  # a hook may set a worker's
            if end["quit"] and not failed:
                result.problems.append(Problem("The debugger was quit, so the rest was not run."))
            elif codes and not (failed or halted):
                cause = "pytest failed the session" + ("" if codes == {1} else f" with exit code {max(codes)}")
                result.problems.append(Problem(f"{cause}, though no test failed. See the log."))
            if failed or result.problems:
                result.status = "failed"
            elif self._missing():
                result.status = "pending"
        result.stopped = end["stopped"]
        result.unforked = self.begin["unforked"] if self.begin else None
        result.unforked = (self.collection and self.collection.get("unforked")) or result.unforked
        result.phases = {"collection": end["collection"], "tests": end["tests"], "first set-up": end["first_setup"]}
        result.phases["start-up"] = self.begin["warm_up"] if self.begin else 0.0

    def _gaps(self, code: int, end: End, *, gave_up: bool) -> Iterator[str]:
        """Each way in which the record falls short of accounting for every test and worker."""
        yield from self._errors
        if self._has_cut_line:
            yield "Its record is damaged: the last line is cut short."
        if code != end["exit"]:
            yield f"The test process {ending(code)} after pytest had ended with {end['exit']}."
        if self.begin is None:
            yield "Its record has no beginning."
        elif len(self._begins) - 1 != self.begin["workers"]:
            yield f"{len(self._begins) - 1} of its {self.begin['workers']} workers started."
        for worker in sorted(self._crashed.keys() | (self._begins.keys() - self._ends.keys())):
            if worker in self._ends and self._crashed[worker]:
                yield f"The worker {worker} {ending(self._crashed[worker])} after its tests."
            else:
                yield f"The worker {worker} did not finish."
        for copy in {copy for end in self._ends.values() for copy in end["copies"]}:
            yield f"The tests imported {copy}."
        collection_failed = any(case.failed for case in self._uncollected.values())
        if collection_failed:
            pass  # that explains whatever pytest did next
        elif self.usage_error is not None:
            yield f"pytest refused to run: {self.usage_error}"
        elif code in _CUT_SHORT and not gave_up:
            yield f"pytest {ending(code)} before the session was over."
        elif self.collection is None:
            yield "pytest collected nothing, and gave no reason."
        if self.collection:
            yield from self._mismatches(self.collection, excused=collection_failed or gave_up)

    def _mismatches(self, collection: Collected, *, excused: bool) -> Iterator[str]:
        """Where the results differ from what was collected. If `excused`, results may be missing."""
        ids, files = Counter(collection["ids"]), set(self.files)
        yield from (f"{id} was collected {count} times." for id, count in ids.items() if count > 1)
        yield from (f"{id} was reported, but not collected." for id in self._cases if id not in ids)
        yield from (f"{text}." for text in collection["unclaimed"])
        for file in sorted({id.partition("::")[0] for id in ids}):
            if (files and file not in files) or not self._expected.owns(file):
                yield f"{file} is outside the project."
        if excused:
            return
        if missing := self._missing():
            yield f"{len(missing)} collected tests gave no result, the first being {missing[0]}."
        for file in () if self._uncollected else sorted(files - collection["files"].keys()):
            yield f"pytest listed {file}, but then did not collect it."

    def _missing(self) -> list[str]:
        return [id for id in self.collection["ids"] if id not in self._cases] if self.collection else []

    def _blame(self, case: Case) -> None:
        (self._cases if case.collected else self._uncollected)[case.id] = case
        self.unreported.append(case)


def _first_few(errors: list[str]) -> list[str]:
    errors = list(dict.fromkeys(errors))
    if len(errors) <= _MOST_ERRORS:
        return errors
    return [*errors[:_MOST_ERRORS], f"There are {len(errors) - _MOST_ERRORS:,} more such errors."]
