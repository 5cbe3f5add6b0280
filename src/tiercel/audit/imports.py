"""Imports across domains that `uses` does not allow."""

from __future__ import annotations

from collections.abc import Iterator

from tiercel.audit import Finding
from tiercel.changes.imports import crossings
from tiercel.config.model import Workspace
from tiercel.store import Store


def imports(workspace: Workspace) -> Iterator[Finding]:
    """A domain may import only those that it names itself, and not what they use in turn."""
    for one in crossings(workspace, Store(workspace.store_dir)):
        if one.used not in workspace.domains[one.domain].uses:
            if _reaches(workspace, one.used, one.domain):
                mend = f"{one.used} uses {one.domain}, so move what both need into a domain of its own."
            else:
                mend = f'Add "{one.used}" to domains.{one.domain}.uses, or take the import out.'
            said = f"imports {one.module} from {one.used}, which {one.domain} does not use. {mend}"
            yield Finding("import", one.file, one.line, said)


def _reaches(workspace: Workspace, start: str, goal: str) -> bool:
    seen, waiting = {start}, [start]
    while waiting:
        new = set(workspace.domains[waiting.pop()].uses) - seen
        seen |= new
        waiting += new
    return goal in seen
