"""`baseline accept` and `baseline verify`: each takes a record from a fresh run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from tiercel import files, git
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.config.outputs import RECORD, SHARED
from tiercel.coverage.gates.baseline import evidence, proof, record
from tiercel.coverage.gates.baseline.evidence import Evidence
from tiercel.coverage.gates.baseline.gate import breaches
from tiercel.coverage.gates.baseline.record import Baseline
from tiercel.coverage.gates.inputs import METRICS, MergedCoverage
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.report import counted
from tiercel.errors import EvidenceError, TiercelError, explained
from tiercel.evidence.results import Problem
from tiercel.graph.cancellation import Interrupted
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.graph.scheduler import Job
from tiercel.graph.task import Graph, Outcome, Task
from tiercel.output.display import Display
from tiercel.output.terminal import Terminal, for_people
from tiercel.runner.run import run
from tiercel.snapshot import Snapshot
from tiercel.tasks.graphs import DONE, test_graph
from tiercel.tasks.run import Kind, Run
from tiercel.tree import relative
from tiercel.versioned import NewerFormat
from tiercel.words import plural

_MOST_LISTED = 30


def accept(workspace: Workspace, selectors: Sequence[str], options: Options) -> int:
    """Records a fresh run of the selected domains; by default of those of the last baseline, or else of all."""
    path, terminal = _path(workspace), for_people()
    commit = proof.head(workspace)
    try:
        earlier = record.read(workspace)
    except NewerFormat:
        raise
    except TiercelError:
        earlier = None
    planned = _plan(workspace, selectors or (earlier and earlier.domains) or ["all"])
    if dirty := proof.changed_since(workspace, commit):
        raise TiercelError(f"A baseline is of a commit, and {_some(dirty)} is not committed. Commit or stash it.")
    with explained():
        evidence.remove(workspace)
        measurement = _Measurement(planned, earlier)
        measurement.run(options)
        if (fresh := measurement.record) is None:
            raise EvidenceError(f"{measurement.problems[0]}. The stored baseline is as it was.")
        Evidence("accept", fresh, [], measurement.looser).write(workspace)
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write(path, fresh.encoded())
    _list(terminal, "Looser", measurement.looser, "yellow")
    terminal.say("Accepted", f"{_figures(fresh)}, at {fresh.commit[:12]}", "green")
    terminal.say("Evidence", os.path.relpath(workspace.coverage_dir / evidence.NAMES[1]))
    ignored = git.ignored(workspace.root, [relative(path, workspace.root)])
    terminal.say("Next", f"commit it: git add {'--force ' * bool(ignored)}{shlex.quote(os.path.relpath(path))}")
    return 0


def verify(workspace: Workspace, options: Options) -> int:
    name, terminal = relative(_path(workspace), workspace.root), for_people()
    proof.head(workspace)
    stored = record.read(workspace)
    looser: list[str] = []
    with explained():
        evidence.remove(workspace)
        problems = list(proof.history_problems(workspace, stored))
        if not problems:
            planned = _plan(workspace, stored.domains or ["all"])
            measurement = _Measurement(planned, _before(workspace, stored, name), stored)
            measurement.run(options)
            problems, looser = measurement.problems, measurement.looser
        Evidence("verify", stored, problems, looser).write(workspace)
    _list(terminal, "Looser", looser, "yellow")
    _list(terminal, "Problem", problems, "red")
    terminal.say("Evidence", os.path.relpath(workspace.coverage_dir / evidence.NAMES[1]))
    if problems:
        terminal.say("Failed", f"{name} is not proved. Commit all else, then run `tiercel baseline accept`", "red")
    else:
        terminal.say("Verified", f"{name} is what a fresh run gives: {_figures(stored)}", "green")
    return int(bool(problems))


def _path(workspace: Workspace) -> Path:
    if why := workspace.absence.gates.get("baseline"):
        raise TiercelError(f"This tree can have no baseline: {why}.")
    name = workspace.config.gates.baseline
    if name is None:
        raise TiercelError(
            f'The table names no baseline. Add baseline = "{workspace.config.coverage.dir}/baseline.json" '
            "under [tool.tiercel.gates], and commit that."
        )
    path, home = workspace.root / name, workspace.coverage_dir
    in_report = (path.parent / RECORD).exists() or path.is_relative_to(home / "all")
    if (
        in_report
        or path.is_relative_to(workspace.state)
        or path in (home / file for file in (*SHARED, *evidence.NAMES))
    ):
        raise TiercelError(f'pyproject.toml: gates.baseline names "{name}", which runs overwrite. Choose another path.')
    return path


def _plan(workspace: Workspace, selectors: Sequence[str]) -> Plan:
    """The plan to measure, under the other gates only: the baseline that is being replaced or proved has no say."""
    gates = structs.replace(workspace.config.gates, baseline=None, patch=None)
    planned = plan(
        structs.replace(workspace, config=structs.replace(workspace.config, gates=gates)), selectors, Path.cwd()
    )
    scope = Scope(planned)
    if scope.why_not() or not scope.whole:
        raise TiercelError(f'A baseline is of whole domains, and "{planned.label}" is not. Name domains, or all.')
    if why := _why_partial(planned):
        raise TiercelError(
            f'A baseline is of whole domains, and "{planned.label}" is not all here: {why}. '
            "Use a tree that has it, or name the domains that are here."
        )
    return planned


def _why_partial(planned: Plan) -> str | None:
    """Why this tree lacks some of the plan's sources, if it does. A baseline would never hold those to anything."""
    absence = planned.workspace.absence
    reasons = map(absence.sources.get, planned.domains)
    return next((why for why in reasons if why in absence.products.values()), None)


