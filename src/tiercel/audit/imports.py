"""Imports across domains that `uses` does not allow."""

from __future__ import annotations

from collections.abc import Iterator

from tiercel.audit import Finding
from tiercel.changes.imports import crossings
from tiercel.config.model import Workspace, reachable
from tiercel.store import Store


def imports(workspace: Workspace) -> Iterator[Finding]:
    """A domain may import only the domains that it names itself, and not what those use in turn."""
    for crossing in crossings(workspace, Store(workspace.store_dir)):
        if crossing.used not in workspace.domains[crossing.domain].uses:
            if crossing.domain in reachable([crossing.used], lambda name: workspace.domains[name].uses):
                fix = f"{crossing.used} uses {crossing.domain}, so move what both need into a domain of its own."
            else:
                fix = f'Add "{crossing.used}" to domains.{crossing.domain}.uses, or take the import out.'
            message = f"imports {crossing.module} from {crossing.used}, which {crossing.domain} does not use. {fix}"
            yield Finding("import", crossing.file, crossing.line, message)
