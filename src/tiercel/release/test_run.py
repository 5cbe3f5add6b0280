"""The tests before publishing: one run, from which each deploy is gated and each suite gets its report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tiercel.config import pins
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.config.outputs import RECORD
from tiercel.coverage import report_folder
from tiercel.coverage.gates.apply import GateSet
from tiercel.coverage.gates.baseline.gate import baseline_gate
from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.measured_files import has_coverage
from tiercel.environments.pool import Environment
from tiercel.errors import TiercelError
from tiercel.evidence.gate import Gate
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph.cancellation import Interrupted
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Graph, Outcome, Task
from tiercel.output.display import Display
from tiercel.output.terminal import Terminal
from tiercel.release.shipped import Shipped, not_run, plan_of, why_skipped
from tiercel.runner.run import run
from tiercel.tasks.completeness import no_test_ran
from tiercel.tasks.coverage import ReportBuilder
from tiercel.tasks.graphs import CHECKED, DONE, PREPARE, READY, add_search_for_unclaimed_tests, projects_graph
from tiercel.tasks.run import Keep, Kind, Run
from tiercel.tasks.shard import find_coverage_settings, new_packer
from tiercel.words import some


class ReleaseTests:
    """The tests, checks and gates that must pass before some deploys are published."""

    def __init__(self, workspace: Workspace, shipped: Sequence[Shipped], suites: Sequence[Plan]) -> None:
        """Refuses what no run could prove."""
        self._workspace = workspace
        self._shipped = shipped
        self._suites = suites
        plans = [*(part.plan for part in shipped), *suites]
        chosen: dict[str, Project] = {}
        for project in (batch.project for plan in plans for batch in plan.batches):
            chosen[project.id] = _united(project, chosen.get(project.id, project))
        title = f"what {some([part.deploy for part in shipped])} ship{'s' if len(shipped) == 1 else ''}"
        domains = (name for plan in plans for name in plan.domains)
        self.plan = plan_of(workspace, chosen.values(), shipped[0].plan.key, title, domains)
        for part in shipped:
            part.refuse_skipped()
        if narrowed := next((suite for suite in suites if suite.narrowed), None):
            raise TiercelError(f'The suite "{narrowed.label}" is only part of a project. Name whole projects in it.')
        if torn := next((project for project in chosen.values() if pins.clash(project.pins, project.pins)), None):
            raise TiercelError(
                f"{torn.id} cannot be tested with the pins of all these deploys at once ({', '.join(torn.pins)}). "
                "Publish each with a command of its own."
            )

    def describe(self, terminal: Terminal, options: Options) -> None:
        """Says what `run` would do."""
        GateSet(self.plan, options)  # refuses what it would refuse before a run
        for project in (batch.project for batch in self.plan.batches):
            why = why_skipped(project)
            terminal.say("Would skip", f"{project.id}: {why}") if why else terminal.say("Would test", project.id)
        for part in self._shipped:
            if gates := part.gate_names():
                terminal.say("Would gate", f"{part.plan.label}: {', '.join(gates)}")
            if part.baseline and (rest := [project.id for project in not_run(part.baseline_tests, self.plan)]):
                terminal.say("May test", f"{', '.join(rest)}, if the baseline is missed without their coverage")
        for suite in self._suites:
            terminal.say("Would merge", f"a report of {suite.label}; until then, the one that there is stands in")

    def run(self, terminal: Terminal, options: Options) -> list[Result]:
        """If all is green, a result for each deploy and then for each suite. Otherwise there is none."""
        deploys = [_Deploy(part, options) for part in self._shipped]
        first = _SharedRun(self.plan, options, [*deploys, *(_Suite(suite, options) for suite in self._suites)])
        if not first.run().passed:
            return []
        if not (waiting := [deploy for deploy in deploys if deploy.waits]):
            return first.results
        rest = [project for deploy in waiting for project in not_run(deploy.shipped.baseline_tests, self.plan)]
        title = "what is withheld, only for the coverage that the baseline counts on"
        plan = plan_of(self._workspace, rest, waiting[0].plan.key, title)
        second = _SharedRun(plan, options, [_Baseline(deploy.shipped, options) for deploy in waiting], first.ran)
        second.run()
        if not all(result.passed for result in second.results):
            return []
        terminal.say("Gate", "the baseline is met, and what became of the withheld tests decides nothing", "green")
        return first.results


def _united(project: Project, other: Project) -> Project:
    """The project with all the tests that either of two plans selects of it."""
    paths = tuple(dict.fromkeys((*other.paths, *project.paths)))
    return structs.replace(project, paths=paths, ignore=tuple(path for path in project.ignore if path in other.ignore))


class _Part(GateSet):
    """Some of a run's projects, whose coverage is merged and gated as if only they had run."""

    def __init__(self, plan: Plan, options: Options, left_out: tuple[Path, ...] = ()) -> None:
        super().__init__(plan, options)
        self.plan = plan
        self.left_out = left_out
        self.counted = {batch.project.id for batch in plan.batches}
        """The projects whose coverage it takes."""

    @property
    def measures(self) -> bool:
        return has_coverage(self.plan) or bool(self.plan.workspace.sources)


