"""A run's gates. The modules of those that the configuration does not set are never loaded."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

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


class GateSet:
    """All the gates of one plan, and the reports that were asked for beside them."""

    left_out: tuple[Path, ...] = ()
    """The files and folders that no gate counts, because they do not ship."""

    def __init__(self, plan: Plan, options: Options) -> None:
        """Made before any test runs, so that a gate that cannot work costs no run."""
        self._plan = plan
        self._options = options
        self._configured = plan.workspace.config.gates
        self._variables = GateVariables.read(os.environ, release=options.release)
        self._reports = reports_of(plan, options)
        self._patch: Change | None = None
        self._diff: Change | None = None
        if options.base is not None or options.coverage_diff is not None:
            from tiercel.coverage.gates import patch

            since = cache(partial(patch.Change, plan.workspace))  # the two are mostly of one ref
            self._patch = None if options.base is None else since(options.base)
            self._diff = None if options.coverage_diff is None else since(options.coverage_diff or options.base)
        self._baseline: Baseline | None = None
        if self._configured.baseline and options.measures and (Scope(plan).whole or self._patch):
            from tiercel.coverage.gates.baseline.record import load

            self._baseline = load(plan.workspace)

    def unmeasured(self, result: Result) -> None:
        """Judges a run that has no coverage."""
        self.judge(result, None, {}, (), None)
        if self._reports and self._plan.batches:
            result.problems.append(Problem("No coverage report was written: no selected project measures coverage."))

    def judge(
        self,
        result: Result,
        merged: MergedCoverage | None,
        by_level: Mapping[str, Files],
        tests: Collection[Path],
        settings: CovSettings | None,
    ) -> None:
        """Fills in the result's gates. `tests` are the test files and folders that lie among the sources."""
        scope = Scope(self._plan, {batch.project for batch in result.batches if batch.whole})
        thresholds = ThresholdGates(self._plan.workspace, scope, merged)
        gates = list(thresholds.top_level(self._variables))
        if merged and settings:
            gates += self._fail_under(result, merged, scope, settings, tests)
        gates += [*thresholds.levels(by_level), *thresholds.domains(), *thresholds.paths()]
        gates += [*self._patch_gate(scope, merged, tests), *self._other_gates(scope, merged)]
        result.gates = self._variables.applied_to(gates) if self._plan.batches else gates

    def write_reports(self, result: Result, merged: MergedCoverage, staged: Path) -> None:
        if self._reports:
            result.printed = self._reports.write(merged.measured, staged, self._diff)

    def _fail_under(
        self, result: Result, merged: MergedCoverage, scope: Scope, settings: CovSettings, tests: Collection[Path]
    ) -> list[Gate]:
        projects = self._plan.workspace.projects
        started = (batch for batch in result.batches if batch.asked != Asked())
        asked = {batch.project: batch.asked for batch in started if projects[batch.project].counts}
        is_set = any(own.fail_under for own in (*asked.values(), settings.workspace_options))
        if not (is_set or any(rules.settings.fail_under for rules in settings.rules.values())):
            return []
        from tiercel.coverage.gates.fail_under import FailUnder

        gate = FailUnder(merged, scope, settings, tests, self.left_out).gate(asked)
        return [gate] if gate else []

    def _patch_gate(self, scope: Scope, merged: MergedCoverage | None, tests: Collection[Path]) -> Iterator[Gate]:
        asked = self._configured.patch
        if self._patch and self._options.measures:
            from tiercel.coverage.gates.patch import patch_gate

            if isinstance(asked, str):
                assert self._baseline
                threshold: Fraction | None = self._baseline.threshold("statements")
            else:
                threshold = exact(asked)
            yield patch_gate(self._patch, threshold, scope, merged, tests)
        elif asked is not None:
            yield Gate("patch", None, f"not applied: {UNMEASURED if self._patch else 'no --base REF was given'}")

    def _other_gates(self, scope: Scope, merged: MergedCoverage | None) -> Iterator[Gate]:
        if self._baseline and merged:
            from tiercel.coverage.gates.baseline.gate import baseline_gate

            yield baseline_gate(self._baseline, scope, merged)
        elif self._configured.baseline:
            yield Gate("baseline", None, f"not applied: {scope.why_not() if merged else UNMEASURED}")
        if (rule := self._configured.forbid_pragmas) and merged:
            from tiercel.coverage.gates.pragmas import pragma_gate

            yield pragma_gate(merged, rule)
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
