"""From changed paths to the selectors that `tiercel test` takes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection

from tiercel.changes.reach import Affected, Reach
from tiercel.config.checks import CHECKS
from tiercel.config.model import Workspace
from tiercel.graph.cells import in_cell
from tiercel.graph.plan import Plan
from tiercel.graph.selectors import NONE, named
from tiercel.store import Store
from tiercel.tree import relative


def affected(workspace: Workspace, names: Collection[str], store: Store) -> tuple[Affected, str]:
    """What these paths select, and in a few words why."""
    reach = Reach(workspace, store, [name for name in names if not os.path.lexists(workspace.root / name)])
    changed = [name for name in names if not reach.places.is_output(name) or reach.places.may_be_a_fixture(name)]
    found = reach.of(changed)
    if workspace.table.checks and (found.domains or found.projects):
        found |= Affected(frozenset({CHECKS}))
    why = f"{len(changed):,} changed paths" if len(changed) > 1 else "".join(changed) or "no change"
    if found.everything and len(changed) > 1:
        why += f"; {next(name for name in changed if reach.of_path(name).everything)} selects all"
    return found, why


def narrowed(plan: Plan, to: Affected) -> tuple[str, ...]:
    """Selectors for the part of the plan that is affected: whole domains where they can be, for their gates."""
    workspace = plan.workspace
    batches = [batch for batch in plan.batches if to.holds(batch.project)]
    if len(batches) == len(plan.batches) and (to.everything or to.domains.issuperset(plan.domains)):
        return plan.selectors
    if batches and len(batches) == len(plan.batches) and plan.stated:
        return plan.selectors
    names = named(workspace)
    whole = {batch.project.id for batch in batches if not batch.targets}
    counts = Counter(workspace.projects[id].domain for id in whole)
    domains = [name for name in plan.domains if counts[name] == len(names[name])]
    words = [name for name in domains if counts[name] or (plan.whole and name in to.domains)]
    for index, project in enumerate(workspace.projects.values(), 1):
        if project.id in whole and project.domain not in domains:
            # A level's name also stands for its areas, and an index does not.
            words.append(project.id if all(one.id in whole for one in names[project.id]) else str(index))
    targets = [in_cell(batch.project, _spelled(target, plan)) for batch in batches for target in batch.targets]
    return (*([",".join(words)] if words else []), *dict.fromkeys(targets)) or (NONE,)


def _spelled(target: str, plan: Plan) -> str:
    path, colons, case = target.partition("::")
    name = relative(path, plan.cwd)
    return f"{name if '/' in name else f'./{name}'}{colons}{case}"
