"""doit tasks for a workspace: `from tiercel.doit import *` in a dodo.py.

Each target (`test:…`, `coverage:…`) is a task that gives the verdict. One that is named on the command line
depends on hidden tasks that mirror the run's graph. Each succeeds once its own has ended, in whatever way.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from functools import cache, partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from doit import get_initial_workdir
from doit.exceptions import TaskFailed
from doit.task import Task

from tiercel.commands import exit_code_of, invoke, or_exit
from tiercel.config.model import Workspace
from tiercel.config.options import Options, flag, names
from tiercel.graph.cells import AXES
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan
from tiercel.graph.selectors import describe, named
from tiercel.output.shell import started_in
from tiercel.output.terminal import wants_json

if TYPE_CHECKING:
    from tiercel.runner.run import Runner

__all__ = ["DOIT_CONFIG", "task_build", "task_coverage", "task_test"]

DOIT_CONFIG: dict[str, Any] = {"default_tasks": ["coverage:all"]}
if wants_json("--json" in sys.argv):
    DOIT_CONFIG["outfile"] = sys.stderr  # doit's own line for each task
_FLAGS = {
    "test": (*AXES, "view", "json"),
    "coverage": (*AXES, "view", "json"),
    "build": ("publish", "update-private", "overwrite", "dry-run"),
}
"""By group of tasks, the flags that it takes besides the `Options` that say so."""
_LIVE: dict[str, Any] = {"io": {"capture": False}, "verbosity": 2}


def task_test() -> Iterator[Task]:
    """Run tests, without coverage."""
    yield from _targets("test", "Test", ["--no-coverage"])


def task_coverage() -> Iterator[Task]:
    """Run tests, merge their coverage and apply the gates."""
    yield from _targets("coverage", "Test, merge and gate", [])


def task_build() -> Iterator[Task]:
    """Test each deploy's suites, and assemble its artifact."""
    from tiercel.release.deploys import deploys

    workspace = _workspace()
    known = list(workspace.config.deploys)
    group = _group("build", known, task_build.__doc__)
    for name in dict.fromkeys([*known, *_asked("build")]):
        chosen = or_exit(partial(deploys, workspace, [name]))
        yield Task(
            f"build:{name}",
            [partial(_build, name, group)],
            params=_params("build"),
            clean=[partial(_clean, "artifacts", chosen)],
            doc=f"Assemble {', '.join(f'dist/{deploy}' for deploy in chosen)}.",
            subtask_of="build",
            **_LIVE,
        )
    yield group


@cache
def _workspace() -> Workspace:
    started_in(get_initial_workdir() or os.getcwd())
    return or_exit(load)


def _asked(group: str) -> list[str]:
    """doit tells a dodo.py nothing of the names on its command line, and a comma list has to be made from them."""
    names = (word.removeprefix(f"{group}:") for word in sys.argv[1:] if word.startswith(f"{group}:"))
    return [name for name in names if "*" not in name]


@cache
def _params(group: str) -> list[dict[str, Any]]:
    """They are passed on as they are, so the CLI is what checks them. A listing can do without importing it."""
    if sys.argv[1:2] == ["list"]:
        return []
    import click

    from tiercel.commands.cli import tiercel

    taken = {*_FLAGS[group], *(flag(name).removeprefix("--") for name in names(doit=group))}
    options = tiercel.commands["build" if group == "build" else "test"].params
    return [
        {"name": name, "long": name, "type": kind, "default": kind(), "help": option.help}
        for option in options
        if isinstance(option, click.Option)
        for name in (word.removeprefix("--") for word in (*option.opts, *option.secondary_opts))
        for kind in [bool if option.is_flag else list if option.multiple else str]
        if name in taken
    ]


def _arguments(*tasks: Task) -> list[str]:
    """What these tasks were given, on the command line or in doit's settings. The last one's wins."""
    given: dict[str, Any] = {}
    for task in tasks:
        task.init_options()
        given |= {name: value for name, value in task.options.items() if value}
    pairs = ((name, item) for name, value in given.items() for item in (value if isinstance(value, list) else [value]))
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in pairs]


def _group(name: str, members: Iterable[str], about: str | None) -> Task:
    """What it is given goes to its members."""
    waits = [f"{name}:{member}" for member in members]
    return Task(name, None, task_dep=waits, params=_params(name), doc=about, has_subtask=True)


