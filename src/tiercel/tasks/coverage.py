"""The last task of a run: merge the coverage, gate it, and put the reports in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from tiercel import files
from tiercel.config.cells import counts
from tiercel.config.model import Project
from tiercel.coverage.gates.apply import Gating, reports_of
from tiercel.coverage.gates.reading import CovSettings, Reading
from tiercel.coverage.measured import Measured
from tiercel.coverage.merge import Keep, Merge
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.data import damage
from tiercel.evidence.results import SETTLED, Problem
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Plan
from tiercel.graph.result import Coverage, Result
from tiercel.output import folders
from tiercel.process import variables
from tiercel.process.context import Context
from tiercel.tasks.coverage_settings import find_layers, layers_of
from tiercel.tasks.measured_files import inventories, test_modules, unreported, widen


class Merging:
    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan = plan
        self._context = context
        workspace = plan.workspace
        ran = (workspace.projects[id] for id in context.environments)
        self._levels = {project.level for project in ran if not project.advisory}
        if not context.cov_layers:
            find_layers(plan, context)
        self._inventories = inventories(plan, context)
        self.merge = Merge(
            workspace.root,
            list(self._inventories.values()),
            loaded_only=workspace.table.coverage.scope == "loaded",
            scratch=context.folder.scratch,
            log=context.folder.log("merge"),
            cores=context.host.cores,
            environ=variables.for_merge(context),
            store=context.store,
        )

    def start(self) -> None:
        self.merge.start(rules_first=bool(self._context.cov_options))
        widen(self._context, self._inventories, self.merge.surveyed)
        if reports := reports_of(self._plan, self._context.options):
            reports.remove_stale()

    def add(self, python: Path, data_files: Sequence[Path], *, project: Project, keep: Keep | None = None) -> None:
        """The data of a level that has a floor is counted apart too, unless no other level runs."""
        apart = len(self._levels) > 1 and project.level in self._plan.workspace.table.gates.levels
        if data_files:
            self.merge.add(python, data_files, keep, project.level if apart else None)

    def close(self) -> None:
        self.merge.close()

    def finish(self, result: Result, gating: Gating, digest: str) -> None:
        """Fills in the result's `merge`, `coverage` and `gates`. If it fails, the last report stays as it was."""
        workspace = self._plan.workspace
        modules = test_modules(workspace, result.batches)
        try:
            with files.staging(workspace.coverage_dir, folders.guard(workspace)) as staged:
                measured = self._measure(result, staged, modules)
                result.merge, result.coverage = "passed", self._coverage(result, measured)
                reading = Reading(workspace, measured)
                by_level = measured.labelled if len(self._levels) > 1 else dict.fromkeys(self._levels, measured.files)
                rules = {name: self.merge.rules(inventory) for name, inventory in self._inventories.items()}
                with_files = partial(self._with_files, measured)
                settings = CovSettings(rules, self._context.workspace_options, self.merge.loaded, with_files)
                gating.judge(result, reading, by_level, {*self._context.unmeasured, *modules}, settings)
                result.problems += unreported(result, measured, self.merge.found(), modules, rules)
                gating.write_reports(result, reading, staged)
                folders.put_in_place(result, result.coverage, staged, digest)
        except (EvidenceError, OSError) as error:
            cause = (
                f"Cannot write {error.filename or 'the report'}: {error.strerror}."
                if isinstance(error, OSError)
                else error
            )
            result.merge, result.coverage, result.gates = "error", None, []
            result.problems.append(Problem(f"The merge failed. {cause}"))

    def _measure(self, result: Result, staged: Path, modules: set[Path]) -> Measured:
        self._check_layers(result)
        measured = self.merge.finish(staged, modules, counts_more=any(self._context.reuse.also_measured.values()))
        written = (data for batch in result.batches for piece in batch.pieces for data in piece.data)
        # After they were read: a file that was exchanged at any time before now is caught.
        if damaged := next(filter(None, (damage(self._context.folder.path, data) for data in written)), None):
            raise EvidenceError(damaged)
        return measured

    def _with_files(self, measured: Measured, domains: Mapping[str, str]) -> Measured:
        owners = {name: self._inventories[domain].owner for name, domain in domains.items()}
        return self.merge.with_files(measured, owners)

    def _check_layers(self, result: Result) -> None:
        """That the tests' own pytest named no other settings file than the one that was applied."""
        workspace, applied = self._plan.workspace, self._context.cov_layers
        for batch in result.batches:
            project, named = workspace.projects[batch.project], batch.asked.cov_config
            if named and counts(project) and project.domain in applied:
                try:
                    same = layers_of(self._context, project.domain, batch.asked) == applied[project.domain]
                except TiercelError as error:
                    raise EvidenceError(str(error)) from None
                if not same:
                    raise EvidenceError(
                        f"{project.id} got --cov-config={named} in a way that was not known before its tests began. "
                        "Write it plainly in pytest's addopts."
                    )

    def _coverage(self, result: Result, measured: Measured) -> Coverage:
        plan = self._plan
        tests = [batch for batch in result.batches if counts(plan.workspace.projects[batch.project])]
        key = plan.key + PARTIAL * (plan.narrowed or not all(batch.whole for batch in tests))
        lost = any(piece.lost for batch in tests for piece in batch.pieces)
        return Coverage(
            key=key,
            folder=plan.workspace.coverage_dir / key,
            statements=measured.statements,
            branches=measured.branches,
            files={name: (one.statements, one.branches) for name, one in measured.files.items()},
            text=measured.text,
            lower_bound=lost or any(batch.status not in SETTLED for batch in tests),
        )
