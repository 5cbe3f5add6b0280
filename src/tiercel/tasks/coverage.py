"""The last tasks of a run: merge the coverage, apply the gates, and put the report in place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from msgspec import structs

from tiercel import files, snapshot
from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.config.outputs import RECORD
from tiercel.coverage import report_folder
from tiercel.coverage.gates.apply import GateSet, reports_of
from tiercel.coverage.gates.inputs import CovSettings, MergedCoverage
from tiercel.coverage.measured import Measured
from tiercel.coverage.measured_files import inventories, test_modules, unreported, with_also_measured
from tiercel.coverage.settings import CoverageSettings, find_settings, layers_of
from tiercel.environments.pool import Environment
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.data import damage
from tiercel.evidence.results import SETTLED, Problem
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Plan
from tiercel.graph.result import Coverage, Result
from tiercel.graph.scheduler import Job
from tiercel.graph.task import BLOCKED, FAILED, PASSED, Outcome
from tiercel.process import variables
from tiercel.tasks.run import Keep, Kind, Run


class StartMerge(Kind, frozen=True):
    """Starts the merge, which analyses sources and reads each session's data while later ones run."""

    report: ReportBuilder

    def validate(self, run: Run) -> None:
        check_report_folders(run.plan)

    def run(self, run: Run, job: Job) -> Outcome:
        if warning := report_folder.setuptools_warning(run.workspace):
            run.note("warning", warning)
        self.report.start(run, run.environments)
        if not run.options.trial:
            remove_stale_reports(run.plan, run.options)
        run.use_coverage_settings(self.report.settings)
        run.coverage = self.report
        add_finished_batches(run)
        return PASSED


class Merge(Kind, frozen=True):
    """Finishes the merge, and writes the report into a staged folder."""

    report: ReportBuilder

    def run(self, run: Run, job: Job) -> Outcome:
        run.result.merge = "running"
        run.recorder.save()
        return PASSED if self.report.merge(run.result) else FAILED


class ApplyGates(Kind, frozen=True):
    """Judges the merged coverage. In a run without any, it says of each gate why that does not apply."""

    report: ReportBuilder

    def validate(self, run: Run) -> None:
        self.report.gates = GateSet(run.plan, run.options)

    def run(self, run: Run, job: Job) -> Outcome:
        is_judged = self.report.apply_gates(run.result)
        run.merged = self.report.merged
        return PASSED if is_judged and not any(gate.blocks for gate in run.result.gates) else FAILED


class InstallReport(Kind, frozen=True):
    """Writes the reports that were asked for, and puts the staged folder in place, also if a gate was missed."""

    report: ReportBuilder

    def run(self, run: Run, job: Job) -> Outcome:
        if run.result.merge == "error":
            return BLOCKED
        return PASSED if self.report.install(run.result) else FAILED


def check_report_folders(plan: Plan) -> None:
    """Raises unless the plan's report, whole or partial, can be put in its place."""
    for key in (plan.key, plan.key + PARTIAL):
        report_folder.check_replaceable(plan.workspace, plan.workspace.coverage_dir / key, RECORD)


def remove_stale_reports(plan: Plan, options: Options) -> None:
    """Removes the files that an earlier run left for other tools, and those at the paths of `--coverage-report`."""
    report_folder.remove_shared_files(plan.workspace)
    if reports := reports_of(plan, options):
        reports.remove_stale()


def add_finished_batches(run: Run) -> None:
    """Hands over the coverage of the batches that ran before this run: in a shard, or in the run that is resumed."""
    assert run.coverage
    for state in run.projects.values():
        if data_files := [run.folder.path / data.path for piece in state.result.pieces for data in piece.data]:
            run.coverage.add(state.project, data_files)