def _targets(kind: str, verb: str, flags: list[str]) -> Iterator[Task]:
    workspace, asked = _workspace(), _asked(kind)
    known = named(workspace)
    # doit finds a group's members among its dependencies, but running them all would repeat every test.
    before_tasks = takewhile(lambda word: word.partition(":")[0] not in _FLAGS, sys.argv[1:])  # not `--view list`
    members = known if {"list", "clean"}.intersection(before_tasks) else ["all"]
    group = _group(kind, members, (task_test if kind == "test" else task_coverage).__doc__)
    for name in dict.fromkeys([*known, *asked]):
        target, last = _Target(name, flags, group), []
        if name in asked:
            planned = or_exit(partial(plan, workspace, [name]))
            last = yield from _hidden_tasks(f"_{kind}:{name}", planned, kind, target)
        target.task = Task(
            f"{kind}:{name}",
            [target.verdict],
            task_dep=last,
            params=_params(kind),
            clean=[partial(_clean, "reports", [name])] if kind == "coverage" else [],
            doc=f"{verb} {describe(name, known[name]) if name in known else name}.",
            subtask_of=kind,
            **_LIVE,
        )
        yield target.task
    yield group


def _hidden_tasks(prefix: str, planned: Plan, kind: str, target: _Target) -> Generator[Task, None, list[str]]:
    """A doit task for each of the graph's, but one for each project. Returns those that belong to no project."""
    from tiercel.tasks.graphs import test_graph

    graph = test_graph(planned, Options(coverage=kind == "coverage"))
    edges = {} if planned.nothing else graph.between_groups()
    for id, predecessors in edges.items():
        waits = [f"{prefix}/{other}" for other in predecessors]
        yield Task(f"{prefix}/{id}", [partial(target.advance, id)], task_dep=waits, **_LIVE)
    return [f"{prefix}/{id}" for id in edges if not (graph[id].resources.group or id.startswith("environment:"))]


class _Target:
    task: Task

    def __init__(self, selector: str, flags: list[str], group: Task) -> None:
        self._selector = selector
        self._flags = flags
        self._group = group
        self._pid = os.getpid()
        self._run: Runner | None = None

    @property
    def _words(self) -> list[str]:
        return [self._selector, *self._flags, *_arguments(self._group, self.task)]

    def advance(self, task: str) -> None:
        # Under `doit -n`, tasks do not share one main thread, so the verdict's task runs the whole graph itself.
        if os.getpid() == self._pid and threading.current_thread() is threading.main_thread():
            or_exit(lambda: self._started().advance(task))

    def verdict(self) -> TaskFailed | None:
        if plan(_workspace(), [self._selector]).nothing:
            return _outcome(invoke(["test", *self._words]))
        try:
            return _outcome(exit_code_of(lambda: self._started().finish().exit_code))
        finally:
            self._close()

    def _started(self) -> Runner:
        from tiercel.commands.test import parse
        from tiercel.output.display import Display
        from tiercel.runner.run import Runner

        if self._run is None:
            asked = parse(_workspace(), self._words)
            display = Display(asked.options, as_json=asked.as_json, view=asked.view)
            self._run = Runner(asked.plan, asked.options, display=display).__enter__()
            atexit.register(self._close)
        return self._run

    def _close(self) -> None:
        run, self._run = self._run, None
        if run:
            run.__exit__()


class _Exit(SystemExit):
    """Keeps its code under `doit -n`, which raises a worker's exception again with its text as the argument."""

    def __init__(self, code: int | str) -> None:
        super().__init__(int(code))


def _outcome(code: int) -> TaskFailed | None:
    if code > 1:
        raise _Exit(code)
    return TaskFailed("the run failed") if code else None


def _build(deploys: str, group: Task, task: Task) -> TaskFailed | None:
    return _outcome(invoke(["build", deploys, "--coverage", *_arguments(group, task)]))


def _clean(kind: str, names: list[str], dryrun: bool) -> None:
    from tiercel.release import clean as cleaning

    for folder in getattr(cleaning, kind)(_workspace(), names):
        print(f"removing {os.path.relpath(folder)}")
        if not dryrun:
            cleaning.remove(_workspace(), folder)
