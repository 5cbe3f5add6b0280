"""Shares a plan's test files among shards.

Only the configuration, the tree and the recorded durations decide the split, so every shard computes the same one.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from tiercel.config.model import Project, Workspace
from tiercel.config.pytest_files import has_test_name
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.share import Share
from tiercel.shards.durations import FORK_MS, Durations
from tiercel.tree import relative, walk, within

_OPENING_MS = 300
"""What it costs a shard to start pytest for one more project."""
_COMMAND_MS = 5_000
_MS_A_KILOBYTE = 100


class Split(Struct):
    owners: dict[str, dict[str, int]]
    """By project and test file, its shard, from 1. A project that is not split has one entry, under its id."""
    loads: list[int]
    """The milliseconds that each shard is expected to take."""

    def share(self, project: str, shard: int) -> Share:
        owners = self.owners[project]
        return Share(shard, owners, tuple(sorted(set(owners.values()))))

    def narrowed(self, plan: Plan, shard: int) -> Plan:
        """The plan less the projects of which the shard holds nothing, so that it needs no environment for them."""
        own = only(plan, lambda project: shard in self.owners[project.id].values())
        title = f"{plan.label}, shard {shard}/{len(self.loads)}"
        return structs.replace(own, title=title, stated=plan.stated or plan.label == "all")


def only(plan: Plan, wanted: Callable[[Project], bool]) -> Plan:
    """The plan with only the wanted projects, its batches numbered anew."""
    kept = (batch for batch in plan.batches if wanted(batch.project))
    batches = tuple(structs.replace(batch, number=number) for number, batch in enumerate(kept, 1))
    return structs.replace(plan, batches=batches)


def split(plan: Plan, count: int, durations: Durations) -> Split:
    return balanced(weights(plan, durations), count)


def balanced(pieces: dict[str, dict[str, int]], count: int) -> Split:
    """Assigns the longest file first, each to the shard that would then end soonest."""
    found = Split({project: {} for project in pieces}, [0] * count)
    opened: defaultdict[str, set[int]] = defaultdict(set)
    every = ((-weight, project, name) for project, own in pieces.items() for name, weight in own.items())
    for negative, project, name in sorted(every):
        holders, opening = opened[project], 0 if name == project else _OPENING_MS
        load, place = min(
            (load if place in holders else load + opening, place) for place, load in enumerate(found.loads)
        )
        holders.add(place)
        found.loads[place] = load - negative
        found.owners[project][name] = place + 1
    return found


def weights(plan: Plan, durations: Durations) -> dict[str, dict[str, int]]:
    """The expected milliseconds of each file. One with no record is weighed by its size, at the rate of the others."""
    workspace = plan.workspace
    recorded = {batch.project.id: durations.milliseconds.get(batch.project.id, {}) for batch in plan.batches}
    sizes = {batch.project.id: _sizes(workspace, batch, recorded[batch.project.id]) for batch in plan.batches}
    known = [(own[name], sizes[id][name]) for id, own in recorded.items() for name in own if sizes[id].get(name)]
    spent, size = map(sum, zip(*known, strict=True)) if known else (_MS_A_KILOBYTE, 1000)

    def weight(project: Project, name: str) -> int:
        guess = FORK_MS + sizes[project.id][name] * spent // size if project.runs_pytest else _COMMAND_MS
        return recorded[project.id].get(name, guess)

    return {
        batch.project.id: {name: weight(batch.project, name) for name in sizes[batch.project.id]}
        for batch in plan.batches
    }


def by_file(project: Project) -> bool:
    """Whether shards split the project by file. If not, one runs it whole, so its sweep and services start once."""
    stays_whole = project.skipped or project.sweep or project.requires
    return project.runs_pytest and project.isolation == "file" and not stays_whole


def likely_files(workspace: Workspace, batch: Batch) -> Iterator[str]:
    """The batch's files that have pytest's default names for tests. pytest decides when the batch runs."""
    skip = set(map(str, (*batch.project.ignore, *workspace.outputs)))
    for top in _tops(batch):
        found = (os.path.join(here, name) for here, _, names in walk(top, skip) for name in names)
        paths = [str(top)] if top.is_file() else filter(has_test_name, found)
        yield from (relative(path, workspace.root) for path in paths if path not in skip)


def _tops(batch: Batch) -> list[Path]:
    return list({Path(target.partition("::")[0]) for target in batch.targets} or batch.project.paths)


def _sizes(workspace: Workspace, batch: Batch, recorded: dict[str, int]) -> dict[str, int]:
    project, tops = batch.project, _tops(batch)
    if not project.runs_pytest:
        return {project.id: 0}
    names = set(likely_files(workspace, batch))
    if by_file(project):
        others = recorded.keys() - names - {COLLECTION}
        names |= {name for name in others if within(Path(os.path.normpath(workspace.root / name)), tops)}
    sizes = {name: os.path.getsize(path) for name in names if os.path.isfile(path := workspace.root / name)}
    is_whole = not by_file(project) or not sizes or project.id in recorded
    return {project.id: sum(sizes.values())} if is_whole else sizes