class _Suite(_Part):
    """A client's suite. A gate that it fails stops the build; one that it is too narrow for is left to the deploy."""

    @property
    def measures(self) -> bool:
        return has_coverage(self.plan)

    def judge(self, result: Result, merged: MergedCoverage | None, *rest: Any) -> None:
        super().judge(result, merged, *rest)
        result.gates = [gate for gate in result.gates if gate.blocks and gate.name != "enforce"]


class _Deploy(_Part):
    def __init__(self, shipped: Shipped, options: Options) -> None:
        super().__init__(shipped.plan, options, shipped.left_out)
        self.shipped = shipped
        self.waits = False
        """Whether its baseline is to be judged again, with the withheld tests that the record counts on."""
        self._lacking = [project.id for project in not_run(shipped.baseline_tests, shipped.plan)]

    def _other_gates(self, scope: Scope, merged: MergedCoverage | None) -> Iterator[Gate]:
        if self.shipped.baseline and merged:
            gate = baseline_gate(self.shipped.baseline, scope, merged)
            self.waits = gate.blocks and bool(self._lacking) and all(label != "breach" for label, _ in gate.notes)
            later = f"judged next, with the withheld tests of {some(self._lacking)}, which its record counts on"
            yield Gate(gate.name, None, later) if self.waits else gate
        yield from super()._other_gates(scope, merged)


class _Baseline(_Part):
    def __init__(self, shipped: Shipped, options: Options) -> None:
        super().__init__(shipped.plan, options, shipped.left_out)
        self.counted |= {project.id for project in shipped.baseline_tests}
        self._share = shipped.baseline

    def judge(self, result: Result, merged: MergedCoverage | None, *_: Any) -> None:
        assert self._share and merged
        result.gates = [baseline_gate(self._share, Scope(self.plan), merged)]


class _Ran(NamedTuple):
    project: Project
    environment: Environment | None
    result: BatchResult
    """The paths of its data files are absolute."""


