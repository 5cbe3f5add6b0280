"""One file's facts joined with its data, in the shapes that coverage.py's reporters take."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from itertools import chain

from coverage import CodeRegion, FileReporter
from coverage.results import Analysis, Numbers

from tiercel.agent.analyst.values import Arc, Facts
from tiercel.agent.tracer.packing import unpack
from tiercel.coverage.layout import Counts, Entry
from tiercel.coverage.measured import FileCounts, Lines, Region
from tiercel.ratio import Ratio


class CoveredFile(FileReporter):
    """Answers from stored facts where coverage.py's own file reporter would parse the source."""

    def __init__(self, entry: Entry, facts: Facts, label: str, precision: int) -> None:
        super().__init__(entry.name)
        self.facts = facts
        self.regions = [CodeRegion(*region) for region in facts.regions]
        lines, taken = facts.translated.get(label) or _translate(facts, set(unpack(entry.arcs[label])))
        self.analysis = Analysis(
            precision=precision,
            filename=entry.name,
            has_arcs=True,
            statements=facts.statements,
            excluded=facts.excluded,
            executed=lines & facts.statements,
            arc_possibilities_set=set(facts.branches),
            arcs_executed_set=facts.branches.keys() & taken,
            exit_counts=facts.exit_counts,
            no_branch=facts.no_branch,
        )

    def counts(self) -> FileCounts:
        analysis = self.analysis
        states = [sorted(each) for each in (analysis.executed, analysis.missing, analysis.excluded, self._missed())]
        digest = hashlib.sha256(repr(states).encode()).hexdigest()[:16]
        return FileCounts(Ratio(*analysis.numbers.ratio_statements), Ratio(*analysis.numbers.ratio_branches), digest)

    def line_by_line(self) -> Lines:
        facts, analysis = self.facts, self.analysis
        return Lines(
            statements=facts.statements,
            executed=analysis.executed,
            excluded=facts.excluded,
            no_branch=facts.no_branch,
            first_lines=facts.first_lines,
            branches=analysis.arc_possibilities_set,
            taken=analysis.arcs_executed_set,
            missed=self._missed(),
            regions=[Region(*region) for region in facts.regions],
        )

    def _missed(self) -> set[Arc]:
        return {(start, end) for start, ends in self.analysis.missing_branch_arcs().items() for end in ends}

    def relative_filename(self) -> str:
        return self.filename

    def source(self) -> str:
        return self.facts.source

    def code_regions(self) -> Iterable[CodeRegion]:
        return self.regions

    def code_region_kinds(self) -> Iterable[tuple[str, str]]:
        return self.facts.region_kinds

    def arc_description(self, start: int, end: int) -> str:
        return self.facts.branches[start, end][0]


def counts_of(numbers: Numbers) -> Counts:
    return tuple(vars(numbers).values())


def _translate(facts: Facts, arcs: set[Arc]) -> tuple[set[int], set[Arc]]:
    """From the lines that the interpreter reported to the statements and branches that they belong to."""
    first = facts.first_lines
    lines = {first.get(line, line) for line in set(chain.from_iterable(arcs))}
    either_sign = first | {-line: -start for line, start in first.items()}
    taken = {arc for arc in arcs if first.get(arc[0], arc[0]) in facts.exit_counts}
    # Twice, as coverage.py does: a jump within a long `with` header shows only between first lines.
    for _ in range(2):
        moved = filter(None, (facts.jumps.get(arc, arc) for arc in taken))
        taken = {(either_sign.get(start, start), either_sign.get(end, end)) for start, end in moved}
        taken = {arc for arc in taken if arc[0] != arc[1]}
    return lines, taken
