"""The tests before publishing: one run, from which each deploy is gated and each suite gets its report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tiercel import snapshot
from tiercel.config import pins
from tiercel.config.cells import counts
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import Gating
from tiercel.coverage.gates.baseline.judge import baseline_gate
from tiercel.coverage.gates.gate import Gate
from tiercel.coverage.gates.reading import Reading
from tiercel.coverage.gates.scope import Scope
from tiercel.environments.pool import Environment
from tiercel.errors import TiercelError
from tiercel.evidence.arcs import Arcs
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph.cancellation import Interrupted
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.output import folders
from tiercel.output.display import ShownRun
from tiercel.output.terminal import Terminal
from tiercel.release.shipped import Shipped, not_run, plan_of, why_skipped
from tiercel.tasks.coverage import Merging
from tiercel.tasks.coverage_settings import find_layers
from tiercel.tasks.measured_files import has_coverage, inventories, not_sources, widen
from tiercel.tasks.no_tests import emptiness
from tiercel.tasks.shard import packer_for
from tiercel.words import some


class Proof:
    def __init__(self, workspace: Workspace, shipped: Sequence[Shipped], suites: Sequence[Plan]) -> None:
        """Refuses what no run could prove."""
        self._workspace = workspace
        self._shipped = shipped
        self._suites = suites
        plans = [*(one.plan for one in shipped), *suites]
        chosen: dict[str, Project] = {}
        for project in (batch.project for plan in plans for batch in plan.batches):
            chosen[project.id] = _united(project, chosen.get(project.id, project))
        title = f"what {some([one.deploy for one in shipped])} ship{'s' if len(shipped) == 1 else ''}"
        domains = (name for plan in plans for name in plan.domains)
        self.plan = plan_of(workspace, chosen.values(), shipped[0].plan.key, title, domains)
        for one in shipped:
            one.refuse_skipped()
        if narrowed := next((suite for suite in suites if suite.narrowed), None):
            raise TiercelError(f'The suite "{narrowed.label}" is only part of a project. Name whole projects in it.')
        if torn := next((one for one in chosen.values() if pins.clash(one.pins, one.pins)), None):
            raise TiercelError(
                f"{torn.id} cannot be tested with the pins of all these deploys at once ({', '.join(torn.pins)}). "
                "Publish each with a command of its own."
            )

    def describe(self, terminal: Terminal, options: Options) -> None:
        """In place of `run`."""
        Gating(self.plan, options)  # refuses what it would refuse before a run
        for project in (batch.project for batch in self.plan.batches):
            why = why_skipped(project)
            terminal.say("Would skip", f"{project.id}: {why}") if why else terminal.say("Would test", project.id)
        for one in self._shipped:
            if gates := one.gate_names():
                terminal.say("Would gate", f"{one.plan.label}: {', '.join(gates)}")
            if one.baseline and (rest := [project.id for project in not_run(one.baseline_tests, self.plan)]):
                terminal.say("May test", f"{', '.join(rest)}, if the baseline is missed without their coverage")
        for suite in self._suites:
            terminal.say("Would merge", f"a report of {suite.label}; until then, the one that there is stands in")

    def run(self, terminal: Terminal, options: Options) -> tuple[bool, list[Result]]:
        """Whether all is green; and if so, a result for each deploy and then for each suite."""
        deploys = [_Deploy(one, options) for one in self._shipped]
        first = _Shared(self.plan, options, [*deploys, *(_Suite(suite, options) for suite in self._suites)])
        if not first.take().passed:
            return False, []
        if not (waiting := [deploy for deploy in deploys if deploy.waits]):
            return True, first.results
        rest = [project for deploy in waiting for project in not_run(deploy.shipped.baseline_tests, self.plan)]
        title = "what is withheld, only for the coverage that the baseline counts on"
        plan = plan_of(self._workspace, rest, waiting[0].plan.key, title)
        second = _Shared(plan, options, [_Baseline(one.shipped, options) for one in waiting], first.ran)
        second.take()
        if met := all(one.passed for one in second.results):
            terminal.say("Gate", "the baseline is met, and what became of the withheld tests decides nothing", "green")
        return met, first.results


def _united(project: Project, other: Project) -> Project:
    """What runs of a project of which two plans hold different parts."""
    paths = tuple(dict.fromkeys((*other.paths, *project.paths)))
    return structs.replace(project, paths=paths, ignore=tuple(path for path in project.ignore if path in other.ignore))


class _Part(Gating):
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
    """Its gates can stop the build, as under `--coverage`. Those that it is too narrow for are the deploy's."""

    @property
    def measures(self) -> bool:
        return has_coverage(self.plan)

    def judge(self, result: Result, reading: Reading | None, *rest: Any) -> None:
        super().judge(result, reading, *rest)
        result.gates = [gate for gate in result.gates if gate.blocks and gate.name != "enforce"]


