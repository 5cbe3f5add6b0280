"""Finds out, by further trials, why a file's outcomes were not those of plain pytest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from msgspec import Struct

from tiercel.tune.division import Division, Tie
from tiercel.tune.outcomes import Difference, Reference
from tiercel.tune.trials import Files, Session, Trials
from tiercel.words import plural

T = TypeVar("T")
_MOST_NEIGHBOURS = 4
_MEETINGS = 2


class Collision(Struct, frozen=True):
    """Outcomes differ if the file runs beside these."""

    project: str
    files: Files


class Search:
    """The trials for one project. Its files run in their groups."""

    def __init__(self, trials: Trials, project: str, reference: Reference, on_trial: Callable[[], None]) -> None:
        """`on_trial` may raise, to end a search that takes too long."""
        self._trials = trials
        self._project = project
        self._reference = reference
        self._on_trial = on_trial
        self._culprits: list[Files] = []
        """What earlier searches have found. One file is often the cause for many."""

    def alone(self, file: str, division: Division) -> tuple[list[Difference], list[Difference]]:
        """Runs it twice with nothing else. Returns how it differs both times, and how only once."""
        first, second = (self._differences(file, division.group_of(file), []) for _ in range(2))
        steady = [difference for difference in first if difference in second]
        return steady, [difference for difference in (*first, *second) if difference not in steady]

    def dependence(self, file: str, division: Division, difference: Difference) -> Tie | None:
        """For a test that differs alone, the fewest other files that set it right every time, if any do."""
        own = division.group_of(file)
        files = self._reference.files
        place = files.index(file) if file in files else len(files)
        nearest_first = [*reversed(files[:place]), *files[place:]]
        others = list(dict.fromkeys(division.group_of(other) for other in nearest_first if other not in own))

        def matches(groups: Iterable[Files], *, imported: bool = False) -> bool:
            return difference.test not in _tests(self._differences(file, own, list(groups), imported=imported))

        found = next(([known] for known in self._culprits if not known <= own and matches([known])), None)
        by_import = partial(matches, imported=True)
        if not found and others and by_import(others):
            found = fewest(others, by_import)
            found = found if found and matches(found) else None
        if not found and others:
            found = fewest(others, matches, is_known=False)
        if not found or not matches(found) or matches([]):
            return None
        self._culprits.insert(0, culprits := frozenset().union(*found))
        how = "once pytest has imported" if by_import(found) else "after"
        test, names = self._reference.short([difference.test]), self._reference.short(culprits)
        names = f"one of {names}" if len(found) == 1 < len(culprits) else names
        return Tie(own | culprits, f"{test} {difference.expected} only {how} {names}")

    def varies(self, file: str, division: Division, difference: Difference) -> bool:
        """For a test that no other files set right: whether it is ever right alone, or wrong in one session."""
        if difference not in self.alone(file, division)[0]:
            return True
        self._on_trial()
        trial = self._trials.some({self._project: (Division.one_session(), frozenset())}, "one session")
        return difference.test in _tests(self._reference.differences(trial.results[self._project]).get(file, []))

    def collision(
        self, file: str, difference: Difference, divisions: dict[str, Division], neighbours: Sequence[Session]
    ) -> Collision | None:
        """For a test that is right alone: runs it beside each of the sessions that it met, the longest first."""
        division = divisions[self._project]
        own = division.group_of(file)
        for neighbour in neighbours[:_MOST_NEIGHBOURS]:
            files = frozenset(neighbour.files)
            chosen = {neighbour.project: (divisions[neighbour.project], files)}
            chosen[self._project] = (division, own | files if neighbour.project == self._project else own)
            meetings = 0 if files <= own else _MEETINGS
            if any(self._collide(file, difference, chosen) for _ in range(meetings)):
                is_steady = difference.test not in _tests(chain(*self.alone(file, division)))
                return Collision(neighbour.project, files) if is_steady else None
        return None

    def _collide(self, file: str, difference: Difference, chosen: dict[str, tuple[Division, Files]]) -> bool:
        """Either may be the one that loses."""
        self._on_trial()
        trial = self._trials.some(chosen, f"{file} beside others")
        found = self._reference.differences(trial.results[self._project], chosen[self._project][1])
        return difference.test in _tests(found.pop(file, [])) or bool(found)

    def _differences(self, file: str, own: Files, others: list[Files], *, imported: bool = False) -> list[Difference]:
        self._on_trial()
        files = own.union(*others)
        company = self._reference.short(files - own) if len(files - own) < 3 else plural(len(files - own), "other file")
        title = f"{file} with {'the imports of ' if imported else ''}{company}" if others else f"{file} alone"
        chosen = {self._project: (Division(ties=(Tie(files),)), files)}
        trial = self._trials.some(chosen, title, tested=own if imported else frozenset())
        return self._reference.differences(trial.results[self._project], [file]).get(file, [])


def fewest(candidates: list[T], suffice: Callable[[list[T]], bool], *, is_known: bool = True) -> list[T] | None:
    """Some candidates that suffice, though not if one is left out. None if not even all of them do.

    An empty list must not suffice. With `is_known`, all of them are known to. One culprit among n takes up to
    2 log n questions, about ever fewer candidates.
    """

    def narrow(fixed: list[T], open_: list[T]) -> list[T]:
        if len(open_) == 1:
            return open_
        first, second = _halves(open_)
        if half := next((half for half in (first, second) if suffice(fixed + half)), None):
            return narrow(fixed, half)
        of_first = narrow(fixed + second, first)
        return of_first + narrow(fixed + of_first, second)

    if is_known:
        return narrow([], candidates)
    return next((narrow([], part) for part in (*_halves(candidates), candidates) if part and suffice(part)), None)


def _tests(differences: Iterable[Difference]) -> set[str]:
    return {difference.test for difference in differences}


def _halves(items: list[T]) -> tuple[list[T], list[T]]:
    return items[: len(items) // 2], items[len(items) // 2 :]
