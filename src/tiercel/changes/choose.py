"""The selectors of a run under `--changed` or `--watch`."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from tiercel.changes import history
from tiercel.changes.narrowing import affected, narrowed
from tiercel.changes.reach import Affected
from tiercel.config.model import Workspace
from tiercel.config.schema.gates import Gates
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan
from tiercel.graph.selectors import NONE, named, numbered
from tiercel.store import Store


def choose(
    selectors: Sequence[str], cwd: Path, ref: str | None, without: Collection[str] = (), *, gated: bool = False
) -> tuple[tuple[str, ...], str]:
    """The selectors, narrowed to what changed since `ref` and less the projects `without`, and a line about it.

    With no `ref` nothing is asked of git. A run that is `gated` holds whole domains where the table has floors.
    """
    workspace = load(cwd)
    chosen, note = tuple(selectors), ""
    if ref is not None:
        names = history.changed_paths(workspace.root, _base(workspace, ref))
        found, why = affected(workspace, names, Store(workspace.store_dir))
        if gated and _has_floors(workspace.table.gates):  # or a change that only removes tests would pass them
            found |= Affected(frozenset(workspace.projects[id].domain for id in found.projects))
        chosen = _narrowed(workspace, chosen, cwd, found)
        verdict = "nothing is affected" if chosen == (NONE,) else " ".join(chosen)
        note = f"since {ref}: {verdict} ({why})"
    if not workspace.projects.keys().isdisjoint(without):
        others = Affected(projects=frozenset(workspace.projects.keys() - without))
        chosen = _narrowed(workspace, chosen, cwd, others)
    return chosen, note


def scope(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Plan:
    """The plan for these selectors; for the number of a case, that for its project."""
    return plan(workspace, selectors[:1] if numbered(workspace, selectors) else selectors, cwd)


def _has_floors(gates: Gates) -> bool:
    return any((gates.statements, gates.branches, gates.baseline, gates.levels, gates.domains, gates.paths))


def _narrowed(workspace: Workspace, selectors: tuple[str, ...], cwd: Path, to: Affected) -> tuple[str, ...]:
    planned = scope(workspace, selectors, cwd)
    words = narrowed(planned, to)
    return selectors if words == planned.selectors and selectors else words


def _base(workspace: Workspace, ref: str) -> str:
    try:
        return history.base(workspace.root, ref)
    except TiercelError as error:
        if ref.partition(",")[0] in named(workspace) or os.path.exists(ref.partition("::")[0]):
            raise TiercelError(f"{error}\nA selector goes first: tiercel test {ref} --changed") from None
        raise