class _SharedRun:
    """One run for several parts. The first is merged while the tests run; the others follow, until one fails."""

    def __init__(self, plan: Plan, options: Options, parts: Sequence[_Part], earlier: Sequence[_Ran] = ()) -> None:
        self._plan = plan
        self._options = options
        self.parts = parts
        self._earlier = earlier
        self._first_report: ReportBuilder | None = None
        self.ran: list[_Ran] = []
        self.results: list[Result] = []
        """One for each part that was judged."""

    def run(self) -> Result:
        result = run(self._plan, self._options, shape=self._graph, display=Display(self._options))
        if result.signal:
            raise Interrupted(result.signal)
        return result

    def _graph(self, plan: Plan, options: Options) -> Graph:
        graph = projects_graph(plan, options)
        add_search_for_unclaimed_tests(graph)
        graph.add(Task("start-merge", StartFirstMerge(self), needs=[PREPARE]), needed_by=[READY])
        last = CHECKED
        for number, part in enumerate(self.parts, 1):
            graph.add(Task(f"part-{number}", JudgePart(self, part), needs=[last]), before=[DONE])
            last = f"part-{number}"
        return graph

    def start(self, run: Run) -> None:
        if run.options.measures and has_coverage(run.plan):
            with closing(new_packer(run)) as packer:
                find_coverage_settings(run, packer)  # for the tests; each merge finds those of its own domains
            if self.parts[0].measures:
                self._first_report = self._start_report(run, self.parts[0], self._earlier)
                run.coverage = self
            report_folder.remove_shared_files(run.workspace)

    def add(self, project: Project, data_files: Sequence[Path], keep: Keep | None = None) -> None:
        if self._first_report and project.id in self.parts[0].counted:
            self._first_report.add_from(self._environments[project.id].python, project, data_files, keep)

    def _start_report(self, run: Run, part: _Part, ran: Sequence[_Ran]) -> ReportBuilder:
        """Starts a part's merge, and gives it the data of the projects that have run."""
        self._environments = run.environments | {done.project.id: done.environment for done in ran if done.environment}
        ids = (batch.project.id for batch in part.plan.batches)
        report = ReportBuilder(part.plan)
        report.gates = part
        report.start(run, {id: self._environments[id] for id in ids if id in self._environments}, part.left_out)
        for project, environment, result in ran:
            if environment and project.id in part.counted:
                data_files = [Path(file.path) for piece in result.pieces for file in piece.data]
                report.add_from(environment.python, project, data_files)
        return report

    def judge(self, run: Run, part: _Part) -> bool:
        """Merges and gates one part, adds what came of that to the run's result, and says whether it passed."""
        result, is_first = run.result, part is self.parts[0]
        if is_first:
            self.ran = [*self._earlier]
            for id, state in run.projects.items():
                batch = _with_absolute_paths(state.result, result.folder)
                self.ran.append(_Ran(state.project, run.environments.get(id), batch))
            result.merge = "running"
            run.recorder.save()
        known_problems = [] if self._earlier else list(result.problems)
        own = self._result_of(run, part, known_problems)
        self.results.append(own)
        result.coverage = result.coverage or own.coverage
        result.problems += own.problems[len(known_problems) :]
        subject = "" if is_first else f" (in {part.plan.label})"
        result.gates += [structs.replace(gate, text=gate.text + subject) for gate in own.gates]
        merges = [own.merge for own in self.results]
        result.merge = "error" if "error" in merges else "passed" if "passed" in merges else "skipped"
        return own.passed

    def _result_of(self, run: Run, part: _Part, problems: list[Problem]) -> Result:
        plan, results = part.plan, {done.project.id: done.result for done in reversed(self.ran)}
        own = Result(plan, run.options, run.folder.path, [results[batch.project.id] for batch in plan.batches])
        own.problems = [*problems, *(no_test_ran(own) if plan.batches or plan.workspace.sources else ())]
        if not part.measures:
            own.merge = "skipped"
            part.unmeasured(own)
            return own
        report = (part is self.parts[0] and self._first_report) or self._start_report(run, part, self.ran)
        if report.merge(own) and report.apply_gates(own):
            report.install(own)
        counted = (batch for batch in own.batches if plan.workspace.projects[batch.project].counts)
        if own.passed and (partial := [batch.project for batch in counted if not batch.whole]):
            own.problems.append(Problem(f"Only part of {some(partial)} ran, so its gates cannot be judged."))
        return own


class StartFirstMerge(Kind, frozen=True):
    shared: _SharedRun

    def validate(self, run: Run) -> None:
        for part in (part for part in self.shared.parts if part.measures):
            report_folder.check_replaceable(run.workspace, run.workspace.coverage_dir / part.plan.key, RECORD)

    def run(self, run: Run, job: Job) -> Outcome:
        self.shared.start(run)
        return PASSED


class JudgePart(Kind, frozen=True):
    shared: _SharedRun
    part: _Part

    def run(self, run: Run, job: Job) -> Outcome:
        return PASSED if self.shared.judge(run, self.part) else FAILED


def _with_absolute_paths(batch: BatchResult, folder: Path) -> BatchResult:
    pieces = [
        structs.replace(piece, data=[structs.replace(file, path=str(folder / file.path)) for file in piece.data])
        for piece in batch.pieces
    ]
    return structs.replace(batch, pieces=pieces)
