"""doit tasks for a workspace: `from tiercel.doit import *` in a dodo.py.

Each target (`test:…`, `coverage:…`) is a task that gives the verdict. One that is named on the command line
depends on hidden tasks that mirror the run's graph. Each succeeds once its own has ended, in whatever way.

doit has no hook that sees all the tasks of a dodo.py, so importing this module wraps `doit.loader.load_tasks`. Only
then is it known which names are free for the configuration's tasks, and which comma lists other tasks depend on.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial, wraps
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from doit import get_initial_workdir, loader
from doit.exceptions import TaskFailed
from doit.task import Task

from tiercel.commands import exit_code_of, invoke, or_exit
from tiercel.config.model import TASK, Workspace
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
_GROUPS = ("test", "coverage", "build")
_FLAGS = {
    "test": (*AXES, "view", "json"),
    "coverage": (*AXES, "view", "json"),
    "build": ("publish", "update-private", "overwrite", "dry-run"),
    "run": ("footprint", "env", "fresh", "fail-fast", "view", "json"),
}
"""By group of tasks, the flags that it takes besides the `Options` that say so."""
_LIVE: dict[str, Any] = {"io": {"capture": False}, "verbosity": 2}


def task_test() -> Iterator[Task]:
    """Run tests, without coverage."""
    yield from _targets("test", task_test.__doc__)


def task_coverage() -> Iterator[Task]:
    """Run tests, merge their coverage and apply the gates."""
    yield from _targets("coverage", task_coverage.__doc__)


def task_build() -> Iterator[Task]:
    """Test each deploy's suites, and assemble its artifact."""
    from tiercel.release.deploys import deploys

    workspace = _workspace()
    known = list(workspace.config.deploys)
    group = _Group("build", known, task_build.__doc__)
    for name in dict.fromkeys([*known, *_asked("build")]):
        chosen = or_exit(partial(deploys, workspace, [name]))
        yield _build_task(name, group, chosen)
    yield group


def _with_tiercels_tasks(load_tasks: Callable[..., list[Task]]) -> Callable[..., list[Task]]:
    @wraps(load_tasks)
    def load_all(namespace: Mapping[str, Any], command_names: Collection[str] = (), *more: Any, **options: Any) -> Any:
        loaded = load_tasks(namespace, command_names, *more, **options)
        if not any(value is creator for value in namespace.values() for creator in _CREATORS):
            return loaded
        tasks = _Tasks(loaded)
        configured = tasks.add_configured(command_names)
        settings = (loader.load_doit_config(namespace), *(options.get("config") or {}).values())
        defaults = (name for each in settings for name in each.get("default_tasks") or ())
        return [*tasks.kept(loaded), *configured, *tasks.add_missing(loaded, [*options.get("args", ()), *defaults])]

    return load_all


_CREATORS = (task_test, task_coverage, task_build)
loader.load_tasks = _with_tiercels_tasks(loader.load_tasks)


class _Tasks:
    """All that doit has loaded, by name. Where names clash, the dodo.py's task wins, and then the configuration's."""

    def __init__(self, loaded: Sequence[Task]) -> None:
        self._named = {task.name: task for task in loaded}
        self._groups = {task.name: task for task in loaded if isinstance(task, _Group)}

    def add_configured(self, commands: Collection[str]) -> list[Task]:
        """Each is `task:NAME`, and also `NAME` if that is free. A plain listing shows one of the two."""
        added = []
        for id, task in _workspace().tasks.items():
            is_free = task.name not in commands and (task.name not in self._named or task.name in self._groups)
            if is_free:
                added.append(_run_task(task.name, task.name))
            if id not in self._named:
                added.append(_run_task(id, task.name, subtask_of=task.name if is_free else None))
        self._named |= {task.name: task for task in added}
        return added

    def kept(self, loaded: Iterable[Task]) -> list[Task]:
        """Without the groups whose names the configuration's tasks took. Their members stay."""
        return [task for task in loaded if not isinstance(task, _Group) or self._named[task.name] is task]

    def add_missing(self, tasks: Sequence[Task], asked: Iterable[str] = ()) -> list[Task]:
        """The targets that are asked for, or that these tasks depend on, and that no listing can foresee."""
        self._named |= {task.name: task for task in tasks if not isinstance(task, _Group)}
        needed = (name for task in tasks for name in (*task.task_dep, *task.setup_tasks))
        added = []
        for name in dict.fromkeys([*asked, *needed]):
            kind, colon, rest = name.partition(":")
            if colon and name not in self._named and "*" not in name:
                if kind in self._groups:
                    added.append(self._groups[kind].member(rest))
                elif name.startswith(TASK) and kind not in self._named:
                    added.append(_run_task(name, rest, subtask_of=kind))
        self._named |= {task.name: task for task in added}
        for task in tasks:
            if task.loader:  # `create_after`
                task.loader.creator = self._completing(task.loader, task.name)
        return added

    def _completing(self, delayed: Any, name: str) -> Callable[..., Iterator[Task]]:
        create = delayed.creator

        @wraps(create)
        def create_all(**arguments: Any) -> Iterator[Task]:
            created = loader.generate_tasks(delayed.basename or name, create(**arguments), create.__doc__)
            yield from (*created, *self.add_missing(created))

        return create_all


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
    options = tiercel.commands["test" if group == "coverage" else group].params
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


