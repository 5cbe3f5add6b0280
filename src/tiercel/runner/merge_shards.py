"""`tiercel merge`: a run that loads its batches from shards. From there on it is like any other."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.changes.impact import Affected, Impact
from tiercel.config.model import Project, Workspace, code_folders
from tiercel.config.options import Options
from tiercel.config.tasks import resolve_needs
from tiercel.coverage.measured_files import has_coverage
from tiercel.errors import EvidenceError, explained
from tiercel.evidence.results import Problem
from tiercel.graph import events
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import COLLECTION
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Graph, Outcome, Task
from tiercel.output.display import Display
from tiercel.output.views import ViewName
from tiercel.runner.run import run
from tiercel.shards import combine, durations
from tiercel.shards.checkout import Checkout
from tiercel.shards.merge import JoinedProject, MergeInput
from tiercel.shards.runs import JOINED
from tiercel.shards.shard import by_file, likely_files
from tiercel.tasks.coverage import remove_stale_reports
from tiercel.tasks.environment import ProvideEnvironment
from tiercel.tasks.graphs import (
    CHECKED,
    PREPARE,
    READY,
    TESTED,
    add_completeness,
    add_coverage,
    add_ending,
    add_preparation,
)
from tiercel.tasks.run import Kind, Run
from tiercel.tasks.shard import new_packer
from tiercel.tree import Subtrees
from tiercel.words import plural, some


def join(
    workspace: Workspace,
    named: Sequence[Path],
    options: Options,
    *,
    as_json: bool = False,
    view: ViewName | None = None,
    expect: Sequence[str] = (),
    problems: Sequence[Problem] = (),
    replicas: Mapping[str, Path] | None = None,
) -> Result:
    """Merges run folders, and shows the result. `problems` are failures that only the caller knows of.

    `replicas` are more run folders, by the names of places that each ran the whole selection.
    """
    with explained():
        shards = MergeInput(workspace, named, expect, replicas or {})
        durations_file = durations.path_of(shards.plan.workspace, options)
        load = LoadShards(shards, tuple(problems), durations_file, bool(options.grep or options.pytest_args))
        record = RecordDurations(durations_file, durations.read(durations_file))
        options = shards.options(options)

    def merge_graph(plan: Plan, options: Options) -> Graph:
        graph = Graph(() if shards.flaws else _environment_tasks(shards))
        add_preparation(graph, None if shards.flaws else _generators(plan))
        graph.add(Task("load-shards", load, needs=[PREPARE]), needed_by=[READY])
        add_ending(graph, READY)
        add_completeness(graph)
        graph.add(Task("durations", record, needs=[TESTED]), before=[CHECKED])
        add_coverage(graph, plan, options, start_needs=["load-shards"])
        return graph

    display = Display(options, as_json=as_json, view=view or "summary")
    return run(shards.plan, options, shape=merge_graph, display=display)


def _environment_tasks(shards: MergeInput) -> Iterator[Task]:
    """The merge's environments. They only analyse sources, so one serves a domain's projects on the same Python."""
    alike: dict[tuple[str, object], list[Project]] = defaultdict(list)
    for project in (batch.project for batch in shards.plan.batches):
        if project.runs_pytest and not (project.skipped or project.advisory):
            alike[project.id if project.id in shards.wheels else project.domain, project.env.python].append(project)
    for projects in alike.values():
        # One that is bound to a platform is the likeliest not to install here.
        chosen = min(projects, key=lambda project: bool(project.env.platforms))
        yield Task(f"environment:{chosen.id}", ProvideEnvironment(chosen, tuple(project.id for project in projects)))


def _generators(plan: Plan) -> Plan:
    """The plan for the tasks that the merge runs itself, since it analyses the sources and may install their package.

    Those are the ones that write among the sources or tests, and any other with outputs that a domain needs.
    """
    workspace = plan.workspace
    early = [task for task in plan.tasks if task.outputs and not task.follows_tests]
    code = Subtrees(code_folders(workspace) if early else ())
    named = (name for domain in workspace.config.domains.values() for name in domain.needs)
    of_domains = set(workspace.needed_by(id for id in resolve_needs(workspace, named, "") if id in workspace.tasks))
    goals = tuple(task.id for task in early if task.id in of_domains or any(map(code.overlaps, task.outputs)))
    return msgspec.structs.replace(plan, batches=(), goals=goals)


class LoadShards(Kind, frozen=True):
    """Takes the place of the projects' tasks. It fails unless the shards add up to one whole run of this code."""

    shards: MergeInput
    given_problems: tuple[Problem, ...]
    durations_file: Path
    is_filtered: bool

    def run(self, run: Run, job: Job) -> Outcome:
        shards, plan = self.shards, run.plan
        run.note("shard", f"joining {plural(len(shards.folders), 'run')}")
        record = {"format": 1, "runs": [part.manifest.run for part in shards.runs]}
        files.write(run.folder.path / JOINED, msgspec.json.encode(record))
        unrelated = [Path(os.path.realpath(path)) for path in (*shards.folders, self.durations_file)]
        reach = Impact(run.workspace, run.store)
        own = [task for task in run.tasks.values() if task.status != "pending"]
        made = [task.name for task in own if task.status == "passed"]
        if lacking := [task.name for task in own if task.status != "passed"]:
            shards.flaws.append(f"The merge needs the outputs of {some(lacking)}, and could not make them here.")
        shards.compare(
            Checkout(run.workspace, run.snapshot.files, unrelated, lambda name: reach.of([name]) != Affected(), made)
        )
        run.result.tasks = combine.of_tasks([*own, *(task for part in shards.runs for task in part.tasks)])
        shards.check_pythons({id: environment.python for id, environment in run.environments.items()})
        joined = shards.join(filtered=self.is_filtered)
        batches = [(batch, joined[batch.project.id]) for batch in plan.batches if batch.project.id in joined]
        try:
            if not shards.flaws:
                _copy_coverage(run, batches)
        except EvidenceError as error:
            shards.flaws.append(str(error))
        for batch, parts in batches:
            _add_result(run, batch, parts, has_coverage=not shards.flaws)
        run.problems += self.given_problems
        if shards.flaws:
            run.result.merge = "error"
            if run.options.measures and has_coverage(plan):
                remove_stale_reports(plan, run.options)
        return Outcome.of(Problem(flaw, detail=shards.details.get(flaw, "")) for flaw in shards.flaws)