class ReportBuilder:
    """One coverage report, from the start of its merge to its folder.

    Each step fills in a result, and says whether it worked. If one does not, the last report stays as it was.
    """

    gates: GateSet
    settings: CoverageSettings

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.merged: MergedCoverage | None = None
        self.cleanup = ExitStack()

    def start(self, run: Run, environments: Mapping[str, Environment], left_out: tuple[Path, ...] = ()) -> None:
        """`environments` are those of the projects that it counts. It counts no file that is `left_out`."""
        from tiercel.coverage import merge

        workspace, self._run, self._environments = self.plan.workspace, run, environments
        run.cleanup.enter_context(self.cleanup)
        projects = (workspace.projects[id] for id in environments)
        self._levels = {project.level for project in projects if not project.advisory}
        self._unmeasured = (*run.not_sources(), *left_out)
        finished = [batch for batch in run.result.batches if batch.project in environments]
        settings = find_settings(self.plan, run.options, environments, run.store, finished)
        settings = structs.replace(settings, also_measured=run.coverage_settings.also_measured)
        self._inventories = inventories(self.plan, settings, environments, self._unmeasured)
        self._merge = merge.Merge(
            workspace.root,
            list(self._inventories.values()),
            loaded_only=workspace.config.coverage.scope == "loaded",
            scratch=run.folder.scratch,
            log=run.folder.log("merge"),
            cores=run.host.cores,
            environ=variables.for_helpers(run.workspace, run.options),
            store=run.store,
        )
        self.cleanup.enter_context(closing(self._merge))
        self._merge.start(rules_first=bool(settings.options))
        survey = self._merge.surveyed
        self.settings = with_also_measured(settings, workspace, self._inventories, self._unmeasured, survey)

    def add(self, project: Project, data_files: Sequence[Path], keep: Keep | None = None) -> None:
        self.add_from(self._environments[project.id].python, project, data_files, keep)

    def add_from(self, python: Path, project: Project, data_files: Sequence[Path], keep: Keep | None = None) -> None:
        """The data of a level that has a threshold is also counted by itself, unless no other level runs."""
        has_threshold = len(self._levels) > 1 and project.level in self.plan.workspace.config.gates.levels
        if data_files:
            self._merge.add(python, data_files, keep, project.level if has_threshold else None)

    def merge(self, result: Result) -> bool:
        workspace = self.plan.workspace
        self._test_modules = test_modules(workspace, result.batches)
        with _failing_the_merge(result):
            staging = files.staging(workspace.coverage_dir, report_folder.outputs_lock(workspace))
            self._staged = self.cleanup.enter_context(staging)
            self._check_layers(result)
            counts_more = any(self.settings.also_measured.values())
            measured = self._merge.finish(self._staged, self._test_modules, counts_more=counts_more)
            written = (data for batch in result.batches for piece in batch.pieces for data in piece.data)
            # After they were read: a file that was exchanged at any time before now is caught.
            if damaged := next(filter(None, (damage(self._run.folder.path, data) for data in written)), None):
                raise EvidenceError(damaged)
            result.merge, result.coverage = "passed", self._coverage(result, measured)
            self.merged = MergedCoverage(workspace, measured)
        return result.merge == "passed"

    def apply_gates(self, result: Result) -> bool:
        if self.merged is None:
            result.merge = "skipped"
            self.gates.unmeasured(result)
            return True
        measured = self.merged.measured
        with _failing_the_merge(result):
            by_level = measured.labelled if len(self._levels) > 1 else dict.fromkeys(self._levels, measured.files)
            rules = {name: self._merge.rules(inventory) for name, inventory in self._inventories.items()}
            with_files = partial(self._with_files, measured)
            settings = CovSettings(rules, self.settings.workspace_options, self._merge.loaded, with_files)
            self.gates.judge(result, self.merged, by_level, {*self._unmeasured, *self._test_modules}, settings)
            found = self._merge.found()
            result.problems += unreported(self.plan, result.batches, measured, found, self._test_modules, rules)
        return result.merge == "passed"

    def install(self, result: Result) -> bool:
        assert self.merged and result.coverage
        with self.cleanup, _failing_the_merge(result):
            self.gates.write_reports(result, self.merged, self._staged)
            digest = snapshot.sources_digest(self.plan.workspace, self._run.snapshot.files, self.plan.domains)
            report_folder.install_report(result, result.coverage, self._staged, digest)
        return result.merge == "passed"

    def _with_files(self, measured: Measured, domains: Mapping[str, str]) -> Measured:
        owners = {name: self._inventories[domain].owner for name, domain in domains.items()}
        return self._merge.with_files(measured, owners)

    def _check_layers(self, result: Result) -> None:
        """That the tests' own pytest named no other settings file than the one that was applied."""
        workspace, applied = self.plan.workspace, self.settings.layers
        for batch in result.batches:
            project, named = workspace.projects[batch.project], batch.asked.cov_config
            if named and project.counts and project.domain in applied:
                try:
                    layers = layers_of(workspace, project.domain, batch.asked, self.settings.workspace_options)
                except TiercelError as error:
                    raise EvidenceError(str(error)) from None
                if layers != applied[project.domain]:
                    raise EvidenceError(
                        f"{project.id} got --cov-config={named} in a way that was not known before its tests began. "
                        "Write it plainly in pytest's addopts."
                    )

    def _coverage(self, result: Result, measured: Measured) -> Coverage:
        plan = self.plan
        tests = [batch for batch in result.batches if plan.workspace.projects[batch.project].counts]
        key = plan.key + (PARTIAL if plan.narrowed or not all(batch.whole for batch in tests) else "")
        lost = any(piece.lost for batch in tests for piece in batch.pieces)
        return Coverage(
            key=key,
            folder=plan.workspace.coverage_dir / key,
            statements=measured.statements,
            branches=measured.branches,
            files={name: (file.statements, file.branches) for name, file in measured.files.items()},
            text=measured.text,
            lower_bound=lost or any(batch.status not in SETTLED for batch in tests),
        )


@contextmanager
def _failing_the_merge(result: Result) -> Iterator[None]:
    try:
        yield
    except (EvidenceError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError):
            cause = f"Cannot write {error.filename or 'the report'}: {error.strerror}."
        result.merge, result.coverage, result.gates = "error", None, []
        result.problems.append(Problem(f"The merge failed. {cause}"))