class _Deploy(_Part):
    def __init__(self, shipped: Shipped, options: Options) -> None:
        super().__init__(shipped.plan, options, shipped.left_out)
        self.shipped = shipped
        self.waits = False
        """Whether its baseline is to be judged again, with the withheld tests that the record counts on."""
        self._lacking = [project.id for project in not_run(shipped.baseline_tests, shipped.plan)]

    def _others(self, scope: Scope, reading: Reading | None) -> Iterator[Gate]:
        if self.shipped.baseline and reading:
            gate = baseline_gate(self.shipped.baseline, scope, reading)
            self.waits = gate.blocks and bool(self._lacking) and all(label != "breach" for label, _ in gate.notes)
            later = f"judged next, with the withheld tests of {some(self._lacking)}, which its record counts on"
            yield Gate(gate.name, None, later) if self.waits else gate
        yield from super()._others(scope, reading)


class _Baseline(_Part):
    def __init__(self, shipped: Shipped, options: Options) -> None:
        super().__init__(shipped.plan, options, shipped.left_out)
        self.counted |= {project.id for project in shipped.baseline_tests}
        self._share = shipped.baseline

    def judge(self, result: Result, reading: Reading | None, *_: Any) -> None:
        assert self._share and reading
        result.gates = [baseline_gate(self._share, Scope(self.plan), reading)]


class _Ran(NamedTuple):
    project: Project
    environment: Environment | None
    result: BatchResult
    """The paths of its data files are absolute."""


class _Shared(ShownRun):
    """The first part is merged while the tests run. The others follow one by one, until one fails."""

    def __init__(self, plan: Plan, options: Options, parts: Sequence[_Part], earlier: Sequence[_Ran] = ()) -> None:
        super().__init__(plan, options)
        self._parts = parts
        self._earlier = earlier
        self.ran: list[_Ran] = []
        self.results: list[Result] = []

    def take(self) -> Result:
        with self:
            result = self.finish()
        if result.signal:
            raise Interrupted(result.signal)
        return result

    def _prepare(self) -> None:
        workspace = self._plan.workspace
        for part in (one for one in self._parts if one.measures):
            folders.check_ours(workspace, workspace.coverage_dir / part.plan.key, folders.RECORD)
        super()._prepare()

    def _start_merging(self) -> None:
        find_layers(self._plan, self._context)  # for the tests; each merge finds those of its own domains
        with closing(packer_for(self._context)) as packer:
            widen(self._context, inventories(self._plan, self._context), packer.surveyed)
        if self._parts[0].measures:
            self._merging = self._started(self._parts[0], self._earlier)
        folders.remove_shared(self._plan.workspace)

    def _hand_over(self, project: Project, data: Sequence[Path], keep: Callable[[Arcs], None] | None) -> None:
        if project.id in self._parts[0].counted:
            super()._hand_over(project, data, keep)

    def _started(self, part: _Part, ran: Sequence[_Ran]) -> Merging:
        """A merge that has been given what has run so far."""
        known = self._context.environments | {one.project.id: one.environment for one in ran if one.environment}
        context = structs.replace(
            self._context,
            environments={
                one.project.id: known[one.project.id] for one in part.plan.batches if one.project.id in known
            },
            unmeasured=(*not_sources(self._plan.workspace), *part.left_out),
            cov_layers={},
        )
        merging = self._stack.enter_context(closing(Merging(part.plan, context)))
        merging.start()
        for project, environment, result in ran:
            if environment and project.id in part.counted:
                data = [Path(file.path) for piece in result.pieces for file in piece.data]
                merging.add(environment.python, data, project=project)
        return merging

    def _conclude(self) -> None:
        result, environments = self._result, self._context.environments
        self.ran = [*self._earlier]
        for planned, batch in zip(self._plan.batches, result.batches, strict=True):
            self.ran.append(_Ran(planned.project, environments.get(batch.project), _anchored(batch, result.folder)))
        result.merge, problems = "running", [] if self._earlier else list(result.problems)
        self._recorder.save()
        for part in self._parts:
            own = self._judged(part, problems)
            self.results.append(own)
            result.coverage = result.coverage or own.coverage
            result.problems += own.problems[len(problems) :]
            subject = f" (in {part.plan.label})" if part is not self._parts[0] else ""
            result.gates += [structs.replace(gate, text=gate.text + subject) for gate in own.gates]
            if not own.passed:
                break
        merges = [own.merge for own in self.results]
        result.merge = "error" if "error" in merges else "passed" if "passed" in merges else "skipped"

    def _judged(self, part: _Part, problems: list[Problem]) -> Result:
        plan, results = part.plan, {one.project.id: one.result for one in reversed(self.ran)}
        own = Result(plan, self._options, self._result.folder, [results[one.project.id] for one in plan.batches])
        own.problems = [*problems, *(emptiness(own) if plan.batches or plan.workspace.sources else ())]
        if not part.measures:
            own.merge = "skipped"
            part.unmeasured(own)
            return own
        with closing((part is self._parts[0] and self._merging) or self._started(part, self.ran)) as merging:
            merging.finish(own, part, snapshot.sources_digest(plan.workspace, self._code, plan.domains))
        partial = [one.project for one in own.batches if counts(plan.workspace.projects[one.project]) and not one.whole]
        if own.passed and partial:
            own.problems.append(Problem(f"Only part of {some(partial)} ran, so its gates cannot be judged."))
        return own


def _anchored(batch: BatchResult, folder: Path) -> BatchResult:
    pieces = [
        structs.replace(piece, data=[structs.replace(file, path=str(folder / file.path)) for file in piece.data])
        for piece in batch.pieces
    ]
    return structs.replace(batch, pieces=pieces)
