"""Selections that take more than the configuration: the last failures, and cases by their numbers."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence

from msgspec import structs

from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.evidence.results import BatchResult
from tiercel.graph import events
from tiercel.graph.cells import in_cell
from tiercel.graph.plan import Batch, Plan, plan
from tiercel.graph.selectors import NONE, covers, holds
from tiercel.graph.share import Share
from tiercel.output.terminal import Terminal
from tiercel.runner.last_failures import WHOLE_PROJECT, LastFailures
from tiercel.runner.run import Runner
from tiercel.tasks.graphs import projects_graph
from tiercel.words import plural

_MOST_IDS = 1_000
"""Past these, a project's failures are run by file: pytest is slow to find so many ids."""


def failed_plan(asked: Plan) -> Plan:
    """The last failures, wherever they are unless selectors were given."""
    workspace, root = asked.workspace, asked.workspace.root
    if not (workspace.state / "runs").is_dir():
        raise TiercelError("There is no earlier run here, so there are no last failures. Leave out --failed.")
    last, selectors, gone = LastFailures(workspace), [], set()
    for batch in (asked if asked.stated else plan(workspace)).batches:
        project, targets = batch.project, last.to_run(batch.project)
        chosen = batch.targets_in(root)
        if len(targets) > _MOST_IDS:
            targets = list(dict.fromkeys(target.partition("::")[0] for target in targets))
        gone |= {file for target in targets if not os.path.exists(root / (file := target.partition("::")[0]))}
        targets = [target for target in targets if target.partition("::")[0] not in gone]
        if any(target == WHOLE_PROJECT or not holds(project, root / target.partition("::")[0]) for target in targets):
            selectors += [in_cell(project, f"./{target}") for target in chosen] or [project.id]
            continue
        if chosen:
            inside = [target for target in targets if covers(chosen, target)]
            targets = inside + [target for target in chosen if covers(targets, target)]
        targets = [id for id in targets if "::" not in id or id.partition("::")[0] not in targets]
        selectors += [in_cell(project, f"./{target}") for target in targets]
    for file in sorted(gone):
        Terminal(sys.stderr).say("Gone", f"{file} failed last time, and is no longer there", "yellow")
    return structs.replace(plan(workspace, list(dict.fromkeys(selectors)) or [NONE]), title="the last failures")


def numbered_plan(workspace: Workspace, project: Project, numbers: Sequence[int], options: Options) -> Plan:
    if not project.runs_pytest:
        raise TiercelError(f"{project.id} runs on a runner of its own, so Tiercel cannot pick out its cases.")
    ids = _case_ids(plan(workspace, [project.id]), _unfiltered(options)).get(project.id, [])
    if wrong := [number for number in numbers if not 1 <= number <= len(ids)]:
        raise TiercelError(
            f"{project.id} has {plural(len(ids), 'case')}, so no case {wrong[0]}. "
            f"`tiercel test {project.id} --list -v` numbers them. For several projects, join their indexes by commas."
        )
    title = f"{project.id} case {', '.join(map(str, numbers))}"
    selectors = [in_cell(project, f"./{ids[number - 1]}") for number in numbers]
    return structs.replace(plan(workspace, selectors), title=title)


def numbered_cases(planned: Plan, options: Options, shares: Mapping[str, Share]) -> dict[str, list[tuple[int, str]]]:
    """The cases that each project would run, each with its number in the whole project."""
    every = _case_ids(planned, _unfiltered(options))
    filtered = _case_ids(planned, options) if options.grep or options.pytest_args else every
    found = {}
    for batch in planned.batches:
        ids, kept = every.get(batch.project.id, []), set(filtered.get(batch.project.id, []))
        if batch.project.isolation == "file" and (share := shares.get(batch.project.id)):
            kept = {id for id in kept if share.holds(id.partition("::")[0])}
        targets = set(batch.targets_in(planned.workspace.root))
        found[batch.project.id] = [
            (number, id) for number, id in enumerate(ids, 1) if id in kept and (not targets or covers(targets, id))
        ]
    return found


def _unfiltered(options: Options) -> Options:
    return structs.replace(options, grep=None, pytest_args=())


def _case_ids(planned: Plan, options: Options) -> dict[str, list[str]]:
    """Collects each project's case ids, in the order in which a whole run of it reports them."""
    projects = [batch.project for batch in planned.batches if batch.project.runs_pytest and not batch.project.skipped]
    if not projects:
        return {}
    unspread = (
        structs.replace(project, parallel=project.parallel and project.isolation == "file") for project in projects
    )
    batches = tuple(Batch(number, project) for number, project in enumerate(unspread, 1))
    listing = Options(
        footprint=options.footprint,
        env=options.env,
        batch_timeout=options.batch_timeout,
        coverage=False,
        fresh=True,
        census=True,
        grep=options.grep,
        pytest_args=options.pytest_args,
    )
    unspread_plan = structs.replace(planned, batches=batches)
    with Runner(unspread_plan, listing, shape=projects_graph, listeners=[_tell_builds]) as runner:
        runner.advance()
        runner.raise_if_interrupted()
        return {batch.project: _collected(batch) for batch in runner.run.result.batches}


def _collected(batch: BatchResult) -> list[str]:
    ids = [case.id for case in batch.cases if case.collected]
    broken = [f"{case.id}: {case.message}" for case in batch.cases if case.failed]
    if broken or batch.status not in ("passed", "skipped", "error") or (batch.status == "error" and not ids):
        cause = next(iter(broken + [problem.message for problem in batch.every_problem]), batch.status)
        raise TiercelError(f"The cases of {batch.project} cannot be numbered. {cause}")
    return ids


def _tell_builds(event: events.Event) -> None:
    if isinstance(event, events.Note) and event.kind == "build":
        Terminal(sys.stderr).say("Building", event.text)
