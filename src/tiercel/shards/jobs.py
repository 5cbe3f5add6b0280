"""Sorts runs into jobs, and names what is missing, doubled or odd. A job is all the shards of one command."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from tiercel.config.model import Workspace
from tiercel.errors import EvidenceError, TiercelError
from tiercel.graph.cells import in_cell, without_picks
from tiercel.graph.plan import Plan, plan
from tiercel.shards.parts import Part
from tiercel.words import sentence, some

Job = list[Part]


class _Terms(NamedTuple):
    """What the shards of a job have in common, each as a message shows it."""

    selection: str
    projects: str
    options: str
    replica: str
    shards: str
    durations: str


_OTHER = _Terms(
    "another selection",
    "other projects",
    "other options",
    "another name",
    "another number of shards",
    "other durations",
)


def listing(names: Sequence[str]) -> str:
    return some(names, 8)


def sort_into_jobs(parts: Sequence[Part], lost: Collection[tuple[int, int]]) -> tuple[list[Job], list[str]]:
    """The jobs and their flaws. `lost` are the shards that are known to be damaged, so are not called missing."""
    groups: defaultdict[_Terms, dict[int, Part]] = defaultdict(dict)
    flaws = []
    for part in parts:
        first = groups[_terms(part)].setdefault(part.index, part)
        if first is not part:
            flaws.append(f"{sentence(part)} is a duplicate of {first}.")
    jobs = {terms: [group[index] for index in sorted(group)] for terms, group in groups.items()}
    short = sorted((terms for terms, job in jobs.items() if len(job) < job[0].count), key=lambda one: -len(jobs[one]))
    if short:
        usual, count = jobs[short[0]], jobs[short[0]][0].count
        seen = {*lost, *((part.index, part.count) for terms in short for part in jobs[terms])}
        for terms in short[1:]:
            what, theirs, ours = next(one for one in zip(_OTHER, terms, short[0], strict=True) if one[1] != one[2])
            flaws += [
                f"{sentence(part)} was made with {what} than {usual[0]}: {theirs}, not {ours}."
                for part in jobs.pop(terms)
            ]
        if missing := [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in seen]:
            subject = f"Shards {listing(missing)} are" if missing[1:] else f"Shard {missing[0]} is"
            flaws.append(f'{subject} missing, of the run of "{" ".join(usual[0].manifest.selector)}".')
    return list(jobs.values()), [*flaws, *_disagreements(list(jobs.values()))]


def _disagreements(jobs: list[Job]) -> Iterator[str]:
    first: dict[tuple[str, ...], Part] = {}
    for part, *_ in jobs:
        if (same := first.setdefault(_terms(part)[:4], part)) is not part:
            yield f"{sentence(part)} is a duplicate: the job of {same} ran the same tests."
    measured = {job[0].manifest.options.measures: job[0] for job in jobs}
    if len(measured) > 1:
        yield f"{sentence(measured[False])} measured no coverage, and {measured[True]} did."


def _terms(part: Part) -> _Terms:
    manifest, options, seal = part.manifest, part.manifest.options, part.seal
    words = [f"PYTEST_ADDOPTS:{seal.addopts}"] if seal and seal.addopts else []
    options = structs.replace(options, coverage=options.measures)
    words += options.arguments(options.given(shards="same"))
    return _Terms(
        selection=f'"{shlex.join(_selectors(part, ""))}"' + f" in {manifest.folder}" * (manifest.folder != "."),
        projects=",".join(part.projects) or "none",
        options=shlex.join(words).replace(f"{part.origin}/", "") or "none",
        replica=part.replica,
        shards=str(part.count),
        durations=(seal and seal.durations) or "none",
    )


def _selectors(part: Part, root: str) -> list[str]:
    return [word.replace(f"{part.origin}/", root) for word in part.manifest.selector]


def plan_of(workspace: Workspace, part: Part) -> Plan:
    """What its selectors mean in this checkout."""
    try:
        cwd = workspace.root / part.manifest.folder
        return plan(workspace, _selectors(part, f"{workspace.root}{os.sep}"), cwd)
    except TiercelError as error:
        raise EvidenceError(f"{sentence(part)} was made from other code than this checkout. Here: {error}") from None


def joint_plan(workspace: Workspace, plans: Sequence[Plan]) -> Plan:
    """That of one run with all their selectors. Every cell of a matrix is owed, or a lost job would go unnoticed."""
    together = len({one.cwd for one in plans}) == 1
    words = [word for one in plans for word in (without_picks(one.selectors) if together else _from_anywhere(one))]
    return plan(workspace, list(dict.fromkeys(words)), plans[0].cwd if together else None)


def _from_anywhere(one: Plan) -> Sequence[str]:
    """Its selectors, with no path that depends on the folder where it was started."""
    named = (
        [in_cell(batch.project, target) for target in batch.targets] or [batch.project.id] for batch in one.batches
    )
    return [word for words in named for word in words] if one.narrowed else without_picks(one.selectors)
