"""The line that `--json` prints, and the JSON Schemas that `tiercel schema` prints.

The schema of the result is made from the structs here, so their names and docstrings are part of it.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from tiercel.config.model import Workspace
from tiercel.config.schema import Config
from tiercel.evidence.results import BatchResult, Counts, Status, TaskResult
from tiercel.graph.result import Result
from tiercel.output.terminal import Terminal, coding_agent
from tiercel.tree import relative

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_NULL = {"type": "null"}


class Suites(Struct):
    """Every project in the configuration. Those that gave no outcome count as skipped."""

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


class Task(Struct):
    """A task of the configuration. `reason` says why it had to run, and `unstored` why its pass was not cached."""

    name: str
    status: Status
    exit_code: int | None
    duration_ms: float
    cached: bool
    reason: str | None
    unstored: str | None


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
    tasks: list[Task] | UnsetType = UNSET
    flaky: list[str] | UnsetType = UNSET
    failures: list[Failure] | UnsetType = UNSET


def result_document(result: Result) -> Document:
    workspace, counts = result.plan.workspace, result.counts
    total = len(workspace.projects)
    failed = sum(map(_has_failed, result.batches))
    passed = sum(batch.status == "passed" and any(piece.cases for piece in batch.pieces) for batch in result.batches)
    document = Document(
        schema=1,
        result=result.verdict,
        agent=coding_agent(),
        run=relative(result.folder, workspace.root),
        duration_ms=_milliseconds(result.seconds),
        suites=Suites(total, passed, failed, total - passed - failed),
        cases=counts,
        assertions=result.assertions,
        batches=[batch_row(batch, advisory=result.advises(batch.project)) for batch in result.batches],
        coverage=None,
        gates=[Gate(gate.name, gate.passed) for gate in result.gates if gate.passed is not None],
    )
    if coverage := result.coverage:
        statements = Covered(coverage.statements.covered, coverage.statements.total)
        branches = Covered(coverage.branches.covered, coverage.branches.total)
        document.coverage = Coverage(coverage.key, statements, branches, coverage.lower_bound or UNSET)
    if result.tasks:
        document.tasks = list(map(_task_row, result.tasks))
    if counts.flaky:
        document.flaky = [case.id for batch in result.batches for case in batch.cases if case.flaky]
    if failed or not result.passed:
        document.failures = [
            Failure(
                failure.suite, failure.case, failure.id, failure.file, failure.message, _milliseconds(failure.seconds)
            )
            for failure in result.failures
        ]
    return document


def empty_document(workspace: Workspace) -> Document:
    """The result of a selection that is rightly empty, for which nothing runs."""
    total = len(workspace.projects)
    return Document(1, "passed", coding_agent(), None, 0.0, Suites(total, 0, 0, total), Counts(), 0, [], None, [])


def print_json(value: Document | Mapping[str, object]) -> None:
    """Prints it in ASCII, so that no reader finds a line break in it, and without GitHub Actions' prefix `##[`."""
    Terminal(sys.stdout).write([json.dumps(msgspec.to_builtins(value)).replace("##[", "##\\u005b")])


def batch_row(batch: BatchResult, *, advisory: bool = False) -> Batch:
    """A batch as the result shows it. The run's manifest has the same fields."""
    cached = sum([case.cached for piece in batch.pieces for case in piece.cases])
    duration = _milliseconds(batch.seconds)
    return Batch(
        batch.project, batch.status, batch.exit_code, batch.signal, duration, cached or UNSET, advisory or UNSET
    )


def _task_row(task: TaskResult) -> Task:
    duration = _milliseconds(task.seconds)
    return Task(
        task.name, task.status, task.exit_code, duration, task.cached, task.reason or None, task.unstored or None
    )


def _has_failed(batch: BatchResult) -> bool:
    if batch.status == "interrupted":
        return any(case.failed for case in batch.cases)
    return batch.status not in ("passed", "skipped", "pending", "blocked")


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)


def configuration_schema() -> dict[str, Any]:
    """The schema of `[tool.tiercel]`."""
    schema = _closed_schema(Config, "[tool.tiercel]")
    for section in schema["$defs"].values():
        section["properties"] = {name: _without_null(key) for name, key in section["properties"].items()}
    return schema


def result_schema() -> dict[str, Any]:
    schema = _closed_schema(Document, "The result of tiercel test")
    counts = schema["$defs"]["Counts"]
    counts["required"] = list(counts["properties"])
    return schema


def _closed_schema(struct: type, title: str) -> dict[str, Any]:
    """The schema of a struct, which allows no unknown key."""
    schema = {"$schema": _DIALECT, "title": title, **msgspec.json.schema(struct)}
    for section in schema["$defs"].values():
        section["additionalProperties"] = False
    return schema


def _without_null(key: dict[str, Any]) -> dict[str, Any]:
    """The schema of a key as TOML has it: where a struct has None, TOML leaves the key out."""
    if "default" in key and (key["default"] is None or isinstance(key["default"], dict)):
        del key["default"]
    if _NULL in key.get("anyOf", ()):
        key["anyOf"].remove(_NULL)
        if len(key["anyOf"]) == 1:
            key |= key.pop("anyOf")[0]
    return key
