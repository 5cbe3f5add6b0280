"""Two tasks that keep a run from passing on too little: every test belongs to a project, and some test ran."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from tiercel.cache.entries import SessionOutcome
from tiercel.cache.explanations import Hit
from tiercel.config.cells import off_platform
from tiercel.config.domains import moved_levels
from tiercel.config.model import Project
from tiercel.config.pytest_files import has_test_name
from tiercel.evidence.ledger import Expectation
from tiercel.evidence.results import Asked, BatchResult, Problem
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.scheduler import Job
from tiercel.graph.task import Outcome
from tiercel.process import pytest_settings
from tiercel.process.supervisor import Supervisor
from tiercel.tasks.run import Kind, Run
from tiercel.tree import outermost, relative, walk, within

_NAME = "strays"
"""Of the search's log and blobs in the run's folder."""
_NEVER_TESTS = ("conftest.py", "__init__.py")
_FIX = 'Move it into <domain>/<level>/, name it in a project\'s "paths", or list it in "exclude".'


class RequireTests(Kind, frozen=True):
    """Fails a run in which no test ran, since that has proved nothing."""

    def run(self, run: Run, job: Job) -> Outcome:
        return Outcome.of(no_test_ran(run.result))


class FindUnclaimedTests(Kind, frozen=True):
    """Fails for tests that belong to no project: under a tests folder, or wherever plain pytest would find them."""

    def run(self, run: Run, job: Job) -> Outcome:
        workspace = run.workspace
        projects = list(workspace.projects.values())
        if any(project.implicit for project in projects):
            return Outcome.of([])
        delegated = {project.folder for project in projects if project.folder}
        claimed = {*workspace.exclude, *(path for project in projects for path in project.paths)}
        claimed |= (delegated - {workspace.root}) | {workspace.coverage_dir, workspace.dist_dir}
        suspects = _suspects(run.plan, run.result.batches, claimed)
        runnable = [batch.project for batch in run.plan.batches if batch.project.id in run.environments]
        found: set[str] = set()
        for folder in outermost(suspects):
            by_name = {relative(path, workspace.root) for path in suspects[folder] if has_test_name(path)}
            holders = [project for project in runnable if within(folder, [project.root])] or runnable[:1]
            nearest = max(holders, key=lambda project: len(project.root.parts), default=None)
            found |= _ask_pytest(run, job, nearest, folder, claimed, by_name) if nearest else by_name
        problems = (Problem(f"{file} holds tests, but belongs to no project. {_FIX}", file) for file in sorted(found))
        return Outcome.of(problems)


def no_test_ran(result: Result) -> list[Problem]:
    """No problem where something else fails the run, or a change reaches only projects for other platforms."""
    plan, projects = result.plan, result.plan.workspace.projects
    tests = [batch for batch in result.batches if projects[batch.project].counts] or result.batches
    # A delegate runs whole under any filter, and must not make a mistyped one pass.
    is_filtered = any(piece.filtered and piece.deselected for batch in tests for piece in batch.pieces)
    own = [batch for batch in tests if projects[batch.project].runs_pytest] if is_filtered else tests
    has_run = any(case.outcome not in ("skipped", "unreached") for batch in own for case in batch.cases)
    has_failed = any(batch.status not in ("passed", "skipped") for batch in tests)
    is_elsewhere = bool(tests) and all(off_platform(projects[batch.project].env) for batch in tests)
    if has_run or has_failed or plan.nothing or (is_elsewhere and result.options.base):
        return []
    return [Problem(f'No test ran for "{plan.label}": {_why_none_ran(result)}.')]


def _why_none_ran(result: Result) -> str:
    if result.batches and all(batch.status == "skipped" for batch in result.batches):
        return "every project was skipped"
    if result.counts.skipped:
        return "every test was skipped"
    if any(piece.deselected for batch in result.batches for piece in batch.pieces):
        return "every test was filtered out"
    return "pytest found none" if result.batches else "it has no project"


def _suspects(plan: Plan, results: Sequence[BatchResult], claimed: set[Path]) -> dict[Path, list[str]]:
    """Folders with unclaimed files that may be tests. With none, no pytest has to be started to ask."""
    workspace, skip = plan.workspace, set(map(str, claimed))
    domains = [workspace.domains[name] for name in plan.domains]
    folders = {workspace.tests, *(domain.tests for domain in domains), *moved_levels(workspace, plan.domains)}
    found = {folder: list(_files(folder, skip)) for folder in folders if folder and not within(folder, claimed)}
    roots = {workspace.root, *(domain.root for domain in workspace.domains.values())}
    sources: dict[Path, list[Path]] = defaultdict(list)
    for source in (source for domain in domains for source in domain.sources):
        for root in roots.intersection((source, *source.parents)):
            sources[root].append(source)
    usual = {(Path(start), batch.asked.doctests) for batch in results for start in batch.asked.usual_starts}
    for start, doctests in usual:
        # pytest's default is the whole root, where it would also find examples and fixtures.
        places = sources[start] if start in roots else [start]
        for place in places:
            if within(place, [workspace.root]) and not within(place, claimed) and not within(place, found):
                files = _files(place, skip)
                found[place] = [file for file in files if has_test_name(file) or (doctests and file.endswith(".py"))]
    return {folder: files for folder, files in found.items() if files}


def _files(folder: Path, skip: set[str]) -> Iterator[str]:
    if folder.is_file():
        yield str(folder)
    for here, below, names in walk(folder, skip):
        paths = [os.path.join(here, name) for name in names if name not in _NEVER_TESTS and name[0] != "."]
        yield from (path for path in paths if path not in skip)
        yield from (link for name in below if os.path.islink(link := os.path.join(here, name)))


def _ask_pytest(run: Run, job: Job, nearest: Project, folder: Path, claimed: set[Path], by_name: set[str]) -> set[str]:
    """The unclaimed test files in a folder, by the pytest of the nearest project; or `by_name`, if it cannot say."""
    ignore = tuple(sorted(path for path in claimed if within(path, [folder])))
    project = structs.replace(
        nearest, id=_NAME, paths=(folder,), ignore=ignore, markers=None, pytest_args=(), cache=True, inputs=()
    )
    options = structs.replace(run.options, pytest_args=(), coverage=False, grep=None, verbose=0)
    environment = run.environments[nearest.id]
    name = f"{relative(folder, run.workspace.root)} {nearest.id}"
    cache = run.cache.for_project(project, environment, options=options)
    if isinstance(known := cache.lookup(name), Hit):
        return set(known.outcome.files)

    from tiercel.process.worker import Worker

    pytest = pytest_settings.for_project(run.workspace, options, project, ())
    pytest["discovered"], pytest["added"], pytest["typed"] = False, [], []
    expected = Expectation(run.folder.id, run.folder.path, name, lambda _: True, measured=False)
    run.folder.blobs(_NAME).mkdir(exist_ok=True)
    blobs, number = run.folder.blobs(_NAME) / os.urandom(4).hex(), job.slots[0].number
    served = run.services.variables(project.requires) if project.requires else {}
    run.before_process()
    with (
        Supervisor(run.context, _NAME, run.options.batch_timeout or nearest.timeout) as supervisor,
        Worker(run.context, supervisor, project, run.folder.log(_NAME), served) as worker,
    ):
        observer = None if cache.disabled else run.observer_config()
        worker.start_for_pytest(environment, [number], pytest, tracer=None, observer=observer, forks=False)
        piece, ledger = worker.run_session({"kind": "unclaimed", "name": name}, expected, blobs)
    if ledger.collection is None or piece.status not in ("passed", "failed"):
        return by_name

    unread = [Path(case.file) for case in piece.cases if not case.collected]
    # Among the sources, a module that is only named like a test is code.
    root, sources = run.workspace.root, run.workspace.sources
    modules = [file for file in piece.modules if not within(root / file, sources) or Path(file) in unread]
    found = {*ledger.collection["fruitful"], *modules, *(file for file in by_name if within(Path(file), unread))}
    cache.record(SessionOutcome(piece, Asked(), sorted(found)), ledger.processes.observations(blobs), collects=True)
    cache.finish(sound=True)
    return found
