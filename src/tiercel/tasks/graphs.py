"""The graph of `tiercel test`, and the parts of it from which other commands make theirs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from msgspec import structs

from tiercel.config.model import CommandTask
from tiercel.config.options import Options
from tiercel.coverage.measured_files import has_coverage
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Graph, Group, Outcome, Resources, Task
from tiercel.tasks.cache import EndCoverage, LimitCache, SaveCache
from tiercel.tasks.completeness import FindUnclaimedTests, RequireTests
from tiercel.tasks.coverage import ApplyGates, InstallReport, Merge, ReportBuilder, StartMerge
from tiercel.tasks.environment import LendEnvironment, ProvideEnvironment, ProvideTaskEnvironment
from tiercel.tasks.prepare import OpenRun, Prepare
from tiercel.tasks.project import FinishProject, SkipProject, StartProject
from tiercel.tasks.pytest import Collect, RunProject, StartKeeper
from tiercel.tasks.run import Kind, Run

Shape = Callable[[Plan, Options], Graph]
"""Makes a command's graph. It starts nothing and reads no file."""

# The tasks to which a command ties its own, in the order in which they run.
OPEN = "open"
"""The run has its folder and its result. It has its environments too, unless tasks have to run ahead of those."""
PREPARE = "prepare"
"""The tasks that need no test have ended, and the run has its snapshot and its manifest, so tests may run."""
READY = "ready"
"""The first tests start once this has passed."""
TESTED = "tested"
"""Every project has ended."""
CHECKED = "checked"
"""Every task that needs no coverage has ended. The merge, and the report that records the verdict, follow."""
DONE = "done"
"""The gates are applied and the report is in place, as far as that could be done."""
_TASKS_ENDED = "tasks-ended"


class Milestone(Kind, frozen=True):
    """Does nothing, and joins many edges into one."""

    def run(self, run: Run, job: Job) -> Outcome:
        return PASSED


class EndTests(Kind, frozen=True):
    """Ends the workers that were kept for a next project, before the merge needs their memory."""

    def run(self, run: Run, job: Job) -> Outcome:
        run.context.idle_keepers.close()
        return PASSED


def test_graph(plan: Plan, options: Options) -> Graph:
    """The graph of `tiercel test`, and of one shard of it."""
    graph = projects_graph(plan, options)
    if options.shard:
        from tiercel.tasks.shard import Pack, Packing, StartPacking

        packing = Packing()
        graph.add(Task("start-packing", StartPacking(packing), needs=[PREPARE]), needed_by=[READY])
        graph.add(Task("pack", Pack(packing), needs=[CHECKED]), before=[DONE])
    else:
        add_completeness(graph)
        add_coverage(graph, plan, options, start_needs=[PREPARE if plan.tasks else OPEN])
        _add_early_keeper(graph, plan, options)
    return graph


def tasks_graph(plan: Plan, options: Options) -> Graph:
    """The graph of `tiercel run`."""
    if plan.batches:
        return test_graph(plan, options)
    graph = Graph()
    add_opening(graph, plan)
    ended = [task.id for task in plan.tasks]
    graph.add(Task("cache-size", LimitCache(), needs=[OPEN], after=ended, always=True))
    return graph


def _add_early_keeper(graph: Graph, plan: Plan, options: Options) -> None:
    """Only a run of named test files is short enough to gain, and knows its sessions before pytest has listed them."""
    if plan.batches and plan.batches[0].targets and not (options.resume or plan.tasks):
        project = plan.batches[0].project
        if project.runs_pytest and not (project.skipped or project.requires):
            needs = [f"environment:{project.id}", "start-merge" if "start-merge" in graph else OPEN]
            worker = Resources(Group("keeper"), worker=True)
            graph.add(Task("keeper", StartKeeper(project), needs, resources=worker, optional=True), before=[PREPARE])


def environments_graph(plan: Plan, options: Options) -> Graph:
    """Only the projects' virtualenvs."""
    projects = [batch.project for batch in plan.batches if not batch.project.skipped]
    graph = Graph(
        Task(f"environment:{project.id}", ProvideEnvironment(project), optional=project.advisory)
        for project in projects
        if project.runs_pytest
    )
    for commands in filter(None, (project.commands for project in projects)):
        if commands.has_virtualenv:
            graph.add(Task(f"environment:{commands.id}", ProvideTaskEnvironment(commands)))
    return graph


