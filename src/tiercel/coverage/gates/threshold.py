"""Thresholds on the selection, a level, a domain or some paths, and the two variables that adjust the gates.

All arithmetic is exact, so that no rounding can decide a gate.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import cached_property

from msgspec import Struct, structs

from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.paths import find_glob
from tiercel.config.schema import Thresholds
from tiercel.config.validation import subkey
from tiercel.coverage.gates.gaps import where_to_start
from tiercel.coverage.gates.inputs import METRICS, Files, MergedCoverage
from tiercel.coverage.gates.scope import UNMEASURED, PathSet, Scope, measured_sources, own_sources
from tiercel.coverage.measured import FileCounts
from tiercel.coverage.report import counted, total
from tiercel.errors import TiercelError
from tiercel.evidence.gate import Gate
from tiercel.ratio import Ratio


class GateVariables(Struct, frozen=True):
    """COVERAGE_MIN and COVERAGE_ENFORCE."""

    minimum: Fraction | None = None
    enforce: bool | None = None
    release: bool = False
    """In a release they can only make the gates stricter."""

    @classmethod
    def read(cls, environ: Mapping[str, str], *, release: bool) -> GateVariables:
        minimum, enforce = (environ.get(name, "").strip() for name in ("COVERAGE_MIN", "COVERAGE_ENFORCE"))
        if enforce not in ("", "0", "1"):
            raise TiercelError(f'COVERAGE_ENFORCE is "{enforce}", but must be 0 (only report) or 1 (demand a gate).')
        return cls(_parse_minimum(minimum) if minimum else None, enforce == "1" if enforce else None, release)

    def statement_threshold(self, configured: Fraction | None) -> Fraction | None:
        if self.minimum is None:
            return configured
        return max(self.minimum, configured or self.minimum) if self.release else self.minimum

    def applied_to(self, gates: list[Gate]) -> list[Gate]:
        """The gates as COVERAGE_ENFORCE leaves them."""
        if self.enforce and all(gate.passed is None for gate in gates):
            return [*gates, Gate("enforce", False, "COVERAGE_ENFORCE=1 demands a gate, and none applies to this run")]
        if self.enforce is False and not self.release:
            return [
                structs.replace(gate, enforced=False, text=f"{gate.text}; only reported, as COVERAGE_ENFORCE=0")
                if gate.blocks
                else gate
                for gate in gates
            ]
        return gates


def _parse_minimum(text: str) -> Fraction:
    with log.suppress(InvalidOperation):
        percent = Decimal(text.removesuffix("%"))
        if 0 <= percent <= 100 and len(text) < 30 and "e" not in text.lower():
            return Fraction(percent)
    raise TiercelError(f'COVERAGE_MIN is "{text}", but must be a number from 0 to 100.')


def exact(percent: float | None) -> Fraction | None:
    """The decimal that the user wrote, not the binary fraction nearest to it."""
    return None if percent is None else Fraction(repr(percent))


def judge_ratio(name: str, threshold: Fraction, ratio: Ratio, noun: str, *, called: str = "floor") -> Gate:
    """Holds a ratio to a threshold. Having no statements at all is a failure, and having no branches is not."""
    if not ratio.total:
        return Gate(name, noun == "branches", f"there are no {noun} to measure ({called} {_percent(threshold, 2)})")
    passed, places = ratio.meets(threshold), max(2, _decimal_places(threshold) or 0)
    # A threshold such as a third has no last digit, so a miss gets as many digits as it takes to show the gap.
    while not passed and ratio.percent(places) == _rounded_down(threshold, places):
        places += 1
    shortfall = "" if passed else f"; {ratio.shortfall(threshold)} more would pass"
    return Gate(name, passed, f"{counted(ratio, noun, places)}, {called} {_percent(threshold, places)}{shortfall}")


def _decimal_places(threshold: Fraction) -> int | None:
    """How many decimal places it has. None if its digits never end."""
    return next((places for places in range(30) if 10**places % threshold.denominator == 0), None)


def _rounded_down(threshold: Fraction, places: int) -> str:
    return Ratio(threshold.numerator, threshold.denominator * 100).percent(places)


def _percent(threshold: Fraction, places_if_endless: int) -> str:
    places = _decimal_places(threshold)
    return _rounded_down(threshold, places_if_endless if places is None else places)


class ThresholdGates:
    """Judges the thresholds of `[tool.tiercel.gates]`. Without coverage, none is applied."""

    def __init__(self, workspace: Workspace, scope: Scope, coverage: MergedCoverage | None) -> None:
        self._workspace = workspace
        self._configured = workspace.config.gates
        self._scope = scope
        self._coverage = coverage
        self._files: Files = coverage.files if coverage else {}

    def top_level(self, variables: GateVariables) -> Iterator[Gate]:
        why_not = self._scope.why_not()
        if (threshold := variables.statement_threshold(exact(self._configured.statements))) is not None:
            # COVERAGE_MIN is meant for this selection, however narrow it is.
            unless_asked = why_not if variables.minimum is None else ""
            yield self._judge("statements", threshold, ["statements"], self._files, unless_asked)
        if (threshold := exact(self._configured.branches)) is not None:
            yield self._judge("branches", threshold, ["branches"], self._files, why_not)

    def fail_under(self, threshold: Fraction, with_branches: bool, files: Files) -> Gate:
        """Judges coverage.py's single figure, which includes branches only if the user's settings measure them."""
        metrics = METRICS if with_branches else ["statements"]
        return self._judge("fail_under", threshold, metrics, files, self._scope.why_not())

    def levels(self, files_by_level: Mapping[str, Files]) -> Iterator[Gate]:
        """The levels' gates. Only a level's own tests count, so its figure is the same in a wider run as in its own."""
        scope = self._scope
        for level, thresholds in self._configured.levels.items():
            sources, why_not = own_sources(self._workspace, scope.domains), ""
            if level not in scope.levels and not scope.everything:
                why_not = f"the {level} tests did not run whole"
            elif not sources.tops:
                why_not = "the selected domains have no sources of their own"
            files = sources.of(files_by_level.get(level) or _uncovered(self._files))
            if self._workspace.config.coverage.scope == "loaded":
                files = {name: counts for name, counts in files.items() if counts.statements.covered}
            yield from self._judge_each(f"levels.{level}", thresholds, files, why_not, by_line=False)

    def domains(self) -> Iterator[Gate]:
        for name, thresholds in self._configured.domains.items():
            files = self._files_in(measured_sources(self._workspace, [name]))
            yield from self._judge_each(subkey("domains", name), thresholds, files, self._scope.why_not([name]))

    def paths(self) -> Iterator[Gate]:
        """The gates on paths. Each pattern is judged on its files in the domains that ran whole."""
        for pattern, thresholds in self._configured.paths.items():
            files = self._whole_sources.of(self._files_in(self._matches(pattern)))
            why_not = "" if files or self._scope.everything else "no domain that holds such a file ran whole"
            yield from self._judge_each(subkey("paths", pattern), thresholds, files, why_not)

    @cached_property
    def _whole_sources(self) -> PathSet:
        return own_sources(self._workspace, self._scope.whole)

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._files)

    def _matches(self, pattern: str) -> PathSet:
        """What a pattern matches. A link stands for its target, unless the report has the link's own name."""
        root = self._workspace.root
        names = find_glob(root, pattern)
        return PathSet(root, (root / name if name in self._files else os.path.realpath(root / name) for name in names))

    def _files_in(self, paths: PathSet) -> Files:
        return {name: self._files[name] for name in paths.among(self._names)}

    def _judge_each(
        self, key: str, thresholds: Thresholds, files: Files, why_not: str, *, by_line: bool = True
    ) -> Iterator[Gate]:
        for metric in METRICS:
            if (threshold := exact(getattr(thresholds, metric))) is not None:
                yield self._judge(f"{key}.{metric}", threshold, [metric], files, why_not, by_line=by_line)

    def _judge(
        self,
        name: str,
        threshold: Fraction,
        metrics: Sequence[str],
        files: Files,
        why_not: str,
        *,
        by_line: bool = True,
    ) -> Gate:
        """Judges the sum of the metrics. With `by_line`, a miss names untested lines, and not only files."""
        if why_not or not self._coverage:
            reason = why_not if self._coverage else UNMEASURED
            return Gate(name, None, f"floor {_percent(threshold, 2)} not applied: {reason}")
        ratios = {file: total(getattr(counts, metric) for metric in metrics) for file, counts in files.items()}
        has_statements = any(counts.statements.total for counts in files.values())
        gate = judge_ratio(
            name, threshold, total(ratios.values()), " and ".join(metrics) if has_statements else "statements"
        )
        log.debug("the gate %s counts %d files: %s", name, len(files), gate.text)
        if gate.passed:
            return gate
        missing = {file: ratio.total - ratio.covered for file, ratio in ratios.items()}
        return structs.replace(gate, notes=where_to_start(missing, metrics[0], self._coverage if by_line else None))


def _uncovered(files: Files) -> Files:
    return {
        name: FileCounts(Ratio(0, counts.statements.total), Ratio(0, counts.branches.total), "")
        for name, counts in files.items()
    }
