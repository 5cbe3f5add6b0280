"""Decides which of a project's test files share a session. It is told what the sessions so far have shown."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

_SECONDS_A_BYTE = 20e-6
"""A low guess at how long a test file takes, until some have run."""
_START_UPS_A_GROUP = 5
"""A group is to take this many times as long as starting its session does."""


class Unit(Struct, frozen=True):
    """Files that go to one worker at once."""

    paths: list[str]
    apart: bool = False
    """Whether they share only their session fixtures, and each has a result of its own."""
    tied: bool = False


class Grouping:
    """Hands out each file once. The tasks of several workers ask it."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        seconds: Mapping[str, float],
        tied: Collection[Sequence[str]],
        *,
        workers: int,
        start_up: float,
    ) -> None:
        """`sizes` has each file that has to run, in order, and `seconds` what some took before.

        `start_up` is what it takes to start a session, or 0 where that is a fork.
        """
        self._lock = threading.Lock()
        self._sizes = sizes
        self._seconds = seconds
        self._tied = {path: list(group) for group in tied for path in group}
        self._free = dict.fromkeys(path for path in sizes if path not in self._tied)
        self._workers = workers
        self._start_up = start_up
        self._sharing = 0
        """How many workers have been given a share of the files."""
        self._measured = (0.0, 0)
        self.shares_fixtures = False
        """Whether a session fixture has proved slow, or has had an effect outside its process."""
        self.passed_fixtures: set[str] = set()

    @property
    def has_more(self) -> bool:
        """Whether any file is left that could share a session."""
        return bool(self._free)

    def take(self, path: str) -> Unit | None:
        """The file with those that go with it. None if it has gone with another."""
        with self._lock:
            if group := self._tied.get(path):
                for member in group:
                    del self._tied[member]
                return Unit(group, tied=True)
            if path not in self._free:
                return None
            del self._free[path]
            if self._start_up:
                return self._unit(path, self._enough_for_a_start_up(path))
            return self._unit(path, self._share(), apart=True) if self.shares_fixtures else Unit([path])

    def take_again(self, path: str) -> Unit:
        """For a file whose session handed it back, so that it can share its fixtures."""
        with self._lock:
            return self._unit(path, self._share(), apart=True)

    def note_trials(self, trials: Mapping[str, bool]) -> None:
        """Takes whether each of these session fixtures may be set up again for every file."""
        with self._lock:
            self.passed_fixtures = self.passed_fixtures | {name for name, passed in trials.items() if passed}
            self.shares_fixtures |= not all(trials.values())

    def note_duration(self, paths: Collection[str], seconds: float, start_up: float) -> None:
        with self._lock:
            spent, size = self._measured
            self._measured = spent + seconds, size + sum(self._sizes[path] for path in paths)
            self._start_up = self._start_up and max(self._start_up, start_up)

    def _unit(self, path: str, others: list[str], *, apart: bool = False) -> Unit:
        for other in others:
            del self._free[other]
        members = {path, *others}
        return Unit([member for member in self._sizes if member in members], apart=apart and bool(others))

    def _share(self) -> list[str]:
        """One worker's part of the free files, long and short alike."""
        ways = max(1, self._workers - self._sharing)
        self._sharing += 1
        loads, own = [0.0] * ways, []
        for path in sorted(self._free, key=self._estimate, reverse=True):
            lightest = min(reversed(range(ways)), key=loads.__getitem__)
            loads[lightest] += self._estimate(path)
            own += [path] if lightest == 0 else []
        return own

    def _enough_for_a_start_up(self, path: str) -> list[str]:
        """Neighbours are likely to depend on the same code, and so to be due at the same time."""
        took, rest = self._estimate(path), sum(map(self._estimate, self._free))
        idle = self._workers - self._sharing
        self._sharing += 1
        wanted = _START_UPS_A_GROUP * self._start_up
        if idle > 1:
            wanted = min(wanted, max(self._start_up, (took + rest) / idle))
        others = []
        for other in self._free:
            if took >= wanted and rest >= wanted / 2:
                break
            others.append(other)
            took, rest = took + self._estimate(other), rest - self._estimate(other)
        return others

    def _estimate(self, path: str) -> float:
        spent, size = self._measured
        return self._seconds.get(path) or (self._sizes[path] + 1) * (spent / size if size else _SECONDS_A_BYTE)
