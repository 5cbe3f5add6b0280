"""Finds tests that belong to no project: under a tests folder, or wherever plain pytest would find them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from tiercel.cache.entries import PieceOutcome
from tiercel.cache.finding import Hit
from tiercel.config.model import Project
from tiercel.config.moved import moved_levels
from tiercel.config.pytest_files import has_test_name
from tiercel.evidence.ledger import Expectation
from tiercel.evidence.results import Asked, BatchResult, Problem
from tiercel.graph.plan import Plan
from tiercel.process.context import Context
from tiercel.process.lane import Lane
from tiercel.process.pytest_settings import settings
from tiercel.process.supervisor import Supervisor
from tiercel.tree import outermost, relative, walk, within

_NAME = "strays"
_NEVER_TESTS = ("conftest.py", "__init__.py")
_MEND = 'Move it into <domain>/<level>/, name it in a project\'s "paths", or list it in "exclude".'


def strays(context: Context, plan: Plan, results: Sequence[BatchResult]) -> list[Problem]:
    workspace = context.workspace
    projects = list(workspace.projects.values())
    if any(project.implicit for project in projects):
        return []
    delegated = {workspace.root / project.delegate.cwd for project in projects if project.delegate}
    claimed = {*workspace.exclude, *(path for project in projects for path in project.paths)}
    claimed |= (delegated - {workspace.root}) | {workspace.coverage_dir, workspace.dist_dir}
    suspects = _suspects(plan, results, claimed)
    runnable = [batch.project for batch in plan.batches if batch.project.id in context.environments]
    found: set[str] = set()
    for folder in outermost(suspects):
        by_name = {relative(path, workspace.root) for path in suspects[folder] if has_test_name(path)}
        near = max(runnable, key=lambda one: within(folder, [one.root]) * len(one.root.parts), default=None)
        found |= _ask_pytest(context, near, folder, claimed, by_name) if near else by_name
    return [Problem(f"{file} holds tests, but belongs to no project. {_MEND}", file) for file in sorted(found)]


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


def _ask_pytest(context: Context, near: Project, folder: Path, claimed: set[Path], by_name: set[str]) -> set[str]:
    """In a selected project's environment. Where pytest cannot say, its default names decide."""
    ignore = tuple(sorted(path for path in claimed if within(path, [folder])))
    project = structs.replace(
        near, id=_NAME, paths=(folder,), ignore=ignore, markers=None, pytest_args=(), cache=True, inputs=()
    )
    options = structs.replace(context.options, pytest_args=(), coverage=False, grep=None, verbose=0)
    unfiltered, name = (
        structs.replace(context, options=options),
        f"{relative(folder, context.workspace.root)} {near.id}",
    )
    recall = context.reuse.recall(project, context.environments[near.id], asking=unfiltered)
    if isinstance(known := recall.find(name), Hit):
        return set(known.outcome.files)
    supervisor = Supervisor(context, context.options.batch_timeout or near.timeout)
    found: set[str] = set()

    def ask(slot: int) -> None:
        told = settings(unfiltered, project, ())
        told.update(discovered=False, added=[], typed=[])
        expected = Expectation(context.folder.id, context.folder.path, name, lambda _: True, measured=False)
        context.folder.blobs(_NAME).mkdir(exist_ok=True)
        with Lane(context, supervisor, project, context.folder.log(_NAME)) as lane:
            lane.for_pytest(
                context.environments[near.id], [slot], told, measured=False, observed=not recall.off, forks=False
            )
            blobs = context.folder.blobs(_NAME) / os.urandom(4).hex()
            piece, ledger = lane.run_piece({"kind": "strays"}, expected, blobs, lambda _: None, lambda _: None)
        unread = [Path(case.file) for case in piece.cases if not case.collected]
        if ledger.collected is None or piece.status not in ("passed", "failed"):
            found.update(by_name)
            return
        # Among the sources, a module that is only named like a test is code.
        root, sources = context.workspace.root, context.workspace.sources
        modules = [file for file in piece.modules if not within(root / file, sources) or Path(file) in unread]
        found.update(ledger.collected.fruitful, modules, (file for file in by_name if within(Path(file), unread)))
        recall.ran(PieceOutcome(piece, Asked(), sorted(found)), ledger.processes.observations(blobs), collects=True)
        recall.conclude(sound=True)

    with context.slots.take(lambda: True) as slot:
        supervisor.start(partial(ask, slot or 0))
        supervisor.watch()
    if context.fault:
        raise context.fault
    return found