def every_environment_graph(plan: Plan, options: Options) -> Graph:
    """Only the virtualenvs, with those of the tasks. It runs no task."""
    graph = environments_graph(plan, options)
    for task in plan.tasks:
        if task.has_virtualenv:
            graph.add(Task(f"environment:{task.id}", ProvideTaskEnvironment(task)))
    return graph


def projects_graph(plan: Plan, options: Options) -> Graph:
    """The tasks and environments, then the projects in their order, and the cache. It neither merges nor gates."""
    graph = environments_graph(plan, options)
    add_preparation(graph, plan)
    present = {*(batch.project.id for batch in plan.batches), *(task.id for task in plan.tasks)}
    needed = set(plan.workspace.needed_by(need for id in present for need in plan.workspace.needs_of(id)))
    barrier = READY
    for stage in plan.stages:
        # A service's first project sees what its set-up made, so its projects keep their order, however long they take.
        last_users: dict[str, str] = {}
        for batch in stage:
            project = batch.project
            earlier = [last_users[name] for name in project.requires if name in last_users and project.id not in needed]
            needs = [] if project.skipped else [id for id in project.needs if id in present]
            for task in _project_tasks(batch, options, [barrier, *needs], earlier):
                graph.add(task)
            last_users |= dict.fromkeys(project.requires, project.id)
        ended = [batch.project.id for batch in stage]
        graph.add(order := Task(f"order-{stage[0].project.order}", Milestone(), needs=[barrier], after=ended))
        barrier = order.id
    add_ending(graph, barrier)
    for late in plan.tasks:
        if late.follows_tests:
            _add_task(graph, late, [READY, *(id for id in late.needs if id in present)], before=[TESTED])
    return graph


def add_preparation(graph: Graph, plan: Plan | None = None) -> None:
    """Adds `OPEN`, `PREPARE` and `READY` after the environments that the graph has so far, and a plan's first tasks."""
    first = add_opening(graph, plan)
    graph.add(Task(PREPARE, Prepare(), needs=[OPEN], after=first))
    graph.add(Task(READY, Milestone(), needs=[PREPARE]))


def add_opening(graph: Graph, plan: Plan | None) -> list[str]:
    """Adds `OPEN`, and the tasks that need no test. Returns what has to end between that and the first test.

    A package may be built from a task's outputs, so the environments that the graph has so far come after those tasks.
    """
    tasks, services = plan.tasks if plan else [], plan.workspace.config.services if plan else {}
    early = [task for task in tasks if not task.follows_tests]
    projects = [batch.project for batch in plan.batches if not batch.project.skipped] if plan else []
    required = [name for project in projects for name in project.requires]
    required += (name for task in tasks for name in task.requires)
    lenders = {name: f"environment:service:{name}" for name in required if services[name].domain}
    for name, id in lenders.items():
        graph.add(Task(id, LendEnvironment(name)))
    environments = list(graph)
    if not early:
        optional = [task.id for task in environments if task.optional]
        graph.add(Task(OPEN, OpenRun(), needs=[task.id for task in environments if not task.optional], after=optional))
        return []
    graph.add(Task(OPEN, OpenRun()))
    # The first task to require a service has all that the service needs among its own needs.
    first_users = {lenders[name]: task for task in reversed(early) for name in task.requires if name in lenders}
    for task in early:
        _add_task(graph, task, [OPEN, *task.needs, *(lenders[name] for name in task.requires if name in lenders)])
    graph.add(Task(_TASKS_ENDED, Milestone(), after=[task.id for task in early]))
    for each in environments:
        after = first_users[each.id].needs if each.id in first_users else [_TASKS_ENDED]
        graph.replace(structs.replace(each, needs=[OPEN], after=after))
    return [_TASKS_ENDED, *(each.id for each in environments)]


def _add_task(graph: Graph, task: CommandTask, needs: list[str], before: Collection[str] = ()) -> None:
    from tiercel.tasks.task import RunTask

    if task.has_virtualenv:
        graph.add(Task(environment := f"environment:{task.id}", ProvideTaskEnvironment(task), needs=needs))
        needs = [*needs, environment]
    group = Group(task.id, locks=frozenset(f"service:{name}" for name in task.requires))
    graph.add(Task(task.id, RunTask(task), needs=needs, resources=Resources(group, worker=True)), before=before)