class _Group(Task):  # type: ignore[misc]
    """`test`, `coverage` or `build`. What it is given goes to its members."""

    def __init__(self, name: str, members: Iterable[str], about: str | None) -> None:
        waits = [f"{name}:{member}" for member in members]
        super().__init__(name, None, task_dep=waits, params=_params(name), doc=about, has_subtask=True)

    def member(self, name: str) -> Task:
        """The name is checked only if the task runs, so that a wrong one breaks no other."""
        return _build_task(name, self, name.split(",")) if self.name == "build" else _Target(name, self, name).task


def _run_task(name: str, tasks: str, subtask_of: str | None = None) -> Task:
    action, about = partial(_run, tasks), f"Run the task {tasks}."
    return Task(name, [action], params=_params("run"), doc=about, subtask_of=subtask_of, **_LIVE)


def _build_task(name: str, group: Task, deploys: list[str]) -> Task:
    return Task(
        f"build:{name}",
        [partial(_build, name, group)],
        params=_params("build"),
        clean=[partial(_clean, "artifacts", deploys)],
        doc=f"Assemble {', '.join(f'dist/{deploy}' for deploy in deploys)}.",
        subtask_of="build",
        **_LIVE,
    )


def _targets(kind: str, about: str | None) -> Iterator[Task]:
    workspace, asked = _workspace(), _asked(kind)
    known = named(workspace)
    # doit finds a group's members among its dependencies, but running them all would repeat every test.
    before_tasks = takewhile(lambda word: word.partition(":")[0] not in _GROUPS and word != "--view", sys.argv[1:])
    members = known if {"list", "clean"}.intersection(before_tasks) else ["all"]
    group = _Group(kind, members, about)
    for name in dict.fromkeys([*known, *asked]):
        target = _Target(name, group, describe(name, known[name]) if name in known else name)
        if name in asked:
            planned = or_exit(partial(plan, workspace, [name]))
            target.task.task_dep += yield from _hidden_tasks(f"_{kind}:{name}", planned, kind, target)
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
    def __init__(self, selector: str, group: Task, description: str) -> None:
        measures = group.name == "coverage"
        self.task = Task(
            f"{group.name}:{selector}",
            [self.verdict],
            params=_params(group.name),
            clean=[partial(_clean, "reports", [selector])] if measures else [],
            doc=f"{'Test, merge and gate' if measures else 'Test'} {description}.",
            subtask_of=group.name,
            **_LIVE,
        )
        self._selector = selector
        self._flags = [] if measures else ["--no-coverage"]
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
        try:
            return _outcome(exit_code_of(self._finish))
        finally:
            self._close()

    def _finish(self) -> int:
        if plan(_workspace(), [self._selector]).nothing:
            return invoke(["test", *self._words])
        return self._started().finish().exit_code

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


def _run(tasks: str, task: Task) -> TaskFailed | None:
    return _outcome(invoke(["run", tasks, *_arguments(task)]))


def _build(deploys: str, group: Task, task: Task) -> TaskFailed | None:
    return _outcome(invoke(["build", deploys, "--coverage", *_arguments(group, task)]))


def _clean(kind: str, names: list[str], dryrun: bool) -> None:
    from tiercel.release import clean as cleaning

    for folder in or_exit(partial(getattr(cleaning, kind), _workspace(), names)):
        print(f"removing {os.path.relpath(folder)}")
        if not dryrun:
            cleaning.remove(_workspace(), folder)