class _Measurement:
    """The record that a fresh run gives, how it is looser than the `earlier` one, and how it differs from `stored`."""

    def __init__(self, planned: Plan, earlier: Baseline | None, stored: Baseline | None = None) -> None:
        self._plan, self._earlier, self._stored = planned, earlier, stored
        self._head = proof.head(planned.workspace)
        self._before = proof.tracked_files(planned.workspace)
        self.record: Baseline | None = None
        self.problems: list[str] = []
        self.looser: list[str] = []

    def run(self, options: Options) -> None:
        options = structs.replace(options, release=True, fresh=True)
        if signal := run(self._plan, options, shape=self._graph, display=Display(options)).signal:
            raise Interrupted(signal)

    def _graph(self, planned: Plan, options: Options) -> Graph:
        graph = test_graph(planned, options)
        graph.add(Task("baseline", TakeBaseline(self), after=[DONE]))
        return graph

    def take(self, result: Result, merged: MergedCoverage | None) -> None:
        stored = self._stored
        if cause := _unfit(result, self._head, self._before):
            self.problems = [f"No record can be taken from this run: {cause}"]
        elif merged:
            domains = None if self._plan.key == "all" else tuple(Scope(self._plan).whole)
            self.record = proof.take(merged, stored.commit if stored else self._head, domains)
            self.looser = list(_looser(self._earlier, self.record, merged)) if self._earlier else []
            self.problems = list(proof.differences(stored, self.record)) if stored else []


class TakeBaseline(Kind, frozen=True):
    """Fails the run if no record can be taken from it, or if that is not the one to be verified."""

    measurement: _Measurement

    def run(self, run: Run, job: Job) -> Outcome:
        self.measurement.take(run.result, run.merged)
        problems = self.measurement.problems
        return Outcome.of([Problem(f"{_some(problems)}.")] if problems and run.result.passed else [])


def _unfit(result: Result, head: str, before: Snapshot) -> str | None:
    """Why no baseline can be taken from this run, if none can."""
    workspace, coverage = result.plan.workspace, result.coverage
    pieces = [piece for batch in result.batches for piece in batch.pieces]
    if not result.passed:
        return "it failed"
    if coverage is None or not coverage.statements.total:
        return "it measured no statement"
    if partial := [batch.project for batch in result.batches if not (batch.whole or result.advises(batch.project))]:
        return f"some tests of {_some(partial)} were filtered or not reached"
    if coverage.lower_bound:
        lost = _some([piece.name for piece in pieces if piece.lost])
        return f"its coverage is only a lower bound, since a process of {lost} left no data"
    if flaky := [case.id for piece in pieces for case in piece.cases if case.flaky]:
        return f"{_some(flaky)} passed only on a retry"
    if ignored := sorted({file for piece in pieces for file in piece.modules} - before.files.keys()):
        return f"the test file {_some(ignored)} is not in the commit"
    if edited := proof.changed_during_run(workspace, before):
        return f"{_some(edited)} changed while the tests ran"
    return None if git.commit(workspace.root) == head else "HEAD moved while the tests ran"


def _before(workspace: Workspace, stored: Baseline, name: str) -> Baseline | None:
    """The record that this one replaced."""
    with log.suppress(TiercelError):
        if text := git.ask(workspace.root, "cat-file", "blob", f"{stored.commit}:./{name}"):
            return record.decode(os.fsencode(text), name)
    return None


def _looser(earlier: Baseline, fresh: Baseline, merged: MergedCoverage) -> Iterator[str]:
    workspace = merged.workspace
    before = [name for name in earlier.selection(workspace) if name in workspace.code_domains]
    kept = [name for name in before if name in fresh.selection(workspace)]
    yield from (f"the domain {name} is no longer in the baseline" for name in before if name not in kept)
    for noun in METRICS:
        if getattr(fresh, noun).total and fresh.threshold(noun) < earlier.threshold(noun):
            yield f"{counted(getattr(fresh, noun), noun)}, down from {counted(getattr(earlier, noun), noun)}"
    yield from breaches(structs.replace(earlier, domains=tuple(before)), merged, kept)


def _figures(baseline: Baseline) -> str:
    return f"{counted(baseline.statements, 'statements')}, {counted(baseline.branches, 'branches')}"


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" (with {plural(len(names) - 1, 'other')})" if len(names) > 1 else "")


def _list(terminal: Terminal, label: str, lines: Sequence[str], colour: str) -> None:
    for line in lines[:_MOST_LISTED]:
        terminal.say(label, line, colour)
    if len(lines) > _MOST_LISTED:
        terminal.say(label, f"and {len(lines) - _MOST_LISTED} more, in the evidence", colour)
