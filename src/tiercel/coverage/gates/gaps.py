"""Finds untested code, and ranks it in the order worth working on."""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.measured import Lines
from tiercel.coverage.report import arrow, spans, touched
from tiercel.evidence.gate import Note
from tiercel.tree import above

MODULE = "<module>"
_MAX_BRANCHES = 6
_MAX_STARTING_POINTS = 3


class Gap(NamedTuple):
    """What is untested in one function, or outside all of a file's functions."""

    file: str
    function: str
    statements: list[int]
    branches: list[tuple[int, int]]
    spans: str
    unentered: int
    """How many more branches were missed because the statement that they leave never ran."""

    @property
    def line(self) -> int:
        return min([*self.statements, *(start for start, _ in self.branches)])

    def size(self, metric: str) -> int:
        return len(self.statements) if metric == "statements" else len(self.branches) + self.unentered

    @property
    def text(self) -> str:
        arrows = list(map(arrow, self.branches))
        if len(arrows) > _MAX_BRANCHES:
            arrows[_MAX_BRANCHES:] = ["..."]
        parts = []
        if self.statements:
            parts.append(f"{'lines' if len(self.statements) > 1 else 'line'} {self.spans}")
        if arrows:
            parts.append(f"{'branches' if len(arrows) > 1 else 'branch'} {', '.join(arrows)}")
        return f"{self.file}:{self.line} in {self.function}: {'; '.join(parts)}"


def gaps_in(name: str, lines: Lines, only: set[int] | None = None) -> Iterator[Gap]:
    """A file's gaps, one for each function. `only` limits them to these lines."""
    functions = {line: region.name for region in lines.regions if region.kind == "function" for line in region.lines}
    missing = lines.statements - lines.executed
    found: dict[str, tuple[list[int], list[tuple[int, int]]]] = {}
    for line in sorted(missing if only is None else missing & only):
        found.setdefault(functions.get(line, MODULE), ([], []))[0].append(line)
    for start, end in sorted(lines.missed):
        if only is None or start in only:
            found.setdefault(functions.get(start, MODULE), ([], []))[1].append((start, end))
    ordered = sorted(lines.statements)
    for function, (statements, branches) in found.items():
        among = ordered[bisect_left(ordered, statements[0]) : bisect(ordered, statements[-1])] if statements else ()
        entered = [arc for arc in branches if arc[0] not in missing]
        yield Gap(name, function, statements, entered, spans(statements, among), len(branches) - len(entered))


def where_to_start(missing: Mapping[str, int], metric: str, coverage: MergedCoverage | None) -> tuple[Note, ...]:
    """Notes on the files with the most to gain. With `coverage`, each names the file's largest gap."""
    notes = []
    for name in sorted(filter(missing.get, missing), key=lambda name: -missing[name])[:_MAX_STARTING_POINTS]:
        gaps = gaps_in(name, coverage.lines(name)) if coverage else ()
        largest = max(gaps, key=lambda gap: gap.size(metric), default=None)
        notes.append(("start at", f"{largest.text if largest else name} ({missing[name]} to gain in this file)"))
    return tuple(notes)


def ranked(files: Mapping[str, Lines], changed: Mapping[str, set[int]]) -> list[tuple[str, Gap]]:
    """Every gap with the reason for its rank: the nearest to the changed lines first, and then the largest."""
    distances: dict[str, int] = {}
    for name in changed.keys() & files.keys():
        for distance, folder in enumerate(above(name)):
            distances[folder] = min(distance, distances.get(folder, distance))
    found: list[tuple[int, str, Gap]] = []
    for name, lines in files.items():
        if name in changed:
            found += _near_changes(name, lines, touched(lines, changed[name]))
            continue
        near = [(3 + distances[folder], folder) for folder in above(name) if folder in distances]
        rank, folder = min(near, key=itemgetter(0), default=(3, ""))
        why = "untested"
        if near:
            why = f"package {folder}" if folder else "elsewhere"
        found += [(rank, why, gap) for gap in gaps_in(name, lines)]
    return [(why, gap) for _, why, gap in sorted(found, key=lambda entry: _sort_key(*entry))]


def _sort_key(rank: int, why: str, gap: Gap) -> tuple[int, str, int, str, str]:
    return rank, why, -gap.size("statements") - gap.size("branches"), gap.file, gap.function


def _near_changes(name: str, lines: Lines, changed: set[int]) -> Iterator[tuple[int, str, Gap]]:
    """The gaps of a changed file, which take the ranks 0 to 2."""
    functions = [region for region in lines.regions if region.kind == "function"]
    around = set().union(*(region.lines for region in functions if region.start in changed or region.lines & changed))
    rings = {
        "changed lines": changed,
        "changed functions": around - changed,
        "changed files": lines.statements - around - changed,
    }
    for rank, (why, ring) in enumerate(rings.items()):
        yield from ((rank, why, gap) for gap in gaps_in(name, lines, ring))
