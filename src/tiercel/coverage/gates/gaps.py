"""Untested code, in the order worth working on."""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tiercel.coverage.gates.gate import arrow, spans
from tiercel.coverage.measured import Lines
from tiercel.tree import above

MODULE = "<module>"
_MOST_BRANCHES = 6


class Gap(NamedTuple):
    """What is untested in one function, or outside all of a file's functions."""

    file: str
    function: str
    statements: list[int]
    branches: list[tuple[int, int]]
    spans: str
    unentered: int
    """Further missed branches, which leave statements that never ran."""

    @property
    def line(self) -> int:
        return min([*self.statements, *(start for start, _ in self.branches)])

    def size(self, noun: str) -> int:
        return len(self.statements) if noun == "statements" else len(self.branches) + self.unentered

    @property
    def text(self) -> str:
        arrows = list(map(arrow, self.branches))
        parts = [f"line{'s' * (len(self.statements) > 1)} {self.spans}"] if self.statements else []
        if arrows:
            more = ", ..." * (len(arrows) > _MOST_BRANCHES)
            parts.append(f"branch{'es' * (len(arrows) > 1)} {', '.join(arrows[:_MOST_BRANCHES])}{more}")
        return f"{self.file}:{self.line} in {self.function}: {'; '.join(parts)}"


def touched(lines: Lines, changed: set[int]) -> set[int]:
    """A change inside a statement of several lines counts for its first."""
    return {lines.first_lines.get(line, line) for line in changed}


def gaps_in(name: str, lines: Lines, only: set[int] | None = None) -> Iterator[Gap]:
    functions = {line: one.name for one in lines.regions if one.kind == "function" for line in one.lines}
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


def ranked(files: Mapping[str, Lines], changed: Mapping[str, set[int]]) -> list[tuple[str, Gap]]:
    """Each gap after why it is where it is: outward from the changed lines, and the largest first among equals."""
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
        rank, folder = min(near, key=lambda one: one[0], default=(3, ""))
        why = f"package {folder}" if folder else "elsewhere" if near else "untested"
        found += [(rank, why, gap) for gap in gaps_in(name, lines)]
    found.sort(key=lambda one: (one[:2], -one[2].size("statements") - one[2].size("branches"), one[2][:2]))
    return [(why, gap) for _, why, gap in found]


def _near_changes(name: str, lines: Lines, changed: set[int]) -> Iterator[tuple[int, str, Gap]]:
    functions = [one for one in lines.regions if one.kind == "function"]
    around = set().union(*(one.lines for one in functions if one.start in changed or one.lines & changed))
    rings = {
        "changed lines": changed,
        "changed functions": around - changed,
        "changed files": lines.statements - around - changed,
    }
    for rank, (why, ring) in enumerate(rings.items()):
        yield from ((rank, why, gap) for gap in gaps_in(name, lines, ring))
