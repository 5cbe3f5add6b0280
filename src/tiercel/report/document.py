"""The one line that `--json` prints."""

from __future__ import annotations

import json
from typing import Any

from msgspec import structs

from tiercel.evidence.results import BatchResult
from tiercel.ratio import Ratio
from tiercel.report.result import Result
from tiercel.tree import relative

SCHEMA = 1


def counts(ratio: Ratio) -> dict[str, int]:
    return {"covered": ratio.covered, "total": ratio.total}


def batch_row(batch: BatchResult) -> dict[str, Any]:
    return {
        "project": batch.project,
        "status": batch.status,
        "exit_code": batch.exit_code,
        "signal": batch.signal,
        "duration_ms": round(batch.seconds * 1000, 1),
    }


def document(result: Result) -> dict[str, Any]:
    workspace, coverage = result.plan.workspace, result.coverage
    passed = sum(batch.status == "passed" and any(True for _ in batch.cases) for batch in result.batches)
    failed = sum(batch.status not in ("passed", "skipped", "pending", "interrupted") for batch in result.batches)
    total = len(workspace.projects)
    found: dict[str, Any] = {
        "schema": SCHEMA,
        "result": result.verdict,
        "run": relative(result.folder, workspace.root),
        "duration_ms": round(result.seconds * 1000, 1),
        "suites": {"total": total, "passed": passed, "failed": failed, "skipped": total - passed - failed},
        "cases": structs.asdict(result.counts),
        "batches": [batch_row(batch) for batch in result.batches],
        "coverage": coverage
        and {
            "key": coverage.key,
            "statements": counts(coverage.statements),
            "branches": counts(coverage.branches),
        }
        | ({"lower_bound": True} if coverage.lower_bound else {}),
        "gates": [{"name": gate.name, "passed": gate.passed} for gate in result.gates if gate.passed is not None],
    }
    if not result.passed:
        found["failures"] = [
            {
                "suite": one.suite,
                "case": one.case,
                "id": one.id,
                "file": one.file,
                "message": one.message,
                "elapsed_ms": round(one.seconds * 1000, 1),
            }
            for one in result.failures
        ]
    return found


def line(value: dict[str, Any]) -> str:
    """ASCII, so that no reader can find a second line in it."""
    return json.dumps(value)