def add_ending(graph: Graph, last: str) -> None:
    """Adds `TESTED`, `CHECKED` and `DONE` after the task `last`, and the saving of the cache."""
    graph.add(Task(TESTED, Milestone(), needs=[last]))
    graph.add(Task(CHECKED, EndTests(), needs=[TESTED]))
    background = Resources(background=True)
    graph.add(Task("cache", SaveCache(), needs=[PREPARE], after=[CHECKED], resources=background, always=True))
    graph.add(Task(DONE, EndCoverage(), after=[CHECKED], always=True))
    graph.add(Task("cache-size", LimitCache(), needs=["cache"], after=[DONE], always=True))


def add_completeness(graph: Graph) -> None:
    add_search_for_unclaimed_tests(graph)
    graph.add(Task("some-test-ran", RequireTests(), needs=[TESTED], after=["unclaimed-tests"]), before=[CHECKED])


def add_search_for_unclaimed_tests(graph: Graph) -> None:
    worker = Resources(Group("unclaimed-tests"), worker=True)
    graph.add(Task("unclaimed-tests", FindUnclaimedTests(), needs=[TESTED], resources=worker), before=[CHECKED])


def add_coverage(graph: Graph, plan: Plan, options: Options, *, start_needs: Collection[str]) -> None:
    """The merge begins before the tests, so that it can work while they run."""
    report = ReportBuilder(plan)
    if not (options.measures and has_coverage(plan)):
        graph.add(Task("gates", ApplyGates(report), needs=[CHECKED]), before=[DONE])
        return
    graph.add(Task("start-merge", StartMerge(report), needs=start_needs), needed_by=[READY])
    graph.add(Task("merge", Merge(report), needs=[CHECKED]))
    graph.add(Task("gates", ApplyGates(report), needs=["merge"]))
    graph.add(Task("report", InstallReport(report), needs=["merge"], after=["gates"]), before=[DONE])


def _project_tasks(batch: Batch, options: Options, first_needs: list[str], earlier: list[str]) -> Iterator[Task]:
    """A chain from `start:<project>` to the task that has the project's own id, and passes if its batch does."""
    project, id = batch.project, batch.project.id
    services = () if project.skipped else project.requires
    # Tests that cannot run beside each other cannot run beside themselves in another cell either.
    locks = {f"service:{name}" for name in services} | (set() if project.parallel else {project.name})
    group = Group(id, project.parallel, frozenset(locks))
    plain, worker = Resources(group), Resources(group, worker=True)
    start = last = f"start:{id}"
    yield Task(start, StartProject(project), needs=first_needs, after=earlier, resources=plain)
    steps: list[str] = []
    for name in services:
        from tiercel.tasks.service import ProvideService

        steps.append(f"service:{name}:{id}")
        yield Task(steps[-1], ProvideService(name, project), needs=[last], resources=plain)
        last = steps[-1]
    has_virtualenv = project.runs_pytest or (project.commands and project.commands.has_virtualenv)
    needs = [last, f"environment:{id}"] if has_virtualenv and not project.skipped else [last]
    for name, spec in _steps(batch, options):
        after, steps = steps[-1:], [*steps, f"{name}:{id}"]
        yield Task(steps[-1], spec, needs=needs, after=after, resources=worker)
    yield Task(id, FinishProject(project), needs=[start], after=steps, resources=plain, always=True)


def _steps(batch: Batch, options: Options) -> Iterator[tuple[str, Kind]]:
    """Yields a project's steps, in order: for each, the prefix of its task's id, and its kind."""
    project = batch.project
    if project.skipped:
        yield "skip", SkipProject(project, project.skipped)
    elif project.check:
        from tiercel.tasks.command import RunCheck

        yield "check", RunCheck(project)
    elif project.delegate:
        from tiercel.tasks.command import RunDelegate

        yield "delegate", RunDelegate(project)
    else:
        if project.paths:
            yield ("collect", Collect(project)) if project.isolation == "file" else ("test", RunProject(project))
        if project.sweep and not (batch.targets or options.census):  # these are about pytest's cases alone
            from tiercel.tasks.sweep import RunSweep

            yield "sweep", RunSweep(project, project.sweep)
