"""A project that does not run counts as one case, so that every tally and report shows it."""

from __future__ import annotations

from tiercel.agent.policy import objection
from tiercel.config.model import Project
from tiercel.config.pruning import Absent
from tiercel.evidence.results import BatchResult, Case

_NAME = "(the whole project)"


def unrun_case(project: Project, why: str) -> Case:
    """Skipped, or failed if the project's `skips` does not allow that. An artifact may lack what was left out of it."""
    is_left_out = isinstance(project.delegate, Absent) and project.delegate.left_out
    fault = None if is_left_out else objection("skipped", why, project.skips, project.xfail)
    message = fault or f"{project.id} was skipped: {why}"
    return Case(f"{project.id}::{_NAME}", "failed" if fault else "skipped", message=message, collected=False, source="")


def is_unrun(batch: BatchResult) -> bool:
    first = next(batch.cases, None)
    return first is not None and first.id == f"{batch.project}::{_NAME}"
