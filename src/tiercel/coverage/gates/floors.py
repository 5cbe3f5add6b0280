"""Floors on the selection, a level, a domain or some paths, in exact arithmetic."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from fractions import Fraction

from msgspec import structs

from tiercel.config import globs
from tiercel.config.model import Workspace
from tiercel.config.reading import subkey
from tiercel.config.schema.gates import Floors
from tiercel.coverage.gates.gaps import gaps_in
from tiercel.coverage.gates.gate import Gate, Note, counted
from tiercel.coverage.gates.reading import NOUNS, Area, Files, Reading, measured_area, own_area, total
from tiercel.coverage.gates.scope import UNMEASURED, Scope
from tiercel.coverage.gates.switches import Switches
from tiercel.coverage.measured import FileCounts
from tiercel.ratio import Ratio

_STARTS = 3


def exact(percent: float | None) -> Fraction | None:
    """The decimal that was written, not the binary fraction nearest to it."""
    return None if percent is None else Fraction(repr(percent))


def against(name: str, floor: Fraction, ratio: Ratio, noun: str, *, called: str = "floor") -> Gate:
    """Having no statements at all is a failure, and having no branches is not."""
    if not ratio.total:
        return Gate(name, noun == "branches", f"there are no {noun} to measure ({called} {_shown(floor, 2)})")
    passed, places = ratio.meets(floor), max(2, _places(floor) or 0)
    # A floor that is itself a ratio has no last digit, so a miss gets as many as tell it from the floor.
    while not passed and ratio.percent(places) == _cut(floor, places):
        places += 1
    lacking = "" if passed else f"; {ratio.shortfall(floor)} more would pass"
    return Gate(name, passed, f"{counted(ratio, noun, places)}, {called} {_shown(floor, places)}{lacking}")


def not_applied(name: str, floor: Fraction, why: str) -> Gate:
    return Gate(name, None, f"floor {_shown(floor, 2)} not applied: {why}")


def _places(floor: Fraction) -> int | None:
    return next((places for places in range(30) if 10**places % floor.denominator == 0), None)


def _cut(floor: Fraction, places: int) -> str:
    return Ratio(floor.numerator, floor.denominator * 100).percent(places)


def _shown(floor: Fraction, places: int) -> str:
    whole = _places(floor)
    return _cut(floor, places if whole is None else whole)


def where_to_start(lacking: Mapping[str, int], noun: str, reading: Reading | None) -> tuple[Note, ...]:
    """The files that lack the most; with a `reading`, each with its function that lacks the most."""
    notes = []
    for name in sorted(filter(lacking.get, lacking), key=lambda name: -lacking[name])[:_STARTS]:
        gaps = gaps_in(name, reading.lines(name)) if reading else ()
        widest = max(gaps, key=lambda gap: gap.size(noun), default=None)
        notes.append(("start at", f"{widest.text if widest else name} ({lacking[name]} to gain in this file)"))
    return tuple(notes)


class FloorGates:
    def __init__(self, workspace: Workspace, scope: Scope, reading: Reading | None) -> None:
        self._workspace = workspace
        self._table = workspace.table.gates
        self._scope = scope
        self._reading = reading
        self._files: Files = reading.files if reading else {}
        self._names = sorted(self._files)

    def top_level(self, switches: Switches) -> Iterator[Gate]:
        """COVERAGE_MIN is for this selection, however narrow."""
        why_not = self._scope.why_not()
        if (floor := switches.statement_floor(exact(self._table.statements))) is not None:
            yield self._one("statements", floor, "statements", self._files, why_not * (switches.minimum is None))
        if (floor := exact(self._table.branches)) is not None:
            yield self._one("branches", floor, "branches", self._files, why_not)

    def fail_under(self, floor: Fraction, with_branches: bool, files: Files) -> Gate:
        """coverage.py's one figure takes in branches only where the user's settings measure them."""
        noun = "statements and branches" if with_branches else "statements"
        return self._one("fail_under", floor, noun, files, self._scope.why_not())

    def levels(self, labelled: Mapping[str, Files]) -> Iterator[Gate]:
        """Only a level's own tests count, so that its figure is the same in a wider run as in its own."""
        scope, area = self._scope, own_area(self._workspace, self._scope.domains)
        for level, floors in self._table.levels.items():
            why_not = "" if level in scope.levels or scope.everything else f"the {level} tests did not run whole"
            why_not = why_not or ("" if area.tops else "the selected domains have no sources of their own")
            files = area.of(labelled.get(level) or _untouched(self._files))
            if self._workspace.table.coverage.scope == "loaded":
                files = {name: counts for name, counts in files.items() if counts.statements.covered}
            yield from self._both(f"levels.{level}", floors, files, why_not, by_line=False)

    def domains(self) -> Iterator[Gate]:
        for name, floors in self._table.domains.items():
            files = self._files_in(measured_area(self._workspace, [name]))
            yield from self._both(subkey("domains", name), floors, files, self._scope.why_not([name]))

    def paths(self) -> Iterator[Gate]:
        """Each is judged on its files in the domains that ran whole."""
        whole = own_area(self._workspace, self._scope.whole)
        for pattern, floors in self._table.paths.items():
            files = whole.of(self._files_in(self._named(pattern)))
            why_not = "" if files or self._scope.everything else "no domain that holds such a file ran whole"
            yield from self._both(subkey("paths", pattern), floors, files, why_not)

    def _named(self, pattern: str) -> Area:
        """A link stands for its target, unless the report goes by the link's own name."""
        root = self._workspace.root
        found = globs.find(root, pattern)
        return Area(root, (f"{root}/{one}" if one in self._files else os.path.realpath(root / one) for one in found))

    def _files_in(self, area: Area) -> Files:
        return {name: self._files[name] for name in area.among(self._names)}

    def _both(self, key: str, floors: Floors, files: Files, why_not: str, *, by_line: bool = True) -> Iterator[Gate]:
        for noun in NOUNS:
            if (floor := exact(getattr(floors, noun))) is not None:
                yield self._one(f"{key}.{noun}", floor, noun, files, why_not, by_line=by_line)

    def _one(self, name: str, floor: Fraction, noun: str, files: Files, why_not: str, *, by_line: bool = True) -> Gate:
        if why_not or not self._reading:
            return not_applied(name, floor, why_not if self._reading else UNMEASURED)
        nouns = noun.split(" and ")
        ratios = {file: total(getattr(counts, one) for one in nouns) for file, counts in files.items()}
        if not any(counts.statements.total for counts in files.values()):
            noun = "statements"
        gate = against(name, floor, total(ratios.values()), noun)
        if gate.passed:
            return gate
        lacking = {file: ratio.total - ratio.covered for file, ratio in ratios.items()}
        return structs.replace(gate, notes=where_to_start(lacking, nouns[0], self._reading if by_line else None))


def _untouched(files: Files) -> Files:
    return {
        name: FileCounts(Ratio(0, counts.statements.total), Ratio(0, counts.branches.total), "")
        for name, counts in files.items()
    }
