"""Makes a safe division a quick one, by what a trial took: long files are split or go first, and short ones share."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from msgspec import structs

from tiercel.evidence.results import Case
from tiercel.shards.durations import FORK_MS
from tiercel.tune.division import Division
from tiercel.tune.trials import Trial

CPU_BOUND = 1.25
"""A divided project may take this many times the CPU of its one session."""
FREE_CPU_SECONDS = 5.0
"""Any division that takes no more is allowed."""
_MARGIN = 0.7
_LEAST_WORKERS = 4
"""The plan is for larger machines too."""
_LEAST_SECONDS = 0.5
_START_UPS_A_PART = 8
_MOST_FIRST = 6
_LONGEST_NAME = 80
_TIMED_SECONDS, _FEWEST_TIMED = 0.002, 20


def cpu_seconds(project: str, reference: Trial, trial: Trial) -> float:
    """A trial's, had the machine been as fast as for the reference. Cores slow each other, whatever the division."""
    before = {case.id: case.seconds for case in reference.results[project].cases if case.seconds >= _TIMED_SECONDS}
    ratios = [case.seconds / before[case.id] for case in trial.results[project].cases if case.id in before]
    slowdown = median(ratios) if len(ratios) >= _FEWEST_TIMED else 1.0
    return trial.cpu_seconds(project) / max(1.0, slowdown)


def balanced(project: str, division: Division, reference: Trial, apart: Trial, workers: int) -> Division:
    """`apart` has run each file in a session of its own."""
    sessions, alone = apart.sessions[project], reference.cpu_seconds(project)
    spent, allowed = cpu_seconds(project, reference, apart), max(CPU_BOUND * alone, FREE_CPU_SECONDS)
    if spent > allowed:
        groups = max(int(len(sessions) * _MARGIN * (allowed - alone) / (spent - alone)), _LEAST_WORKERS)
        division = structs.replace(division, max_groups=groups) if groups < len(sessions) else division
    total = sum(session.seconds for own in apart.sessions.values() for session in own)
    fair = max(total / (2 * max(workers, _LEAST_WORKERS)), _LEAST_SECONDS)
    tied = set[str]().union(*division.groups)
    split, longest = {}, {}
    for session in (session for session in sessions if len(session.files) == 1):
        (file,), cases = session.files, session.result.cases
        start_up = FORK_MS / 1000 + sum(session.result.phases.get(name, 0.0) for name in ("collection", "first set-up"))
        parts = _parts(cases, float("inf") if file in tied else max(fair, _START_UPS_A_PART * start_up))
        split[file] = tuple(_start(before[-1], part[0]) for before, part in pairwise(parts))
        longest[file] = max(map(_seconds, parts))
    first = sorted((file for file in longest if longest[file] >= fair / 2), key=longest.__getitem__, reverse=True)
    first = [file for file in first if longest[file] >= (2 * fair if split[file] else _LEAST_SECONDS)]
    return structs.replace(
        division,
        split={file: starts for file, starts in sorted(split.items()) if starts},
        start_first=tuple(first[:_MOST_FIRST]) if len(sessions) > workers else (),
    )


def _parts(cases: Sequence[Case], seconds: float) -> list[list[Case]]:
    """Runs of cases that take about that long. It would sooner cut between two functions than among parameters."""
    parts: list[list[Case]] = [[]]
    took, rest = 0.0, _seconds(cases)
    for case in cases:
        if took >= 0.75 * seconds and rest >= seconds / 2:
            start = _start(parts[-1][-1], case)
            if (took >= seconds or "[" not in start) and len(start) <= _LONGEST_NAME and start.isprintable():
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
