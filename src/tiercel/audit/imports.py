"""Imports across domains that `uses` does not allow."""

from __future__ import annotations

from collections.abc import Iterator

from tiercel.audit import Finding
from tiercel.changes.imports import crossings
from tiercel.config.model import Workspace
from tiercel.store import Store


def imports(workspace: Workspace) -> Iterator[Finding]:
    """Finds them. A domain may import only the domains that it names itself, and not what those use in turn."""
    for crossing in crossings(workspace, Store(workspace.store_dir)):
        if crossing.used not in workspace.domains[crossing.domain].uses:
            if _reaches(workspace, crossing.used, crossing.domain):
                fix = f"{crossing.used} uses {crossing.domain}, so move what both need into a domain of its own."
            else:
                fix = f'Add "{crossing.used}" to domains.{crossing.domain}.uses, or take the import out.'
            message = f"imports {crossing.module} from {crossing.used}, which {crossing.domain} does not use. {fix}"
            yield Finding("import", crossing.file, crossing.line, message)


def _reaches(workspace: Workspace, start: str, goal: str) -> bool:
    seen, waiting = {start}, [start]
    while waiting:
        new = set(workspace.domains[waiting.pop()].uses) - seen
        seen |= new
        waiting += new
    return goal in seen
