# TEMPORARY: read `project.check`, `workspace.code_domains` and `model.CHECKS`. Then delete this file, and the line in
# `projects.with_checks` that gives a check a delegate.
from tiercel.config import schema
from tiercel.config.model import CHECKS as CHECKS
from tiercel.config.model import Project, Workspace


class Check(schema.Delegate, frozen=True):
    folder: str = "."


def is_check(project: Project) -> bool:
    return bool(project.check)


def owners(workspace: Workspace) -> list[str]:
    return workspace.code_domains
