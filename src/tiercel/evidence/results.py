"""The results of tests (`Case`), pytest sessions (`PieceResult`) and projects (`BatchResult`).

A project's is stored as `results/batch-NNN.json`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Literal

from msgspec import Struct, field, structs

from tiercel.agent.protocol import Outcome as Outcome

FORMAT = 1
Status = Literal[
    "passed", "skipped", "failed", "error", "signaled", "killed", "over-budget", "timeout", "interrupted",
    "pending", "running", "blocked",
]  # fmt: skip
SETTLED: tuple[Status, ...] = ("passed", "failed", "skipped")
"""Statuses that stand on complete evidence. `--resume` runs every other batch again."""
_WORST_FIRST: tuple[Status, ...] = ("timeout", "killed", "signaled", "error", "failed", "pending", "passed")


class Case(Struct, omit_defaults=True, gc=False):
    id: str
    outcome: Outcome
    seconds: float = 0.0
    line: int = 0
    message: str = ""
    detail: str = ""
    output: str = ""
    flaky: bool = False
    """Passed on a retry. The message, detail and output are then those of its first failure."""
    properties: tuple[tuple[str, str], ...] = ()
    """From `record_property`."""
    cached: bool = False
    collected: bool = True
    """False for a file or folder that failed or was skipped whole, and stands for the cases in it."""
    source: str | None = None
    """The file, where the id does not start with it."""
    junit: tuple[str, ...] = ()
    """The `<testcase>` elements that pytest made for it under `--junitxml`."""

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "error")

    @property
    def passed(self) -> bool:
        return self.outcome in ("passed", "xpassed")

    @property
    def file(self) -> str:
        return self.id.partition("::")[0] if self.source is None else self.source


class Problem(Struct, omit_defaults=True):
    """A failure outside any case."""

    message: str
    file: str = ""
    detail: str = ""


class Warned(Struct, frozen=True):
    """A warning that pytest caught, however often it was raised with this text from this line."""

    category: str
    message: str
    file: str
    line: int
    case: str
    """The first that raised it; empty outside any."""
    count: int


class DataFile(Struct, frozen=True):
    path: str
    """Relative to the run folder."""
    checksum: int


class Asked(Struct, omit_defaults=True):
    """What pytest's options ask of a project as a whole."""

    junit: str | None = None
    junit_suite: str | None = None
    fail_under: float | None = None
    branch: bool = False
    cov_sources: list[str] = []
    """From pytest-cov's `--cov-fail-under`, `--cov-branch` and `--cov=SOURCE`."""
    bare_cov: bool = False
    """Whether `--cov` is given without a source."""
    cov_config: str | None = None
    """From `--cov-config`, else COVERAGE_RCFILE."""
    ini_folder: str | None = None
    """Where pytest's settings file lies, relative to the workspace."""
    python_files: list[str] = []
    """pytest's patterns for the names of test modules."""
    doctests: bool = False
    usual_starts: list[str] = []
    """Where `pytest` with no arguments would look for tests."""


class PieceResult(Struct, omit_defaults=True):
    name: str
    status: Status
    exit_code: int | None = None
    """Negative for a signal."""
    cases: list[Case] = []
    problems: list[Problem] = []
    data: list[DataFile] = []
    lost: list[str] = []
    """Processes whose coverage is missing or may be incomplete."""
    modules: list[str] = []
    """The test files that it collected from."""
    empty: list[str] = []
    """Those of them that yielded no case."""
    deselected: int = 0
    assertions: int = 0
    warnings: list[Warned] = []
    properties: tuple[tuple[str, str], ...] = ()
    """From `record_testsuite_property`."""
    cached: bool = False
    filtered: bool = False
    stopped: bool = False
    """Whether pytest gave up early, at `--maxfail` or `--fail-fast`."""
    unforked: str | None = None
    phases: dict[str, float] = {}
    files: list[str] = []
    """The test files that it is the result of, if they are a group. It is named after the first."""
    never_passed_alone: list[str] = []
    """Its files that failed, and are not known ever to have passed by themselves."""

    @property
    def names(self) -> list[str]:
        return self.files or [self.name]

    def apportion(self, seconds: float) -> dict[str, float]:
        """Divides a duration among its `names`, by what their cases took."""
        if not self.files:
            return {self.name: seconds}
        weights = dict.fromkeys(self.files, 0.001)
        for case in self.cases:
            weights[case.file if case.file in weights else self.name] += case.seconds
        total = sum(weights.values())
        return {name: seconds * weight / total for name, weight in weights.items()}


class BatchResult(Struct):
    project: str
    order: int
    status: Status = "pending"
    exit_code: int | None = None
    signal: str | None = None
    started: float | None = None
    ended: float | None = None
    """Seconds since the epoch."""
    problems: list[Problem] = []
    warnings: list[str] = []
    asked: Asked = field(default_factory=Asked)
    pieces: list[PieceResult] = []
    unstarted: int = 0
    """The number of pytest sessions that were not reached."""
    peak_memory_bytes: int | None = None
    cpu_seconds: float | None = None
    phases: dict[str, float] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def seconds(self) -> float:
        return self.ended - self.started if self.started and self.ended else 0.0

    @property
    def cases(self) -> Iterator[Case]:
        return chain.from_iterable(piece.cases for piece in self.pieces)

    @property
    def every_problem(self) -> list[Problem]:
        return [*self.problems, *(problem for piece in self.pieces for problem in piece.problems)]

    @property
    def whole(self) -> bool:
        """Whether every one of its tests was reached."""
        if self.status not in SETTLED or self.unstarted or any(piece.filtered for piece in self.pieces):
            return False
        unusual = [case for case in self.cases if case.outcome != "passed"]
        return not any(case.outcome == "unreached" or (case.failed and not case.collected) for case in unusual)


class TaskResult(Struct):
    """How a task of the configuration ended."""

    name: str
    status: Status = "pending"
    exit_code: int | None = None
    seconds: float = 0.0
    cached: bool = False
    reason: str = ""
    """Why the cache could not answer for it, or what blocked it."""
    unstored: str = ""
    """Why its pass was not cached."""
    log: str = ""
    """The end of what it printed."""
    warnings: list[str] = []
    outputs: list[str] = []
    """The files that it made, relative to the workspace."""


class Counts(Struct):
    total: int = 0
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    cached: int = 0
    flaky: int = 0

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Counts:
        cases = list(cases)  # an unchanged run counts every case, so there is no Python call for each
        outcomes = Counter(map(attrgetter("outcome"), cases))
        passed, failed = outcomes["passed"] + outcomes["xpassed"], outcomes["failed"] + outcomes["error"]
        cached, flaky = (sum(map(attrgetter(flag), cases)) for flag in ("cached", "flaky"))
        return cls(len(cases), passed, failed, len(cases) - passed - failed, cached, flaky)


def grouped(warnings: Iterable[Warned]) -> list[Warned]:
    """Each warning once, with its counts added up, the most frequent first."""
    groups: dict[tuple[str, str, str, int], Warned] = {}
    for warning in warnings:
        known = groups.get(key := (warning.category, warning.message, warning.file, warning.line))
        groups[key] = structs.replace(known, count=known.count + warning.count) if known else warning
    return sorted(groups.values(), key=lambda warning: -warning.count)


def worst(statuses: Iterable[Status]) -> Status:
    present = set(statuses)
    return next((status for status in _WORST_FIRST if status in present), "error" if present else "passed")
