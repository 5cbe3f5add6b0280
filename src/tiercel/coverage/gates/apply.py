"""A run's gates. The modules of those that the table does not set are never loaded."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.config.cells import counts
from tiercel.config.options import Options
from tiercel.coverage.gates.inputs import CovSettings, Files, MergedCoverage
from tiercel.coverage.gates.scope import UNMEASURED, Scope
from tiercel.coverage.gates.threshold import GateVariables, ThresholdGates, exact
from tiercel.evidence.gate import Gate
from tiercel.evidence.results import Asked, Problem
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result

if TYPE_CHECKING:
    from tiercel.coverage.gates.baseline.record import Baseline
    from tiercel.coverage.gates.patch import Change
    from tiercel.coverage.requested import Reports


class Gating:
    left_out: tuple[Path, ...] = ()
    """The files and folders that no gate counts, because they do not ship."""

    def __init__(self, plan: Plan, options: Options) -> None:
        """Made before any test runs, so that a gate that cannot work costs no run."""
        self._plan = plan
        self._options = options
        self._table = plan.workspace.table.gates
        self._switches = GateVariables.read(os.environ, release=options.release)
        self._reports = reports_of(plan, options)
        self._changes: dict[str | None, Change] = {}
        self._patch = None if options.base is None else self._change(options.base)
        self._diff = None if options.coverage_diff is None else self._change(options.coverage_diff or options.base)
        self._record: Baseline | None = None
        if self._table.baseline and options.measures and (Scope(plan).whole or self._patch):
            from tiercel.coverage.gates.baseline.record import load

            self._record = load(plan.workspace)

    def _change(self, ref: str | None) -> Change:
        from tiercel.coverage.gates.patch import Change

        if ref not in self._changes:
            self._changes[ref] = Change(self._plan.workspace, ref)
        return self._changes[ref]

    def unmeasured(self, result: Result) -> None:
        """Judges a run that has no coverage."""
        self.judge(result, None, {}, (), None)
        if self._reports and self._plan.batches:
            result.problems.append(Problem("No coverage report was written: no selected project measures coverage."))

    def judge(
        self,
        result: Result,
        reading: MergedCoverage | None,
        by_level: Mapping[str, Files],
        tests: Collection[Path],
        settings: CovSettings | None,
    ) -> None:
        """`tests` are the test files and folders that lie among the sources."""
        scope = Scope(self._plan, {batch.project for batch in result.batches if batch.whole})
        floors = ThresholdGates(self._plan.workspace, scope, reading)
        gates = list(floors.top_level(self._switches))
        if reading and settings:
            gates += self._fail_under(result, reading, scope, settings, tests)
        gates += [*floors.levels(by_level), *floors.domains(), *floors.paths()]
        gates += [*self._patch_gate(scope, reading, tests), *self._others(scope, reading)]
        result.gates = self._switches.applied_to(gates) if self._plan.batches else gates

    def write_reports(self, result: Result, reading: MergedCoverage, staged: Path) -> None:
        if self._reports:
            result.printed = self._reports.write(reading, staged, self._diff)

    def _fail_under(
        self, result: Result, reading: MergedCoverage, scope: Scope, settings: CovSettings, tests: Collection[Path]
    ) -> list[Gate]:
        projects = self._plan.workspace.projects
        started = (batch for batch in result.batches if batch.asked != Asked())
        asked = {batch.project: batch.asked for batch in started if counts(projects[batch.project])}
        is_set = any(one.fail_under for one in (*asked.values(), settings.workspace_options))
        if not (is_set or any(one.settings.fail_under for one in settings.rules.values())):
            return []
        from tiercel.coverage.gates.fail_under import FailUnder

        gate = FailUnder(reading, scope, settings, tests, self.left_out).gate(asked)
        return [gate] if gate else []

    def _patch_gate(self, scope: Scope, reading: MergedCoverage | None, tests: Collection[Path]) -> Iterator[Gate]:
        asked = self._table.patch
        if self._patch and self._options.measures:
            from tiercel.coverage.gates.patch import patch_gate

            if isinstance(asked, str):
                assert self._record
                floor: Fraction | None = self._record.threshold("statements")
            else:
                floor = exact(asked)
            yield patch_gate(self._plan.workspace, scope, self._patch, floor, reading, tests)
        elif asked is not None:
            yield Gate("patch", None, f"not applied: {UNMEASURED if self._patch else 'no --base REF was given'}")

    def _others(self, scope: Scope, reading: MergedCoverage | None) -> Iterator[Gate]:
        if self._record and reading:
            from tiercel.coverage.gates.baseline.gate import baseline_gate

            yield baseline_gate(self._record, scope, reading)
        elif self._table.baseline:
            yield Gate("baseline", None, f"not applied: {scope.why_not() if reading else UNMEASURED}")
        if (rule := self._table.forbid_pragmas) and reading:
            from tiercel.coverage.gates.pragmas import pragma_gate

            yield pragma_gate(reading, rule)
        elif rule:
            yield Gate("forbid-pragmas", None, f"not applied: {UNMEASURED}")


def reports_of(plan: Plan, options: Options) -> Reports | None:
    if not options.coverage_report and options.coverage_diff is None:
        return None
    from tiercel.coverage.requested import Reports

    return Reports(plan, options)


def takes_stdout(options: Options) -> bool:
    """Whether a report for another program goes to stdout, so that people must read stderr."""
    return any(":" not in asked and asked != "text" for asked in options.coverage_report)
