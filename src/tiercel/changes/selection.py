"""The selectors of a run under `--changed` or `--watch`, from the paths that changed."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from tiercel.agent import log
from tiercel.changes import history
from tiercel.changes.impact import Affected, Impact
from tiercel.config.model import CHECKS, Workspace
from tiercel.config.schema import Gates
from tiercel.errors import TiercelError
from tiercel.graph.cells import in_cell
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan
from tiercel.graph.selectors import NONE, named, numbered
from tiercel.store import Store
from tiercel.tree import relative


def choose(
    selectors: Sequence[str], cwd: Path, ref: str | None, without: Collection[str] = (), *, gated: bool = False
) -> tuple[tuple[str, ...], str]:
    """The selectors, narrowed to what changed since `ref` and less the projects `without`, and a line about it.

    With no `ref` nothing is asked of git. A run that is `gated` holds whole domains where thresholds are set.
    """
    workspace = load(cwd)
    chosen, note = tuple(selectors), ""
    if ref is not None:
        names = history.changed_paths(workspace.root, _base(workspace, ref))
        found, why = affected(workspace, names, Store(workspace.store_dir))
        if gated and _has_thresholds(workspace.config.gates):  # or a change that only removes tests would pass them
            found |= Affected(frozenset(workspace.projects[id].domain for id in found.projects))
        chosen = _narrowed_selectors(workspace, chosen, cwd, found)
        verdict = "nothing is affected" if chosen == (NONE,) else " ".join(chosen)
        note = f"since {ref}: {verdict} ({why})"
    if not workspace.projects.keys().isdisjoint(without):
        others = Affected(projects=frozenset(workspace.projects.keys() - without))
        chosen = _narrowed_selectors(workspace, chosen, cwd, others)
    return chosen, note


def scope(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Plan:
    """The plan for these selectors; for the number of a case, that for its project."""
    return plan(workspace, selectors[:1] if numbered(workspace, selectors) else selectors, cwd)


def _has_thresholds(gates: Gates) -> bool:
    return any((gates.statements, gates.branches, gates.baseline, gates.levels, gates.domains, gates.paths))


def _narrowed_selectors(workspace: Workspace, selectors: tuple[str, ...], cwd: Path, to: Affected) -> tuple[str, ...]:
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


def affected(workspace: Workspace, names: Collection[str], store: Store) -> tuple[Affected, str]:
    """What these paths select, and in a few words why."""
    impact = Impact(workspace, store, [name for name in names if not os.path.lexists(workspace.root / name)])
    changed = [name for name in names if not impact.owners.is_output(name) or impact.owners.may_be_a_fixture(name)]
    found = impact.of(changed)
    if workspace.config.checks and (found.domains or found.projects):
        found |= Affected(frozenset({CHECKS}))
    why = f"{len(changed):,} changed paths" if len(changed) > 1 else "".join(changed) or "no change"
    if found.everything and len(changed) > 1:
        why += f"; {next(name for name in changed if impact.of_path(name).everything)} selects all"
    log.debug("%s: selects %s", why, found)
    return found, why


def narrowed(planned: Plan, to: Affected) -> tuple[str, ...]:
    """Selectors for the part of the plan that is affected: whole domains where they can be, for their gates."""
    workspace = planned.workspace
    batches = [batch for batch in planned.batches if to.holds(batch.project)]
    if len(batches) == len(planned.batches) and (to.everything or to.domains.issuperset(planned.domains)):
        return planned.selectors
    if batches and len(batches) == len(planned.batches) and planned.stated:
        return planned.selectors
    names = named(workspace)
    whole = {batch.project.id for batch in batches if not batch.targets}
    counts = Counter(workspace.projects[id].domain for id in whole)
    domains = [name for name in planned.domains if counts[name] == len(names[name])]
    words = [name for name in domains if counts[name] or (planned.whole and name in to.domains)]
    for index, project in enumerate(workspace.projects.values(), 1):
        if project.id in whole and project.domain not in domains:
            # A level's name also stands for its areas, and an index does not.
            words.append(project.id if all(meant.id in whole for meant in names[project.id]) else str(index))
    targets = [in_cell(batch.project, _spelled(target, planned)) for batch in batches for target in batch.targets]
    return (*([",".join(words)] if words else []), *dict.fromkeys(targets)) or (NONE,)


def _spelled(target: str, planned: Plan) -> str:
    path, colons, case = target.partition("::")
    name = relative(path, planned.cwd)
    return f"{name if '/' in name else f'./{name}'}{colons}{case}"
