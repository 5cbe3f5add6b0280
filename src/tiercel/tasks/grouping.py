"""Decides which of a project's test files share a session. It is told what the sessions so far have shown."""

from __future__ import annotations

import threading
from bisect import insort
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct

_SECONDS_A_BYTE = 20e-6
"""A low guess at how long a test file takes, until some have run."""
_START_UPS_A_GROUP = 5
"""A group is to take this many times as long as starting its session does."""
FEW_FILES = 64
_FREE_SECONDS = 3.0
"""With no more files than that, or if all their forks take no longer, each file has a fork of its own."""
_UNSEEN_COST = 3
"""A fork costs this many times the least that one takes outside its tests: its result is merged and stored too."""
_SAMPLES = 5
_MOST_HANDED_BACK = 6
"""After so many files have turned out to need a shared fixture, the others are not asked."""


class Unit(Struct, frozen=True):
    """Files that go to one worker at once."""

    paths: list[str]
    apart: bool = False
    """Whether they share only their session fixtures, and each has a result of its own."""
    tied: bool = False
    may_hand_back: bool = False
    """Whether it may yet prove to need a shared fixture."""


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
        loners: Collection[str] = (),
        most: int | None = None,
    ) -> None:
        """`sizes` has each file that has to run, in order, and `seconds` what some took before.

        `start_up` is what it takes to start a session, or 0 where that is a fork. `loners` are likely to fail
        or not to be cached, which a whole group would share. With `most`, the other files are divided into no more
        than that many groups, whatever a session costs.
        """
        self._lock = threading.Lock()
        self._sizes = sizes
        self._places = {path: place for place, path in enumerate(sizes)}
        self._seconds = seconds
        self._tied = {path: list(group) for group in tied for path in group}
        self._free = dict.fromkeys(path for path in sizes if path not in self._tied)
        self._workers = workers
        self._start_up = start_up
        self._loners = set(loners)
        self._most = most and max(most, workers)
        self._groupable = [path for path in self._free if path not in self._loners]
        self._parted: list[str] = []
        self._least_outside_tests = float("inf")
        self._warm_ups: list[float] = []
        self._known_seconds = sum(seconds.get(path, 0.0) for path in sizes)
        self._unknown_size = sum(size + 1 for path, size in sizes.items() if not seconds.get(path))
        self._groups = 0
        self._unasked = len(sizes)
        """How many files' tasks have yet to start."""
        self._present: set[int] = set()
        """The workers that are sure to ask `take_waiting` again."""
        self._sharing: set[int] = set()
        """Those that have had a share of the waiting files."""
        self._measured = (0.0, 0)
        self._waiting: dict[str, None] = {}
        """The files that will share their session fixtures, and have no worker yet."""
        self._handed_back = 0
        self.trials: dict[str, bool] = {}
        """Whether each session fixture that was tried may be set up again for every file."""

    @property
    def has_more(self) -> bool:
        """Whether any file is left that could share a session."""
        return bool(self._free or self._waiting or self._parted)

    @property
    def least_seconds(self) -> float:
        """For how long a fork is to run tests. 0 unless a fork for each file would be a large part of the run."""
        if self._most:
            return sum(map(self._estimate, self._groupable)) / self._most if len(self._groupable) > self._most else 0.0
        if len(self._sizes) <= FEW_FILES or len(self._warm_ups) < _SAMPLES:
            return 0.0
        cost = _UNSEEN_COST * self._least_outside_tests + self._warm_ups[(len(self._warm_ups) - 1) // 2]
        total = self._known_seconds + self._unknown_size * self._seconds_a_byte
        is_affordable = cost * len(self._sizes) <= max(_FREE_SECONDS, total / _START_UPS_A_GROUP)
        return 0.0 if is_affordable else cost * _START_UPS_A_GROUP

    def take(self, path: str, worker: int = 0) -> Unit | None:
        """The file with those that go with it. None if it has gone with another, or waits for `take_waiting`."""
        with self._lock:
            self._unasked -= 1
            self._present.add(worker)
            if group := self._tied.get(path):
                for member in group:
                    del self._tied[member]
                return Unit(group, tied=True)
            if path not in self._free:
                return None
            del self._free[path]
            by_start_up = self._start_up and not self._most
            others = self._enough_for_a_start_up(path) if by_start_up else self.enough_for_a_fork(path, self._free)
            for other in others:
                del self._free[other]
            return Unit(self._in_order({path, *others}), may_hand_back=not self._start_up)

    def take_waiting(self, worker: int = 0) -> Unit | None:
        """A parted file; or a worker's share of those that need a shared fixture, once all are known.

        Ask after each unit.
        """
        with self._lock:
            if self._parted:
                return Unit([self._parted.pop(0)], may_hand_back=True)
            others = self._present - self._sharing - {worker}
            if self._free or not self._waiting or (others and worker in self._sharing):
                self._present.discard(worker)
                return None
            self._sharing.add(worker)
            share = self._share(1 + min(max(0, self._workers - len(self._sharing)), len(others) + self._unasked))
            for path in share:
                del self._waiting[path]
            return Unit(self._in_order(set(share)), apart=len(share) > 1)

    def part(self, paths: set[str], *, is_apart: bool) -> None:
        """These are to run again, each in its own fork. A unit that `is_apart` keeps them."""
        with self._lock:
            self._loners |= paths
            self._parted += [] if is_apart else self._in_order(paths)

    def note_trials(
        self, trials: Mapping[str, bool], handed_back: Collection[str], *, is_probing: bool = False
    ) -> None:
        """Takes what a session has tried, and its files if it has not run those. One that `is_probing` always has."""
        with self._lock:
            self.trials = self.trials | dict(trials)
            self._waiting |= dict.fromkeys(handed_back)
            self._handed_back += len(handed_back)
            came_too_late = not (handed_back or is_probing or all(trials.values()))
            if came_too_late or self._handed_back >= _MOST_HANDED_BACK:
                self._waiting |= self._free
                self._free = {}

    def note_duration(self, paths: Collection[str], seconds: float, start_up: float) -> None:
        with self._lock:
            spent, size = self._measured
            self._measured = spent + seconds, size + sum(self._sizes[path] for path in paths)
            self._start_up = self._start_up and max(self._start_up, start_up)

    def note_fork(self, outside_tests: float, cases: Sequence[float]) -> None:
        """Takes seconds. The first test of a fork pays for the imports and caches that one session would have had."""
        warming_up = max(0.0, cases[0] - sorted(cases[1:])[(len(cases) - 1) // 2]) if len(cases) > 1 else 0.0
        with self._lock:
            self._least_outside_tests = min(self._least_outside_tests, outside_tests)
            insort(self._warm_ups, warming_up)

    def _in_order(self, members: set[str]) -> list[str]:
        return sorted(members, key=self._places.__getitem__)

    def _share(self, ways: int) -> list[str]:
        """One worker's part of the waiting files, long and short alike."""
        loads, own = [0.0] * ways, []
        for path in sorted(self._waiting, key=self._estimate, reverse=True):
            lightest = min(range(ways), key=loads.__getitem__)
            loads[lightest] += self._estimate(path)
            own += [path] if lightest == 0 else []
        return own

    def enough_for_a_fork(self, path: str, candidates: Iterable[str]) -> list[str]:
        """Those that are to run in the fork of this file, so that it pays."""
        wanted, took, others = self.least_seconds, self._estimate(path), list[str]()
        for other in () if path in self._loners else candidates:
            if took >= wanted:
                break
            if other not in self._loners and self._estimate(other) < wanted:
                others.append(other)
                took += self._estimate(other)
        return others

    def _enough_for_a_start_up(self, path: str) -> list[str]:
        """Neighbours are likely to depend on the same code, and so to be due at the same time."""
        took, rest = self._estimate(path), sum(map(self._estimate, self._free))
        idle = self._workers - self._groups
        self._groups += 1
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
        return self._seconds.get(path) or (self._sizes[path] + 1) * self._seconds_a_byte

    @property
    def _seconds_a_byte(self) -> float:
        spent, size = self._measured
        return spent / size if size else _SECONDS_A_BYTE
