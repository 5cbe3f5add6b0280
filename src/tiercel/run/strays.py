"""Finds test files that lie under a tests folder and belong to no project."""

from __future__ import annotations

import os
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from msgspec import structs

from tiercel.evidence.ledger import Expectation
from tiercel.evidence.results import Problem
from tiercel.plan.graph import Plan
from tiercel.run.context import Context
from tiercel.run.lane import Lane
from tiercel.run.pytest_settings import settings
from tiercel.run.supervisor import Supervisor
from tiercel.table.model import Project
from tiercel.tree import outermost, relative, walk, within

NAME = "strays"
DEFAULT_NAMES = ("test_*.py", "*_test.py")
_NEVER_TESTS = ("conftest.py", "__init__.py")


def strays(context: Context, plan: Plan) -> list[Problem]:
    """Looks in the workspace's tests folder, and in those of the selected domains."""
    workspace = context.workspace
    projects = list(workspace.projects.values())
    if any(project.implicit for project in projects):
        return []
    claimed = {*workspace.exclude, *(path for project in projects for path in project.paths)}
    claimed |= {workspace.root / project.delegate.cwd for project in projects if project.delegate} - {
        workspace.root
    }
    folders = [workspace.tests, *(workspace.domains[name].tests for name in plan.domains)]
    runnable = [batch.project for batch in plan.batches if not batch.project.delegate]
    found = []
    for folder in outermost([folder for folder in folders if folder and not within(folder, claimed)]):
        if candidates := _candidates(folder, set(map(str, claimed))):
            near = [project for project in runnable if workspace.domains[project.domain].tests == folder]
            found += _test_files(context, next(iter(near or runnable), None), folder, claimed, candidates)
    mend = 'Move it into <domain>/<level>/, name it in a project\'s "paths", or list it in "exclude".'
    return [Problem(f"{file} holds tests, but belongs to no project. {mend}", file) for file in sorted(found)]


def _candidates(folder: Path, claimed: set[str]) -> list[str]:
    paths = (os.path.join(here, name) for here, _, names in walk(folder, claimed) for name in names)
    return [
        path
        for path in paths
        if path not in claimed
        and os.path.basename(path) not in _NEVER_TESTS
        and os.path.basename(path)[0] != "."
    ]


def _test_files(
    context: Context, near: Project | None, folder: Path, claimed: set[Path], candidates: list[str]
) -> list[str]:
    """Asks pytest, in a selected project's environment. Where it cannot say, its default names decide."""
    root = context.workspace.root
    by_name = [
        relative(path, root)
        for path in candidates
        if any(fnmatch(Path(path).name, one) for one in DEFAULT_NAMES)
    ]
    if near is None:
        return by_name
    project = structs.replace(
        near, id=NAME, paths=(folder,), ignore=tuple(claimed), markers=None, pytest_args=()
    )
    supervisor = Supervisor(context, context.options.batch_timeout or near.timeout)
    found: list[str] = []

    def ask(slot: int) -> None:
        unfiltered = structs.replace(context, options=structs.replace(context.options, pytest_args=()))
        told = settings(unfiltered, project, ())
        expected = Expectation(context.folder.id, context.folder.path, NAME, lambda _: True, measured=False)
        context.folder.clear(NAME)
        with Lane(context, supervisor, project, context.folder.log(NAME)) as lane:
            lane.for_pytest(context.environments[near.id], [slot], told, measured=False, forks=False)
            piece, ledger = lane.run_piece(
                {"kind": "strays"}, expected, context.folder.blobs(NAME) / "piece", lambda _: None
            )
        found.extend({*piece.modules, *(ledger.collected.fruitful if ledger.collected else ())})
        unread = [case.id for case in piece.cases if not case.collected]
        if ledger.collected is None or piece.status not in ("passed", "failed"):
            unread = [relative(folder, root)]
        found.extend(file for file in by_name if within(Path(file), [Path(one) for one in unread]))

    with context.slots.take(lambda: True) as slot:
        supervisor.start(partial(ask, slot or 0))
        supervisor.watch()
    return list(set(found))