class RecordDurations(Kind, frozen=True):
    """Notes how long the files of each project that ran whole took, to balance the next shards."""

    path: Path
    recorded: durations.Durations

    def run(self, run: Run, job: Job) -> Outcome:
        workspace, before = run.workspace, self.recorded.milliseconds
        now = {id: pieces for id, pieces in before.items() if id in workspace.projects}
        for batch, result in zip(run.plan.batches, run.result.batches, strict=True):
            if result.whole and result.pieces and result.status != "skipped" and not batch.targets:
                # A file that only has a test's name must not weigh on a shard.
                idle = dict.fromkeys(likely_files(workspace, batch) if by_file(batch.project) else (), 0)
                now[result.project] = idle | durations.measured(result, before.get(result.project, {}))
                now[result.project].pop(COLLECTION, None)
        try:
            if now != before:
                durations.write(self.path, durations.Durations(durations.FORMAT, now))
        except OSError as error:
            run.note("warning", f"{self.path} was not updated: {error.strerror}")
        return PASSED


def _copy_coverage(run: Run, batches: list[tuple[Batch, JoinedProject]]) -> None:
    """Copies the shards' coverage into this run, as one portable file for each batch."""
    with closing(new_packer(run)) as packer:
        for batch, joined in batches:
            id = batch.project.id
            for number, source in enumerate(joined.sources if id in run.environments else ()):
                names = (f"{batch.name}-{number}-{place}{suffix}" for place, (suffix, _) in enumerate(source.data))
                copies = [run.folder.scratch / name for name in names]
                for copy, (_, content) in zip(copies, source.data, strict=True):
                    copy.write_bytes(content)
                source.data = []
                if copies:
                    packer.add(id, run.environments[id].python, copies, origin=source.origin)
        packed = packer.finish(run.host.cores)
    for batch, joined in batches:
        if joined.result.pieces and (arcs := packed.get(batch.project.id)):
            joined.result.pieces[0].data = [run.folder.write_arcs(batch, "joined.arcs", arcs)]


def _add_result(run: Run, batch: Batch, joined: JoinedProject, *, has_coverage: bool) -> None:
    result = joined.result
    result.order = batch.project.order
    run.result.batches[batch.number - 1] = run.projects[batch.project.id].result = result
    if log := "".join(source.log for source in joined.sources):
        run.folder.log(batch.name).write_text(log, encoding="utf-8", errors="backslashreplace")
    if has_coverage:  # otherwise `--resume` must not build on it
        run.folder.write_result(batch, result)
    run.emit(events.CasesFinished(batch, list(result.cases)))
    run.emit(events.BatchFinished(batch, result))
