"""Compares the outcomes of a trial with those of plain pytest."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from tiercel.evidence.results import BatchResult, Case
from tiercel.words import some

_VERBS = {
    "passed": "passes", "xpassed": "passes", "failed": "fails", "error": "has an error", "skipped": "is skipped",
    "xfailed": "fails as expected", "unreached": "is not reached",
}  # fmt: skip


class Difference(Struct, frozen=True):
    """A test function, whatever its parameters, whose outcomes are not those under plain pytest."""

    test: str
    expected: str
    """What it does there, such as "passes"."""


class Reference:
    """A project's outcomes as one session."""

    def __init__(self, result: BatchResult) -> None:
        self._cases = _by_file(result.cases)
        self.files = list(dict.fromkeys([*(file for piece in result.pieces for file in piece.modules), *self._cases]))
        """In pytest's order. One that has no case may matter too, by being imported."""
        self.by_chance: set[str] = set()
        """Tests whose outcome varies however they run. They are not compared."""

    def short(self, names: Iterable[str]) -> str:
        """Files or tests, in words, without the folder that all of the project's files are in."""
        folder = os.path.commonpath(map(os.path.dirname, self.files))
        return some(sorted(name.removeprefix(f"{folder}/") for name in names))

    def differences(self, result: BatchResult, files: Collection[str] | None = None) -> dict[str, list[Difference]]:
        """By file, among these or among all."""
        cases = _by_file(result.cases)
        names = dict.fromkeys([*self._cases, *cases]) if files is None else files
        found = {name: self._of_file(self._cases.get(name, []), cases.get(name, [])) for name in names}
        return {name: own for name, own in found.items() if own}

    def _of_file(self, expected: list[Case], actual: list[Case]) -> list[Difference]:
        """An id may hold a time or an address. Where the ids differ, it is the outcomes that are counted."""
        old, new = ({case.id: case.outcome for case in cases} for cases in (expected, actual))
        if old == new:
            return []
        changed = [(_function(id), old[id]) for id in old if new.get(id, old[id]) != old[id]]
        lost = Counter((_function(id), old[id]) for id in old if id not in new)
        gained = Counter((_function(id), new[id]) for id in new if id not in old)
        verbs = {test: _VERBS[outcome] for test, outcome in (*changed, *(lost - gained))}
        verbs |= {test: "has the same cases" for test, _ in gained - lost if test not in verbs}
        return [Difference(test, verb) for test, verb in verbs.items() if test not in self.by_chance]


def _by_file(cases: Iterable[Case]) -> dict[str, list[Case]]:
    found = defaultdict(list)
    for case in cases:
        found[case.file].append(case)
    return found


def _function(id: str) -> str:
    file, colons, name = id.partition("::")
    return file + colons + name.partition("[")[0]
