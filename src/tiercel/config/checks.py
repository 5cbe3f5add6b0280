"""Checks: each command is a delegated project at audit order, in a domain that holds nothing else."""

from __future__ import annotations

from msgspec import structs

from tiercel.config import paths, schema
from tiercel.config.model import CHECKS as CHECKS
from tiercel.config.model import Domain, Project, Workspace
from tiercel.config.names import check_name
from tiercel.config.pruning import why_absent
from tiercel.config.reading import TableError, subkey


class Check(schema.Delegate, frozen=True):
    # TEMPORARY: read `project.check` and `project.runs_pytest`; then `delegate` is None for a check.

    folder: str = "."


def is_check(project: Project) -> bool:  # TEMPORARY: read `project.check`
    return bool(project.check)


def owners(workspace: Workspace) -> list[str]:  # TEMPORARY: read `workspace.code_domains`
    return workspace.code_domains


def with_checks(workspace: Workspace) -> Workspace:
    if not workspace.table.checks:
        return workspace
    if CHECKS in workspace.domains:
        raise TableError(CHECKS, f'needs the selector "{CHECKS}", which is the name of a domain. Rename the domain.')
    root, found = workspace.root, []
    for name, check in workspace.table.checks.items():
        key = subkey(CHECKS, name)
        check_name(name, key)
        if not (why := why_absent(workspace.table, check.cwd)):
            paths.folder(root, check.cwd, f"{key}.cwd")
        command = Check(check.command, folder=check.cwd)
        id = f"{CHECKS}:audit:{name}"
        project = Project(id, CHECKS, "audit", 1, root, (), schema.Env(), timeout=check.timeout, delegate=command)
        found.append(structs.replace(project, check=check, skipped=why))
    return structs.replace(
        workspace,
        domains=workspace.domains | {CHECKS: Domain(CHECKS, root, None, (), (), schema.Env())},
        projects={project.id: project for project in found} | workspace.projects,
    )
