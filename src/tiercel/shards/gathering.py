"""Everything that a merge was given: the run that it adds up to, and the flaws that keep it from being whole."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from tiercel.config.model import Workspace
from tiercel.config.options import Options, names
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.arcs import SUFFIX
from tiercel.evidence.results import BatchResult
from tiercel.graph.plan import Batch, plan
from tiercel.shards import uniting
from tiercel.shards.code import Checkout, python_version
from tiercel.shards.jobs import Job, joint_plan, listing, plan_of, sort_into_jobs
from tiercel.shards.parts import Held, Part, Unusable, find
from tiercel.shards.split import only
from tiercel.tree import within
from tiercel.words import sentence

_EXCUSE = " If no test needs what it lacks, say so in an `impact` rule with selects = []."


class Joined(Struct):
    result: BatchResult
    sources: list[Held]


class Gathered:
    def __init__(
        self, workspace: Workspace, named: Sequence[Path], expect: Sequence[str], replicas: Mapping[str, Path]
    ) -> None:
        """Raises `EvidenceError` if there is not one run to go by."""
        sought = [*((folder, "") for folder in find(named)), *((folder, name) for name, folder in replicas.items())]
        self.folders = [folder for folder, _ in sought]
        parts: list[Part] = []
        unusable: list[Unusable] = []
        for folder, replica in sought:
            try:
                parts.append(Part(folder, replica))
            except Unusable as error:
                unusable.append(error)
        self.flaws = list(map(str, unusable))
        if not parts:
            raise EvidenceError("\n".join(self.flaws) or "There is no run to merge.")
        self._workspace = workspace = _as_they_ran(workspace, parts)
        self._jobs, flaws = sort_into_jobs(parts, {error.shard for error in unusable if error.shard})
        self.flaws += flaws
        self.flaws += [f"{sentence(part)}: {one.message}" for part in parts if part.seal for one in part.seal.problems]
        plans = [plan_of(workspace, job[0]) for job in self._jobs]
        self._targeted = [{batch.project.id for batch in one.batches if batch.targets} for one in plans]
        self._expected = bool(expect)
        owed = plan(workspace, expect, Path.cwd()) if expect else joint_plan(workspace, plans)
        selected = {id for part in self.parts for id in part.projects}
        self.plan = only(owed, lambda project: project.id in selected or not project.advisory)

    @property
    def parts(self) -> list[Part]:
        return [part for job in self._jobs for part in job]

    @property
    def wheels(self) -> set[str]:
        """Projects whose data names a wheel's files. Only an environment with that wheel knows their sources."""
        projects = self._workspace.projects
        return {
            id
            for part in self.parts
            for id, held in part.held.items()
            if id in projects and projects[id].env.install == "wheel" and part.manifest.options.env != "current"
            if any(suffix != SUFFIX for suffix, _ in held.data)
        }

    def options(self, own: Options) -> Options:
        """What decided the results is the runs'. What reports them is the merge's own."""
        theirs = [job[0].manifest.options for job in self._jobs]
        values = {name: {getattr(one, name) for one in theirs} for name in names(merge="runs")}
        agreed = {name: found.pop() if len(found) == 1 else getattr(Options(), name) for name, found in values.items()}
        agreed["coverage"] = any(one.measures for one in theirs)
        bases = sorted({one.base for one in theirs if one.base})
        if len(bases) > 1 and not own.base:
            raise TiercelError(f"The runs have different bases ({listing(bases)}). Choose one with --base.")
        if own.env == "current" and self.wheels:
            raise TiercelError(
                f"The coverage of {listing(sorted(self.wheels))} is of a wheel, which the merge has to build again. "
                "Leave out --env current, or run that job with --shard 1/1."
            )
        return structs.replace(own, **agreed, base=own.base or next(iter(bases), None), shard=None, resume=False)

    def compare(self, checkout: Checkout) -> None:
        """Leaves out the runs of other code, since their results say nothing of this."""
        for job in self._jobs:
            for part in list(job):
                large, commit = (part.seal.large, part.seal.commit) if part.seal else ({}, None)
                if differing := checkout.differences(code := part.code(), large, commit):
                    which = f"{listing(differing)} {'differ' if differing[1:] else 'differs'}"
                    hint = _EXCUSE * all(name not in code and checkout.is_data(name) for name in differing)
                    self.flaws.append(f"{sentence(part)} was made from other code than this checkout: {which}.{hint}")
                    job.remove(part)

    def check_pythons(self, pythons: Mapping[str, Path]) -> None:
        """Statements differ between versions, so sources must be analysed by the one that ran them."""
        for part in self.parts:
            for id in (id for id, held in part.held.items() if held.data and id in pythons):
                usual = part.manifest.options.env == "current" or not self._workspace.projects[id].env.python
                theirs = part.seal.pythons.get(id) if part.seal else usual and part.manifest.python
                if theirs and theirs != (ours := python_version(pythons[id])):
                    raise TiercelError(
                        f"{sentence(part)} ran {id} on Python {theirs}, and here it has Python {ours}, which counts "
                        f"statements differently. Merge on Python {theirs}, or set env.python in the table."
                    )

    def join(self, *, filtered: bool = False) -> dict[str, Joined]:
        """By project. One that no run holds is left out. `filtered` says that a filter is part of what is expected."""
        sound = not self.flaws  # otherwise gaps follow from a flaw that has been named
        results: defaultdict[str, list[tuple[str, BatchResult]]] = defaultdict(list)
        sources: defaultdict[str, list[Held]] = defaultdict(list)
        entire: set[str] = set()
        for job, targeted in zip(self._jobs, self._targeted, strict=True):
            for id, holders in _holders(job).items():
                result, flaws = uniting.of_shards(id, holders)
                self.flaws += flaws * sound
                self._localise(result, holders[0].origin)
                for piece in result.pieces:
                    piece.filtered |= id in targeted
                entire |= {id} - targeted
                results[id].append((holders[0].replica, result))
                sources[id] += [part.held[id] for part in holders]
        joined = {id: Joined(_united(results[id]), sources[id]) for id in results}
        if sound:
            self._check_selection(set(results), entire)
        if self._expected and not filtered and not self.flaws:
            whole = (batch.project.id for batch in self.plan.batches if not batch.targets)
            passed = (id for id in whole if joined[id].result.status == "passed")
            if short := [id for id in passed if not uniting.add_up([result for _, result in results[id]])]:
                self.flaws.append(
                    f'"{self.plan.label}" is expected, but the runs filtered out tests of {listing(short)}. A job is '
                    "missing, or had a filter that was not meant: -k, pytest's arguments or PYTEST_ADDOPTS."
                )
        return joined

    def _check_selection(self, held: set[str], entire: set[str]) -> None:
        def lacks(batch: Batch) -> bool:
            return batch.project.id not in (entire if self._expected and not batch.targets else held)

        projects = self._workspace.projects
        if held and held.isdisjoint(projects) and any(project.implicit for project in projects.values()):
            self.flaws.append(
                f"The runs call their project {listing(sorted(held))}, and here it is {listing(list(projects))}: with "
                "no table and no package name it is named after its folder. Write a table with `tiercel init`."
            )
            return
        if lacking := [batch.project.id for batch in self.plan.batches if lacks(batch)]:
            hint = "" if self._expected else " If that is meant, name what they do hold with --expect."
            self.flaws.append(f'No run holds all of {listing(lacking)}, which "{self.plan.label}" selects.{hint}')
        if extra := sorted(held - {batch.project.id for batch in self.plan.batches}):
            self.flaws.append(f'The runs hold {listing(extra)}, which "{self.plan.label}" does not select.')

    def _localise(self, result: BatchResult, origin: str) -> None:
        """No path of another machine is written to, and only those in the workspace are looked at."""
        root = self._workspace.root
        starts = (root / os.path.relpath(start, origin) for start in result.asked.usual_starts if start)
        inside = [path for start in starts if within(Path(path := os.path.normpath(start)), [root])]
        result.asked = structs.replace(result.asked, junit=None, usual_starts=inside)


def _as_they_ran(workspace: Workspace, parts: Sequence[Part]) -> Workspace:
    """A project that is skipped on this platform counts if it ran on another."""
    measured = {id for part in parts for id, held in part.held.items() if held.data}
    ran = {id: structs.replace(one, skipped=None) for id, one in workspace.projects.items() if id in measured}
    return structs.replace(workspace, projects=workspace.projects | ran)


def _united(results: list[tuple[str, BatchResult]]) -> BatchResult:
    if all(replica for replica, _ in results):
        return uniting.of_replicas(dict(results))
    return uniting.of_jobs([result for _, result in results])


def _holders(job: Job) -> dict[str, list[Part]]:
    found = defaultdict(list)
    for part in job:
        for id in part.held:
            found[id].append(part)
    return found
