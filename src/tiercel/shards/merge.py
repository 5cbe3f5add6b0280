"""What `tiercel merge` was given: the run that its folders add up to, and the flaws that keep that from being whole."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct, structs

from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.options import DEFAULTS, Options, names
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.arcs import SUFFIX
from tiercel.evidence.results import BatchResult, Problem
from tiercel.evidence.task_record import TASKS
from tiercel.graph.plan import Batch, plan
from tiercel.shards import combine
from tiercel.shards.checkout import Checkout, python_version
from tiercel.shards.jobs import Job, joint_plan, listing, plan_of, sort_into_jobs
from tiercel.shards.runs import ProjectEvidence, StoredRun, UnusableRun, find_runs
from tiercel.shards.shard import only
from tiercel.tree import within
from tiercel.words import sentence

_IMPACT_HINT = " If no test needs what it lacks, say so in an `impact` rule with selects = []."
_TASK_HINT = (
    " The task {} must make the same code in every checkout. All that imports that code must need the task, and what"
    " is committed of it must be up to date."
)


class JoinedProject(Struct):
    """A project's combined result, and what each run contributed."""

    result: BatchResult
    sources: list[ProjectEvidence]


class MergeInput:
    """The runs to merge. Each check adds what it finds to `flaws`, and any flaw fails the merge."""

    def __init__(
        self, workspace: Workspace, named: Sequence[Path], expect: Sequence[str], replicas: Mapping[str, Path]
    ) -> None:
        """Raises `EvidenceError` if no run is usable."""
        sources = [
            *((folder, "") for folder in find_runs(named)),
            *((folder, name) for name, folder in replicas.items()),
        ]
        self.folders = [folder for folder, _ in sources]
        runs: list[StoredRun] = []
        unusable: list[UnusableRun] = []
        for folder, replica in sources:
            try:
                runs.append(StoredRun(folder, replica))
            except UnusableRun as error:
                unusable.append(error)
        self.flaws = list(map(str, unusable))
        if not runs:
            raise EvidenceError("\n".join(self.flaws) or "There is no run to merge.")
        self._workspace = workspace = _with_skipped_projects(workspace, runs)
        self._jobs, flaws = sort_into_jobs(runs, {error.shard for error in unusable if error.shard})
        log.debug("%d runs make %d jobs", len(runs), len(self._jobs))
        self.flaws += flaws
        self.details = {f"{sentence(run)}: {fault.message}": fault.detail for run in runs for fault in _faults(run)}
        """For some of the flaws, the end of a log."""
        self.flaws += self.details
        plans = [plan_of(workspace, job[0]) for job in self._jobs]
        self._targeted = [{batch.project.id for batch in own.batches if batch.targets} for own in plans]
        self._expected = bool(expect)
        expected = plan(workspace, expect, Path.cwd()) if expect else joint_plan(workspace, plans)
        selected = {id for run in self.runs for id in run.projects}
        self.plan = only(expected, lambda project: project.id in selected or not project.advisory)

    @property
    def runs(self) -> list[StoredRun]:
        return [run for job in self._jobs for run in job]

    @cached_property
    def wheels(self) -> set[str]:
        """Projects whose data names a wheel's files. Only an environment with that wheel knows their sources."""
        projects = self._workspace.projects
        return {
            id
            for run in self.runs
            for id, evidence in run.evidence.items()
            if id in projects and projects[id].env.install == "wheel" and run.manifest.options.env != "current"
            if any(suffix != SUFFIX for suffix, _ in evidence.data)
        }

    def options(self, own: Options) -> Options:
        """The merge's options: its `own`, except that those which decided the results are taken from the runs."""
        theirs = [job[0].manifest.options for job in self._jobs]
        values = {name: {getattr(options, name) for options in theirs} for name in names(merge="runs")}
        agreed = {name: found.pop() if len(found) == 1 else getattr(DEFAULTS, name) for name, found in values.items()}
        agreed["coverage"] = any(options.measures for options in theirs)
        bases = sorted({options.base for options in theirs if options.base})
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
            for run in list(job):
                if differing := checkout.differences(run, code := run.code()):
                    which = f"{listing(differing)} {'differ' if differing[1:] else 'differs'}"
                    lacks_only_data = all(name not in code and checkout.is_data(name) for name in differing)
                    hint = _IMPACT_HINT if lacks_only_data else ""
                    if all(tasks := [checkout.producer(name) or "" for name in differing]):
                        hint = _TASK_HINT.format(tasks[0])
                    self.flaws.append(f"{sentence(run)} was made from other code than this checkout: {which}.{hint}")
                    job.remove(run)
                elif not run.tasks and self._needed_a_task(run):
                    self.flaws.append(f"{sentence(run)} is not whole: it has no {TASKS}.")

    def _needed_a_task(self, run: StoredRun) -> bool:
        ran = (id for id, evidence in run.evidence.items() if evidence.result.status == "passed")
        return any(need in self._workspace.tasks for id in ran for need in self._workspace.needs_of(id))

    def check_pythons(self, pythons: Mapping[str, Path]) -> None:
        """Refuses another version of Python than the one that ran the tests, since it counts statements differently."""
        for run in self.runs:
            for id in (id for id, evidence in run.evidence.items() if evidence.data and id in pythons):
                ours = python_version(pythons[id])
                # A .python-version or a requires-python may have chosen another Python than Tiercel's.
                is_tiercels = not self._workspace.projects[id].env.python and ours == "{}.{}".format(*sys.version_info)
                usual = run.manifest.options.env == "current" or is_tiercels
                theirs = run.seal.pythons.get(id) if run.seal else usual and run.manifest.python
                if theirs and theirs != ours:
                    raise TiercelError(
                        f"{sentence(run)} ran {id} on Python {theirs}, and here it has Python {ours}, which counts "
                        f"statements differently. Merge on Python {theirs}, or set env.python in the table."
                    )

    def join(self, *, filtered: bool = False) -> dict[str, JoinedProject]:
        """Combines the runs, for each project that any holds. With `filtered`, a filter may leave tests out."""
        sound = not self.flaws  # otherwise gaps follow from a flaw that has been named
        results: defaultdict[str, list[tuple[str, BatchResult]]] = defaultdict(list)
        sources: defaultdict[str, list[ProjectEvidence]] = defaultdict(list)
        entire: set[str] = set()
        for job, targeted in zip(self._jobs, self._targeted, strict=True):
            for id, holders in _holders(job).items():
                result, flaws = combine.of_shards(id, holders)
                if sound:
                    self.flaws += flaws
                self._localise(result, holders[0].origin)
                for piece in result.pieces:
                    piece.filtered |= id in targeted
                entire |= {id} - targeted
                results[id].append((holders[0].replica, result))
                sources[id] += [run.evidence[id] for run in holders]
        joined = {id: JoinedProject(_combine(results[id]), sources[id]) for id in results}
        if sound:
            self._check_selection(set(results), entire)
        if self._expected and not filtered and not self.flaws:
            whole = (batch.project.id for batch in self.plan.batches if not batch.targets)
            passed = (id for id in whole if joined[id].result.status == "passed")
            if short := [id for id in passed if not combine.ran_every_test([result for _, result in results[id]])]:
                self.flaws.append(
                    f'"{self.plan.label}" is expected, but the runs filtered out tests of {listing(short)}. A job is '
                    "missing, or had a filter that was not meant: -k, pytest's arguments or PYTEST_ADDOPTS."
                )
        return joined

    def _check_selection(self, present: set[str], entire: set[str]) -> None:
        """Compares the plan with the projects that the runs hold at all, and those that a job ran whole."""

        def lacks(batch: Batch) -> bool:
            return batch.project.id not in (entire if self._expected and not batch.targets else present)

        projects = self._workspace.projects
        if present and present.isdisjoint(projects) and any(project.implicit for project in projects.values()):
            self.flaws.append(
                f"The runs call their project {listing(sorted(present))}, and here it is {listing(list(projects))}: "
                "with no table and no package name it is named after its folder. Write a table with `tiercel init`."
            )
            return
        if lacking := [batch.project.id for batch in self.plan.batches if lacks(batch)]:
            hint = "" if self._expected else " If that is meant, name what they do hold with --expect."
            self.flaws.append(f'No run holds all of {listing(lacking)}, which "{self.plan.label}" selects.{hint}')
        if extra := sorted(present - {batch.project.id for batch in self.plan.batches}):
            self.flaws.append(f'The runs hold {listing(extra)}, which "{self.plan.label}" does not select.')

    def _localise(self, result: BatchResult, origin: str) -> None:
        """Maps a result's paths into this workspace, and drops the rest, so that no foreign path is read or written."""
        root = self._workspace.root
        starts = (root / os.path.relpath(start, origin) for start in result.asked.usual_starts if start)
        inside = [path for start in starts if within(Path(path := os.path.normpath(start)), [root])]
        result.asked = structs.replace(result.asked, junit=None, usual_starts=inside)


def _faults(run: StoredRun) -> list[Problem]:
    """What failed outside its batches. Without a seal, only its tasks' results tell."""
    if run.seal:
        return run.seal.problems
    failed = (task for task in run.tasks if task.status not in ("passed", "blocked", "pending"))
    return [Problem(f"The task {task.name} ended as {task.status}.") for task in failed]


def _with_skipped_projects(workspace: Workspace, runs: Sequence[StoredRun]) -> Workspace:
    """The workspace in which a project that this platform skips counts, if it ran on another."""
    measured = {id for run in runs for id, evidence in run.evidence.items() if evidence.data}
    ran = {id: structs.replace(workspace.projects[id], skipped=None) for id in measured & workspace.projects.keys()}
    return structs.replace(workspace, projects=workspace.projects | ran)


def _combine(results: list[tuple[str, BatchResult]]) -> BatchResult:
    if all(replica for replica, _ in results):
        return combine.of_replicas(dict(results))
    return combine.of_jobs([result for _, result in results])


def _holders(job: Job) -> dict[str, list[StoredRun]]:
    found = defaultdict(list)
    for run in job:
        for id in run.evidence:
            found[id].append(run)
    return found
