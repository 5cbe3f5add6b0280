"""The report model: what every format shows of a file, whole or narrowed to its changed lines."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.util import decode_source
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tiercel.coverage.measured import Arc, FileCounts, Lines, Region
from tiercel.ratio import Ratio

_NOT_TEXT = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]"


class Counts(NamedTuple):
    """The figures of one row of a report."""

    statements: int = 0
    missing: int = 0
    excluded: int = 0
    branches: int = 0
    missing_branches: int = 0
    partial_branches: int = 0
    """The missing branches whose line did run."""

    @classmethod
    def total(cls, rows: Iterable[Counts]) -> Counts:
        return cls(*map(sum, zip(*rows, strict=True)))

    @property
    def statement_ratio(self) -> Ratio:
        return Ratio(self.statements - self.missing, self.statements)

    @property
    def branch_ratio(self) -> Ratio:
        return Ratio(self.branches - self.missing_branches, self.branches)

    @property
    def ratio(self) -> Ratio:
        """Statements and branches together."""
        return self.statement_ratio + self.branch_ratio

    @property
    def is_covered(self) -> bool:
        return not self.missing and not self.partial_branches


class Section(Struct):
    """The statements and branches of a file, a function, a class or a change. Each list is sorted."""

    executed: list[int] = []
    missing: list[int] = []
    excluded: list[int] = []
    branches: list[Arc] = []
    taken: list[Arc] = []
    missed: list[Arc] = []
    """Those that were neither taken nor excused by a pragma."""

    def counts(self) -> Counts:
        missing = set(self.missing)
        partial = sum(start not in missing for start, _ in self.missed)
        statements = len(self.executed) + len(missing)
        return Counts(statements, len(missing), len(self.excluded), len(self.branches), len(self.missed), partial)

    def split(self, groups: list[set[int]]) -> list[Section]:
        """A section for each group of lines, and a last one for the rest. A branch goes with the line it leaves."""
        sections = [Section() for _ in range(len(groups) + 1)]
        homes = {line: section for section, lines in zip(sections, groups, strict=False) for line in lines}
        rest = sections[-1]
        for name in "executed", "missing", "excluded":
            for line in getattr(self, name):
                getattr(homes.get(line, rest), name).append(line)
        for name in "branches", "taken", "missed":
            for arc in getattr(self, name):
                getattr(homes.get(arc[0], rest), name).append(arc)
        return sections


class RegionReport(NamedTuple):
    region: Region
    section: Section
    counts: Counts


class FileReport:
    def __init__(
        self,
        name: str,
        lines: Lines,
        changed: set[int] | None = None,
        region_kinds: Iterable[tuple[str, str]] = (),
        length: int = 0,
    ) -> None:
        """With `changed`, it holds only the statements on those lines.

        Each of the `region_kinds` is a noun and its plural. Regions also need the file's `length`, in lines.
        """
        self._length = length
        self.name = name
        self.lines = lines
        self.region_kinds = dict(region_kinds)
        self.section = Section(
            executed=sorted(lines.executed),
            missing=sorted(lines.statements - lines.executed),
            excluded=sorted(lines.excluded),
            branches=sorted(arc for arc in lines.branches if arc[1] not in lines.excluded),
            taken=sorted(lines.taken),
            missed=sorted(lines.missed),
        )
        self.changed = None if changed is None else changed | touched(lines, changed)
        if self.changed is not None:
            self.section = self.section.split([self.changed])[0]
        self.counts = self.section.counts()

    @cached_property
    def hits(self) -> dict[int, bool]:
        """For each statement, in order, whether it ran."""
        return {line: line in self.lines.executed for line in sorted(self.section.executed + self.section.missing)}

    @cached_property
    def exits(self) -> dict[int, dict[int, bool]]:
        """For each line with branches, whether each of its destinations counts as covered."""
        exits: defaultdict[int, dict[int, bool]] = defaultdict(dict)
        for start, end in self.section.branches:
            exits[start][end] = (start, end) not in self.lines.missed
        return dict(exits)

    @cached_property
    def regions(self) -> dict[str, list[RegionReport]]:
        """The functions and the classes, in order. The last of each kind has no name, and holds the other lines."""
        found = {}
        for kind in self.region_kinds:
            regions = sorted((region for region in self.lines.regions if region.kind == kind), key=lambda r: r.start)
            groups = [region.lines for region in regions]
            inside = set().union(*groups)
            regions.append(Region(kind, "", next(line for line in count(1) if line not in inside), set()))
            sections = self.section.split(groups)
            # coverage.py can exclude the line after the last, which is in no region.
            sections[-1].excluded = [line for line in sections[-1].excluded if line <= self._length]
            pairs = zip(regions, sections, strict=True)
            found[kind] = [RegionReport(region, section, section.counts()) for region, section in pairs]
        return found

    def gaps(self) -> list[str]:
        """The missing lines, such as `5-7`, and then the missed branches between lines that ran, such as `4->exit`."""
        missing = set(self.section.missing)
        runs = spans(missing, self.lines.statements).split(", ") if missing else []
        return runs + [arrow(arc) for arc in self.section.missed if missing.isdisjoint(arc)]

    def for_gates(self) -> FileCounts:
        section = self.section
        states = [section.executed, section.missing, section.excluded, section.missed]
        digest = hashlib.sha256(repr(states).encode()).hexdigest()[:16]  # baselines store it
        return FileCounts(self.counts.statement_ratio, self.counts.branch_ratio, digest)


class Report(NamedTuple):
    title: str
    files: list[FileReport]
    source: Callable[[str], str]
    """The text of a file, by its name."""
    repository: str = "."
    """The top folder of the checkout."""
    prefix: str = ""
    """The path from there to the workspace, with its last slash."""

    @property
    def counts(self) -> Counts:
        return Counts.total(file.counts for file in self.files)

    def packages(self) -> Iterator[Report]:
        """A report for each folder, titled with its dotted name."""
        by_folder = sorted(self.files, key=lambda file: posixpath.split(file.name))
        for folder, files in groupby(by_folder, lambda file: posixpath.dirname(file.name)):
            yield self._replace(files=list(files), title=folder.replace("/", ".") or ".")


def touched(lines: Lines, changed: set[int]) -> set[int]:
    """The first lines of the statements that hold the changed lines."""
    return {lines.first_lines.get(line, line) for line in changed}


def total(ratios: Iterable[Ratio]) -> Ratio:
    covered = whole = 0
    for ratio in ratios:
        covered += ratio.covered
        whole += ratio.total
    return Ratio(covered, whole)


def counted(ratio: Ratio, noun: str, places: int = 2) -> str:
    """Such as `3 of 4 branches (75.00%)`."""
    return f"{ratio.covered} of {ratio.total} {noun} ({ratio.percent(places)})" if ratio.total else f"no {noun}"


def arrow(branch: Arc) -> str:
    return f"{branch[0]}->{branch[1] if branch[1] > 0 else 'exit'}"


def spans(lines: Iterable[int], among: Iterable[int] = ()) -> str:
    """Such as `3-7, 12`. A span ends at a line of `among` that is not in `lines`; without `among`, at any gap."""
    chosen = set(lines)
    every = sorted(chosen.union(among or (line + 1 for line in chosen)))
    runs = (list(run) for is_chosen, run in groupby(every, chosen.__contains__) if is_chosen)
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def as_text(text: str) -> str:
    """Spells out the characters that a line of XML, HTML or Markdown cannot hold."""
    return text if text.isprintable() else re.sub(_NOT_TEXT, lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """Replaces each unprintable character with `?`, as coverage.py's table and lcov report do."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)


def source_text(path: Path) -> str:
    """A file as Python reads it, with every line ending made a newline."""
    content = path.read_bytes()
    try:
        return decode_source(content)
    except (SyntaxError, ValueError):  # a plugin's file, such as a template
        return content.decode(errors="replace")
