"""Sorts runs into jobs, and names what is missing, doubled or odd. A job is all the shards of one command."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec import structs

from tiercel.config.model import Workspace
from tiercel.errors import EvidenceError, TiercelError
from tiercel.graph.cells import in_cell, without_picks
from tiercel.graph.plan import Plan, plan
from tiercel.shards.runs import StoredRun
from tiercel.words import sentence, some

Job = list[StoredRun]
_Settings = tuple[tuple[str, str], ...]
"""For each setting, what a message calls another value of it, and how it shows this one."""


def listing(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return some(names, 8)


def sort_into_jobs(runs: Sequence[StoredRun], lost: Collection[tuple[int, int]]) -> tuple[list[Job], list[str]]:
    """Returns the jobs and their flaws. The shards in `lost` are known to be damaged, so none is called missing."""
    groups: defaultdict[_Settings, dict[int, StoredRun]] = defaultdict(dict)
    flaws = []
    for run in runs:
        first = groups[_settings(run)].setdefault(run.index, run)
        if first is not run:
            flaws.append(f"{sentence(run)} is a duplicate of {first}.")
    jobs = {settings: [group[index] for index in sorted(group)] for settings, group in groups.items()}
    incomplete = sorted(
        (settings for settings, job in jobs.items() if len(job) < job[0].count),
        key=lambda settings: -len(jobs[settings]),
    )
    if incomplete:
        usual, count = jobs[incomplete[0]], jobs[incomplete[0]][0].count
        seen = {*lost, *((run.index, run.count) for settings in incomplete for run in jobs[settings])}
        for settings in incomplete[1:]:
            pairs = zip(settings, incomplete[0], strict=True)
            what, theirs, ours = next((what, theirs, ours) for (what, theirs), (_, ours) in pairs if theirs != ours)
            flaws += [
                f"{sentence(run)} was made with {what} than {usual[0]}: {theirs}, not {ours}."
                for run in jobs.pop(settings)
            ]
        if missing := [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in seen]:
            subject = f"Shards {listing(missing)} are" if missing[1:] else f"Shard {missing[0]} is"
            flaws.append(f'{subject} missing, of the run of "{" ".join(usual[0].manifest.selector)}".')
    return list(jobs.values()), [*flaws, *_disagreements(list(jobs.values()))]


def _disagreements(jobs: list[Job]) -> Iterator[str]:
    first: dict[_Settings, StoredRun] = {}
    for run, *_ in jobs:
        if (same := first.setdefault(_test_settings(run), run)) is not run:
            yield f"{sentence(run)} is a duplicate: the job of {same} ran the same tests."
    measured = {job[0].manifest.options.measures: job[0] for job in jobs}
    if len(measured) > 1:
        yield f"{sentence(measured[False])} measured no coverage, and {measured[True]} did."


def _settings(run: StoredRun) -> _Settings:
    """All that the shards of a job have in common."""
    durations = (run.seal and run.seal.durations) or "none"
    return *_test_settings(run), ("another number of shards", str(run.count)), ("other durations", durations)


def _test_settings(run: StoredRun) -> _Settings:
    """The settings that decide which tests a job runs, and how."""
    manifest, options, seal = run.manifest, run.manifest.options, run.seal
    words = [f"PYTEST_ADDOPTS:{seal.addopts}"] if seal and seal.addopts else []
    options = structs.replace(options, coverage=options.measures)
    words += options.arguments(options.given(shards="same"))
    selection = f'"{shlex.join(_selectors(run, ""))}"'
    return (
        ("another selection", selection if manifest.folder == "." else f"{selection} in {manifest.folder}"),
        ("other projects", ",".join(run.projects) or "none"),
        ("other options", shlex.join(words).replace(f"{run.origin}/", "") or "none"),
        ("another name", run.replica),
    )


def _selectors(run: StoredRun, root: str) -> list[str]:
    return [word.replace(f"{run.origin}/", root) for word in run.manifest.selector]


def plan_of(workspace: Workspace, run: StoredRun) -> Plan:
    """The plan that a run's selectors give in this checkout."""
    try:
        cwd = workspace.root / run.manifest.folder
        return plan(workspace, _selectors(run, f"{workspace.root}{os.sep}"), cwd)
    except TiercelError as error:
        raise EvidenceError(f"{sentence(run)} was made from other code than this checkout. Here: {error}") from None


def joint_plan(workspace: Workspace, plans: Sequence[Plan]) -> Plan:
    """The plan of one run with all their selectors. It has every cell of a matrix, so that a lost job is noticed."""
    together = len({planned.cwd for planned in plans}) == 1
    words = [
        word
        for planned in plans
        for word in (without_picks(planned.selectors) if together else _from_anywhere(planned))
    ]
    return plan(workspace, list(dict.fromkeys(words)), plans[0].cwd if together else None)


def _from_anywhere(planned: Plan) -> Sequence[str]:
    """A plan's selectors, with no path that depends on the folder where it was started."""
    named = (
        [in_cell(batch.project, target) for target in batch.targets] or [batch.project.id] for batch in planned.batches
    )
    return [word for words in named for word in words] if planned.narrowed else without_picks(planned.selectors)
