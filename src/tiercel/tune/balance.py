"""Makes a safe division a quick one, by what a trial took: long files are split or go first, and short ones share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

from msgspec import structs

from tiercel.evidence.results import Case
from tiercel.shards.durations import FORK_MS
from tiercel.tune.division import Division
from tiercel.tune.trials import Session, Trial

CPU_BOUND = 1.25
"""A divided project may take this many times the CPU of its one session."""
FREE_CPU_SECONDS = 5.0
"""Any division that takes no more is allowed."""
_MARGIN = 0.7
_LEAST_WORKERS = 4
"""The plan is for larger machines too."""
_LEAST_SECONDS = 0.5
_PYTEST_SECONDS = 0.25
"""To start Python and import pytest."""
_START_UPS_A_PART, _START_UPS_TO_HALVE = 5, 3
_MOST_FIRST = 6
_LONGEST_NAME = 80
_WARM_AFTER, _FEWEST_TIMED, _SHORT_SECONDS, _MOST_SLOWDOWN = 10, 30, 0.005, 1.6


def is_over_bound(project: str, reference: Trial, trial: Trial, workers: int) -> bool:
    return _share_allowed(project, reference, trial, workers) < 1


def within_bound(project: str, division: Division, reference: Trial, trial: Trial, workers: int) -> Division:
    """With fewer sessions, if the trial of this division took too much CPU."""
    sessions, share = len(trial.sessions[project]), _share_allowed(project, reference, trial, workers)
    groups = max(int(sessions * _MARGIN * share), _LEAST_WORKERS)
    is_fewer = share < 1 and groups < (sessions if division.max_groups == "none" else division.max_groups)
    return structs.replace(division, max_groups=groups) if is_fewer else division


def _share_allowed(project: str, reference: Trial, trial: Trial, workers: int) -> float:
    """How much of what the division cost is within the bound.

    A further worker's start-up and session fixtures are the price of using its core, however the files are divided.
    """
    whole, sessions = reference.results[project], trial.sessions[project]
    before, alone = {case.id: case.seconds for case in whole.cases}, reference.cpu_seconds(project)
    start_ups = (min(workers, len(sessions)) - 1) * (_PYTEST_SECONDS + whole.phases.get("start-up", 0.0))
    spent = trial.cpu_seconds(project) - sum(_fixture_seconds(session, before) for session in sessions)
    cost = spent / _slowdown(sessions, before) - alone - start_ups
    return (max(CPU_BOUND * alone, FREE_CPU_SECONDS) - alone) / max(cost, 1e-3)


def _slowdown(sessions: list[Session], before: Mapping[str, float]) -> float:
    """How much slower the machine was than for the reference. A short test is seldom interrupted."""
    cases = (case for session in sessions for case in session.result.cases[_WARM_AFTER:])
    ratios = [case.seconds / before[case.id] for case in cases if 0 < before.get(case.id, 0) < _SHORT_SECONDS]
    return min(max(median(ratios), 1 / _MOST_SLOWDOWN), _MOST_SLOWDOWN) if len(ratios) > _FEWEST_TIMED else 1.0


def balanced(project: str, division: Division, reference: Trial, apart: Trial, workers: int) -> Division:
    """`apart` has run each file in a session of its own."""
    division, sessions = within_bound(project, division, reference, apart, workers), apart.sessions[project]
    before = {case.id: case.seconds for case in reference.results[project].cases}
    repeated = sum(_fixture_seconds(session, before) for session in sessions)  # which a run would not repeat
    total = sum(session.seconds for own in apart.sessions.values() for session in own) - repeated
    fair = max(total / (2 * max(workers, _LEAST_WORKERS)), _LEAST_SECONDS)
    tied = set[str]().union(*division.groups)
    split, longest = {}, {}
    for session in (session for session in sessions if len(session.files) == 1):
        (file,), cases, phases = session.files, session.result.cases, defaultdict(float, session.result.phases)
        set_up = max(phases["first set-up"], _fixture_seconds(session, before))
        tests, start_up = phases["tests"] - set_up, FORK_MS / 1000 + phases["collection"] + set_up
        affordable = max(tests / (_START_UPS_A_PART * start_up), 2 if tests > _START_UPS_TO_HALVE * start_up else 1)
        stays_whole = file in tied or any(case.id not in before for case in cases)  # parts would disagree on the ids
        count = 1 if stays_whole else int(min(tests / (0.75 * fair), affordable))
        parts = _parts(cases, count - count % workers if count > workers else count)  # so that no worker is left idle
        split[file] = tuple(_start(earlier[-1], part[0]) for earlier, part in pairwise(parts))
        longest[file] = (session.seconds - set_up) * max(map(_seconds, parts)) / (_seconds(cases) or 1.0)
    first = sorted((file for file in longest if longest[file] >= fair / 2), key=longest.__getitem__, reverse=True)
    first = [file for file in first if longest[file] >= (2 * fair if split[file] else _LEAST_SECONDS)]
    return structs.replace(
        division,
        split={file: starts for file, starts in sorted(split.items()) if starts},
        start_first=tuple(first[:_MOST_FIRST]) if len(sessions) > workers else (),
    )


def _fixture_seconds(session: Session, before: Mapping[str, float]) -> float:
    """What it took to set up session fixtures that were there already in the one session."""
    cases = session.result.cases if session.has_costly_fixture else ()
    return max([0.0, *(case.seconds - before.get(case.id, case.seconds) for case in cases)])


def _parts(cases: Sequence[Case], count: int) -> list[list[Case]]:
    """Up to so many runs of cases that take equally long. It would sooner cut between functions than parameters."""
    parts: list[list[Case]] = [[]]
    took, rest = 0.0, _seconds(cases)
    for case in cases:
        share, reach = (took + rest) / max(1, count - len(parts) + 1), took + case.seconds / 2
        if parts[-1] and len(parts) < count and reach >= 0.9 * share and rest >= share / 4:
            start = _start(parts[-1][-1], case)
            if (reach >= share or "[" not in start) and len(start) <= _LONGEST_NAME and start.isprintable():
                parts.append([])
                took = 0.0
        parts[-1].append(case)
        took, rest = took + case.seconds, rest - case.seconds
    return parts


def _start(last: Case, first: Case) -> str:
    """The shortest name of the first test of a part that does not also name the test before it."""
    before, name = last.id.partition("::")[2], first.id.partition("::")[2]
    marks = (mark for mark in ("::", "[") if before.partition(mark)[0] != name.partition(mark)[0])
    return name.partition(next(marks, "\0"))[0]


def _seconds(cases: Sequence[Case]) -> float:
    return sum(case.seconds for case in cases)
