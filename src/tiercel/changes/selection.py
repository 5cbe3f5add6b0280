"""The selectors or the tasks of a run under `--changed` or `--watch`, from the paths that changed."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec import Struct, structs

from tiercel.agent import log
from tiercel.changes import history
from tiercel.changes.impact import Affected, Impact
from tiercel.changes.tasks import ReadsOf, TaskImpact
from tiercel.config.model import CHECKS, TASK, Workspace
from tiercel.config.schema import Gates
from tiercel.errors import TiercelError
from tiercel.graph.cells import in_cell
from tiercel.graph.plan import Plan, plan
from tiercel.graph.selectors import NONE, named, numbered
from tiercel.store import Store
from tiercel.tree import relative
from tiercel.words import some

_MOST_NAMED = 20


class Change(Struct, frozen=True):
    """Some changed paths, relative to the workspace."""

    names: Collection[str]
    was_there: Callable[[str], bool]
    """Whether a file or folder existed before."""


def choose(
    workspace: Workspace,
    selectors: Sequence[str],
    cwd: Path,
    ref: str | None,
    reads_of: ReadsOf,
    without: Collection[str] = (),
    *,
    gated: bool = False,
) -> tuple[tuple[str, ...], str]:
    """The selectors, narrowed to what changed since `ref` and less the projects `without`, and a line about it.

    With no `ref` nothing is asked of git. A run that is `gated` holds whole domains where thresholds are set.
    """
    chosen, note = tuple(selectors), ""
    if ref is not None:
        found, why = affected(plan(workspace, ["all"]), _since(workspace, ref), reads_of)
        if gated and _has_thresholds(workspace.config.gates):  # or a change that only removes tests would pass them
            found |= Affected(frozenset(workspace.projects[id].domain for id in found.projects))
        chosen = _narrowed_selectors(workspace, chosen, cwd, found)
        verdict = "nothing is affected" if chosen == (NONE,) else " ".join(chosen)
        note = f"since {ref}: {verdict} ({why})"
    if not workspace.projects.keys().isdisjoint(without):
        others = Affected(projects=frozenset(workspace.projects.keys() - without))
        chosen = _narrowed_selectors(workspace, chosen, cwd, others)
    return chosen, note


def choose_tasks(planned: Plan, ref: str, reads_of: ReadsOf) -> tuple[list[str], str]:
    """The names of those of the plan's goals that the changes since `ref` reach, and a line about it."""
    found, why = affected(planned, _since(planned.workspace, ref), reads_of)
    names = [id.removeprefix(TASK) for id in planned.goals if id in found.tasks]
    return names, f"since {ref}: {some(names, _MOST_NAMED) or 'nothing is affected'} ({why})"


def scope(workspace: Workspace, selectors: Sequence[str], cwd: Path) -> Plan:
    """The plan for these selectors; for the number of a case, that for its project."""
    return plan(workspace, selectors[:1] if numbered(workspace, selectors) else selectors, cwd)


def _has_thresholds(gates: Gates) -> bool:
    return any((gates.statements, gates.branches, gates.baseline, gates.levels, gates.domains, gates.paths))


def _narrowed_selectors(workspace: Workspace, selectors: tuple[str, ...], cwd: Path, to: Affected) -> tuple[str, ...]:
    planned = scope(workspace, selectors, cwd)
    words = narrowed(planned, to)
    return selectors if words == planned.selectors and selectors else words


def _since(workspace: Workspace, ref: str) -> Change:
    try:
        base = history.base(workspace.root, ref)
    except TiercelError as error:
        if ref.partition(",")[0] in workspace.config.tasks:
            raise TiercelError(f"{error}\nA task goes first: tiercel run {ref} --changed") from None
        if ref.partition(",")[0] in named(workspace) or os.path.exists(ref.partition("::")[0]):
            raise TiercelError(f"{error}\nA selector goes first: tiercel test {ref} --changed") from None
        raise
    before = cache(partial(history.paths_in, workspace.root, base))
    return Change(history.changed_paths(workspace.root, base), lambda name: name in before())


def affected(planned: Plan, change: Change, reads_of: ReadsOf) -> tuple[Affected, str]:
    """What a change selects, in the plan and beyond it, and in a few words why."""
    workspace, names = planned.workspace, change.names
    gone = [name for name in names if not os.path.lexists(workspace.root / name)]
    impact = Impact(workspace, Store(workspace.store_dir), gone)
    changed = [name for name in names if not impact.owners.is_output(name) or impact.owners.may_be_a_fixture(name)]
    has_tests = bool(planned.batches or not planned.goals)
    found = direct = _with_checks(workspace, impact.of(changed)) if has_tests else Affected()
    if changed and workspace.tasks and (planned.goals or not found.everything):
        # A task that only other projects need may reach these too, as through the checks.
        wider = structs.replace(plan(workspace, ["all"]), goals=planned.goals) if has_tests else planned
        tasks = TaskImpact(impact, changed, wider.tasks, reads_of, change.was_there, has_tests=has_tests)
        while (more := _with_checks(workspace, tasks.widened(found))) != found:
            found = more
    why = f"{len(changed):,} changed paths" if len(changed) > 1 else "".join(changed) or "no change"
    if direct.everything and len(changed) > 1:
        why += f"; {next(name for name in changed if impact.of_path(name).everything)} selects all"
    if found.tasks and not planned.goals:
        why += f"; through {some(sorted(id.removeprefix(TASK) for id in found.tasks))}"
    log.debug("%s: selects %s", why, found)
    return found, why


def _with_checks(workspace: Workspace, found: Affected) -> Affected:
    joins = workspace.config.checks and (found.domains or found.projects)
    return found | Affected(frozenset({CHECKS})) if joins else found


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
