"""Shares a plan's test files among shards, and gives the part that one of them runs.

Only the configuration, the tree and the recorded durations decide the split, so every shard computes the same one.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from msgspec import structs

from tiercel.config.model import Project, Workspace, reachable
from tiercel.config.options import Options
from tiercel.config.pytest_files import has_test_name
from tiercel.graph import events
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.share import Share
from tiercel.shards import durations
from tiercel.shards.durations import FORK_MS, Durations
from tiercel.tree import relative, walk, within
from tiercel.words import some

EMPTY = "This shard holds no test. The merge needs its run folder all the same."
_OPENING_MS = 300
"""What it costs a shard to start pytest for one more project."""
_COMMAND_MS = 5_000
_MS_A_KILOBYTE = 100
Split = dict[str, dict[str, int]]
"""By project and test file, its shard, from 1. A project that is not split has one entry, under its id."""


class Shard:
    """One shard's `plan`. It lacks the projects of which the shard holds nothing, so they need no environment."""

    def __init__(self, whole: Plan, options: Options) -> None:
        assert options.shard
        index, count = options.shard
        self.whole = whole
        self._durations_file = durations.path_of(whole.workspace, options)
        self.durations = durations.read(self._durations_file)
        self.shares = shares(balanced(weights(whole, self.durations), count, tied(whole)), index)
        """By project, which of its test files run here."""
        own = only(whole, lambda project: project.id in self.shares)
        title = f"{whole.label}, shard {index}/{count}"
        self.plan = structs.replace(own, title=title, stated=whole.stated or whole.label == "all")

    def note(self) -> events.Note:
        """How the shards were balanced, or why this one is empty."""
        if self.plan.batches:
            is_timed = self.durations.digest
            basis = os.path.relpath(self._durations_file) if is_timed else "file size, with no recorded durations"
            return events.Note("shard", f"balanced by {basis}; `tiercel merge` will report and gate the coverage")
        projects = (batch.project for batch in self.whole.batches if batch.project.runs_pytest)
        if group := next(iter(tied(self.whole)), None):
            return events.Note("warning", f"{EMPTY} {some(group)} go to one shard, because of their needs.")
        if unsplit := next((project.id for project in projects if project.isolation == "project"), None):
            hint = f'{unsplit} is one piece, as its isolation is not "file" (see parallel in the table).'
            return events.Note("warning", f"{EMPTY} {hint}")
        return events.Note("warning", EMPTY)


def only(plan: Plan, wanted: Callable[[Project], bool]) -> Plan:
    """The plan with only the wanted projects, its batches numbered anew."""
    kept = (batch for batch in plan.batches if wanted(batch.project))
    batches = tuple(structs.replace(batch, number=number) for number, batch in enumerate(kept, 1))
    return structs.replace(plan, batches=batches)


def shares(split: Split, shard: int) -> dict[str, Share]:
    """This shard's share of each project of which it holds anything."""
    held = {project: owners for project, owners in split.items() if shard in owners.values()}
    return {project: Share(shard, owners, tuple(sorted(set(owners.values())))) for project, owners in held.items()}


def tied(plan: Plan) -> list[list[str]]:
    """The groups of projects that needs join, also through tasks. A shard cannot wait for another's result."""
    workspace, planned = plan.workspace, {batch.project.id for batch in plan.batches if not batch.project.skipped}
    joins = planned | {task.id for task in plan.tasks if task.follows_tests}
    neighbours: defaultdict[str, list[str]] = defaultdict(list)
    for id in joins:
        for need in joins.intersection(workspace.needs_of(id)):
            neighbours[id].append(need)
            neighbours[need].append(id)
    groups = []
    while neighbours:
        groups.append(sorted(planned.intersection(reachable([min(neighbours)], neighbours.pop))))
    return [group for group in groups if len(group) > 1]


def balanced(milliseconds: dict[str, dict[str, int]], count: int, together: Collection[list[str]] = ()) -> Split:
    """Assigns the longest file first, each to the shard that would then end soonest.

    Each group of projects that must be `together` counts as one file.
    """
    if together:
        grouped = {id for group in together for id in group}
        totals = {group[0]: {group[0]: sum(sum(milliseconds[id].values()) for id in group)} for group in together}
        found = balanced({id: own for id, own in milliseconds.items() if id not in grouped} | totals, count)
        shards = {id: found[group[0]][group[0]] for group in together for id in group}
        return found | {id: dict.fromkeys(milliseconds[id], shard) for id, shard in shards.items()}
    split: Split = {project: {} for project in milliseconds}
    loads = [0] * count
    opened: defaultdict[str, set[int]] = defaultdict(set)
    every = ((-weight, project, name) for project, own in milliseconds.items() for name, weight in own.items())
    for negative, project, name in sorted(every):
        holders, opening = opened[project], 0 if name == project else _OPENING_MS
        load, place = min((load if place in holders else load + opening, place) for place, load in enumerate(loads))
        holders.add(place)
        loads[place] = load - negative
        split[project][name] = place + 1
    return split


def weights(plan: Plan, timings: Durations) -> dict[str, dict[str, int]]:
    """The expected milliseconds of each file. One with no record is weighed by its size, at the rate of the others."""
    workspace = plan.workspace
    recorded = {batch.project.id: timings.milliseconds.get(batch.project.id, {}) for batch in plan.batches}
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
    # A generated file is there in one checkout and not yet in another, and all must come to the same split.
    names = {name for name in names if not workspace.producer_of(workspace.root / name)} if workspace.tasks else names
    sizes = {name: os.path.getsize(path) for name in names if os.path.isfile(path := workspace.root / name)}
    is_whole = not by_file(project) or not sizes or project.id in recorded
    return {project.id: sum(sizes.values())} if is_whole else sizes
