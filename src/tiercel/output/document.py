"""The one line that `--json` prints. `tiercel schema result` is made from these structs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from tiercel.config.model import Workspace
from tiercel.evidence.results import BatchResult, Counts, Status
from tiercel.graph.result import Result
from tiercel.output.audience import agent
from tiercel.ratio import Ratio
from tiercel.tree import relative


class Suites(Struct):
    """Every project in the table. Those that gave no outcome count as skipped."""

    total: int
    passed: int
    failed: int
    skipped: int


class Batch(Struct):
    """One project's execution. `cached` counts its reused cases. One that is `advisory` decides nothing."""

    project: str
    status: Status
    exit_code: int | None
    signal: str | None
    duration_ms: float
    cached: int | UnsetType = UNSET
    advisory: bool | UnsetType = UNSET


class Covered(Struct):
    covered: int
    total: int


class Coverage(Struct):
    """With `lower_bound`, a process left no data, so more may have run."""

    key: str
    statements: Covered
    branches: Covered
    lower_bound: bool | UnsetType = UNSET


class Gate(Struct):
    """A gate that was applied."""

    name: str
    passed: bool


class Failure(Struct):
    """`case` is its place in its batch, from 1, or 0 outside any case. `suite` is null for the run as a whole."""

    suite: str | None
    case: int
    id: str | None
    file: str | None
    message: str
    elapsed_ms: float


class Document(Struct):
    """The result of a run. `flaky` holds the ids that passed on a retry. A green run's `failures` are advisory."""

    schema: Literal[1]
    result: Literal["passed", "failed", "interrupted"]
    agent: str | None
    run: str | None
    duration_ms: float
    suites: Suites
    cases: Counts
    assertions: int
    batches: list[Batch]
    coverage: Coverage | None
    gates: list[Gate]
    flaky: list[str] | UnsetType = UNSET
    failures: list[Failure] | UnsetType = UNSET


def counts(ratio: Ratio) -> dict[str, int]:
    return {"covered": ratio.covered, "total": ratio.total}


def batch_row(batch: BatchResult) -> dict[str, Any]:
    return dict(msgspec.to_builtins(_batch(batch)))


def document(result: Result) -> Document:
    workspace, coverage, cases = result.plan.workspace, result.coverage, result.counts
    failed = sum(map(_has_failed, result.batches))
    passed = sum(batch.status == "passed" and any(True for _ in batch.cases) for batch in result.batches)
    total = len(workspace.projects)
    found = Document(
        schema=1,
        result=result.verdict,
        agent=agent(),
        run=relative(result.folder, workspace.root),
        duration_ms=_milliseconds(result.seconds),
        suites=Suites(total, passed, failed, total - passed - failed),
        cases=cases,
        assertions=result.assertions,
        batches=[_batch(batch) for batch in result.batches],
        coverage=None,
        gates=[Gate(gate.name, gate.passed) for gate in result.gates if gate.passed is not None],
    )
    if coverage:
        ratios = Covered(**counts(coverage.statements)), Covered(**counts(coverage.branches))
        found.coverage = Coverage(coverage.key, *ratios, coverage.lower_bound or UNSET)
    if cases.flaky:
        found.flaky = [case.id for batch in result.batches for case in batch.cases if case.flaky]
    for batch in found.batches:
        batch.advisory = result.advises(batch.project) or UNSET
    if failed or not result.passed:
        found.failures = [
            Failure(one.suite, one.case, one.id, one.file, one.message, _milliseconds(one.seconds))
            for one in result.failures
        ]
    return found


def of_nothing(workspace: Workspace) -> Document:
    """For a selection that rightly holds nothing. It has no run folder."""
    total = len(workspace.projects)
    return Document(1, "passed", agent(), None, 0.0, Suites(total, 0, 0, total), Counts(), 0, [], None, [])


def line(value: Document | Mapping[str, object]) -> str:
    """ASCII, so that no reader can find a second line in it. GitHub Actions takes `##[` for a command anywhere."""
    return json.dumps(msgspec.to_builtins(value)).replace("##[", "##\\u005b")


def _batch(batch: BatchResult) -> Batch:
    cached = sum(case.cached for case in batch.cases) or UNSET
    return Batch(batch.project, batch.status, batch.exit_code, batch.signal, _milliseconds(batch.seconds), cached)


def _has_failed(batch: BatchResult) -> bool:
    if batch.status == "interrupted":
        return any(case.failed for case in batch.cases)
    return batch.status not in ("passed", "skipped", "pending")


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)
