"""The coverage folder: three files for other tools, and a report folder for each key."""

from __future__ import annotations

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tiercel import files, git, versioned
from tiercel.config import outputs
from tiercel.config.model import Workspace
from tiercel.config.packages import read_package
from tiercel.errors import TiercelError
from tiercel.graph.result import Coverage, Result
from tiercel.locks import Lock
from tiercel.output.document import counts
from tiercel.tree import relative

FORMAT = 1
RECORD, SHARED = outputs.RECORD, outputs.SHARED


def guard(workspace: Workspace) -> Path:
    """The lock that is held to change or to copy a report or an artifact."""
    return workspace.state / "outputs.lock"


def check_ours(workspace: Workspace, folder: Path, marker: str) -> None:
    name = relative(folder, workspace.root)
    if files.is_foreign(folder, marker):
        raise TiercelError(f"{name} is in the way, and Tiercel did not make it, so will not replace it. Move it away.")
    if blocking := next((parent for parent in folder.parents if parent.is_file()), None):
        raise TiercelError(
            f"{name} cannot be made, since {relative(blocking, workspace.root)} is a file. Move it away."
        )


def remove_shared(workspace: Workspace) -> None:
    """Before the first batch, so that a run that dies leaves nothing stale to be uploaded."""
    with Lock(guard(workspace)):
        for name in SHARED:
            (workspace.coverage_dir / name).unlink(missing_ok=True)


def put_in_place(result: Result, coverage: Coverage, staged: Path, digest: str) -> None:
    """`staged` holds what the merge wrote."""
    workspace = result.plan.workspace
    (staged / "html" / RECORD).write_text(json.dumps(_record(result, coverage, digest), indent=1) + "\n")
    with Lock(guard(workspace)):
        check_ours(workspace, coverage.folder, RECORD)
        files.swap_in(staged / "html", coverage.folder)
        for name in SHARED:
            os.replace(staged / name, workspace.coverage_dir / name)


def _record(result: Result, coverage: Coverage, digest: str) -> dict[str, Any]:
    plan = result.plan
    return {
        "format": FORMAT,
        "generator": "tiercel",
        "key": coverage.key,
        "selection": {
            "selector": list(plan.selectors),
            "domains": list(plan.domains),
            "projects": [batch.project.id for batch in plan.batches],
        },
        "verdict": result.verdict,
        "commit": git.commit_if_known(plan.workspace.root),
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "sources_digest": digest,
        "lower_bound": coverage.lower_bound,
        "statements": counts(coverage.statements),
        "branches": counts(coverage.branches),
        "files": {
            name: {"statements": counts(statements), "branches": counts(branches)}
            for name, (statements, branches) in coverage.files.items()
        },
    }


def read_record(folder: Path) -> dict[str, Any] | None:
    """None unless `folder` is a whole report of Tiercel's."""
    try:
        record = versioned.parse((folder / RECORD).read_bytes(), FORMAT, f"The report {os.path.relpath(folder)}")
    except (OSError, ValueError):
        return None
    return record if record.get("generator") == "tiercel" and (folder / "index.html").is_file() else None


def name_warning(workspace: Workspace) -> str | None:
    """setuptools takes any top-level folder of a flat layout for a package, and refuses to choose among two."""
    is_asked_for = Path(workspace.table.coverage.dir).parts[0] == "coverage"
    is_left = outputs.holds_report(workspace.root / "coverage")
    if not (is_asked_for or is_left) or not outputs.breaks_build(read_package(workspace.root)):
        return None
    fix = "take dir out of [tool.tiercel.coverage]" if is_asked_for else "delete that folder, which holds old reports"
    return (
        "setuptools will take coverage/ for a second package, and refuse to build. Name your package under "
        f"[tool.setuptools] packages, or {fix}."
    )
