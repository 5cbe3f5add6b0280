"""What the tables of gates and of the audit name must exist."""

from __future__ import annotations

import os

from tiercel.config import globs, paths
from tiercel.config.checks import owners
from tiercel.config.model import LEVELS, Workspace
from tiercel.config.names import check_known
from tiercel.config.reading import TableError, subkey
from tiercel.config.schema.gates import Audit


def check_gates(workspace: Workspace) -> None:
    gates = workspace.table.gates
    for level in gates.levels:
        check_known(level, LEVELS, "gates.levels", "a level")
    for domain in gates.domains:
        check_known(domain, owners(workspace), "gates.domains", "a domain")
    for pattern in gates.paths:
        # Every command loads the table, so a pattern that is plainly sound is not followed to its end.
        plain = not os.path.isabs(pattern) and ".." not in pattern
        if not (plain and any(globs.find(workspace.root, pattern))):
            paths.expand(workspace.root, [pattern], "gates.paths")
    paths.expand(workspace.root, gates.not_sources, "gates.not-sources")
    for kind, sections in (("levels", gates.levels), ("domains", gates.domains), ("paths", gates.paths)):
        for name, floors in sections.items():
            if floors.statements is None and floors.branches is None:
                raise TableError(subkey(f"gates.{kind}", name), 'sets no floor. Give it "statements" or "branches".')
    if gates.baseline is not None:
        path = paths.inside(workspace.root, gates.baseline, "gates.baseline")
        if path.suffix != ".json":
            raise TableError("gates.baseline", f'names "{gates.baseline}", but must name a .json file.')
    elif gates.patch == "baseline":
        raise TableError("gates.patch", 'is "baseline", but there is none. Set baseline = "coverage/baseline.json".')
    audit = workspace.table.audit
    if not audit.mirror and audit != Audit():
        key = "exceptions" if audit.exceptions else "mirror-levels"
        raise TableError(f"audit.{key}", "has no effect without mirror = true. Set that, or take it out.")
    for level in audit.mirror_levels:
        check_known(level, LEVELS, "audit.mirror-levels", "a level")
