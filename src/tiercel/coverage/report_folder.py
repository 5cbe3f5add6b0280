"""The coverage folder, which holds a report folder for each selection and three files for other tools."""

from __future__ import annotations

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import to_builtins

from tiercel import files, git, versioned
from tiercel.agent import log
from tiercel.config import outputs
from tiercel.config.model import Workspace
from tiercel.config.packages import read_package
from tiercel.errors import TiercelError
from tiercel.graph.result import Coverage, Result
from tiercel.locks import Lock
from tiercel.tree import relative

FORMAT = 1


def outputs_lock(workspace: Workspace) -> Path:
    """The lock to hold while changing or copying a report or an artifact."""
    return workspace.state / "outputs.lock"


def check_replaceable(workspace: Workspace, folder: Path, marker: str) -> None:
    """Raises unless `folder` can be created, or holds the `marker` file that shows that Tiercel made it."""
    name = relative(folder, workspace.root)
    if files.is_foreign(folder, marker):
        raise TiercelError(f"{name} is in the way, and Tiercel did not make it, so will not replace it. Move it away.")
    if blocking := next((parent for parent in folder.parents if parent.is_file()), None):
        raise TiercelError(
            f"{name} cannot be made, since {relative(blocking, workspace.root)} is a file. Move it away."
        )


def remove_shared_files(workspace: Workspace) -> None:
    """Removes the files for other tools before the tests start, so that a run that dies leaves none stale."""
    with Lock(outputs_lock(workspace)):
        for name in outputs.SHARED:
            (workspace.coverage_dir / name).unlink(missing_ok=True)


def install_report(result: Result, coverage: Coverage, staged: Path, sources_digest: str) -> None:
    """Replaces the last report with the one that the merge wrote to `staged`."""
    workspace = result.plan.workspace
    text = msgspec.json.format(json.dumps(_metadata(result, coverage, sources_digest)), indent=1)  # json's own is slow
    (staged / "html" / outputs.RECORD).write_text(text + "\n")
    with Lock(outputs_lock(workspace)):
        check_replaceable(workspace, coverage.folder, outputs.RECORD)
        files.swap_in(staged / "html", coverage.folder)
        for name in outputs.SHARED:
            os.replace(staged / name, workspace.coverage_dir / name)


def _metadata(result: Result, coverage: Coverage, sources_digest: str) -> dict[str, Any]:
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
        "sources_digest": sources_digest,
        "lower_bound": coverage.lower_bound,
        "statements": to_builtins(coverage.statements),
        "branches": to_builtins(coverage.branches),
        "files": {
            name: {"statements": to_builtins(statements), "branches": to_builtins(branches)}
            for name, (statements, branches) in coverage.files.items()
        },
    }


def read_metadata(folder: Path) -> dict[str, Any] | None:
    """The content of a report's `report.json`. None unless `folder` is a complete report of Tiercel's."""
    with log.suppress(OSError, ValueError):
        content = (folder / outputs.RECORD).read_bytes()
        metadata = versioned.parse(content, FORMAT, f"The report {os.path.relpath(folder)}")
        if metadata.get("generator") == "tiercel" and (folder / "index.html").is_file():
            return metadata
    return None


def setuptools_warning(workspace: Workspace) -> str | None:
    """A warning if `coverage/` will break the build: in a flat layout, setuptools takes it for a second package."""
    is_configured = Path(workspace.config.coverage.dir).parts[0] == "coverage"
    is_left_over = outputs.holds_report(workspace.root / "coverage")
    if not (is_configured or is_left_over) or not outputs.breaks_build(read_package(workspace.root)):
        return None
    fix = "take dir out of [tool.tiercel.coverage]" if is_configured else "delete that folder, which holds old reports"
    return (
        "setuptools will take coverage/ for a second package, and refuse to build. Name your package under "
        f"[tool.setuptools] packages, or {fix}."
    )
