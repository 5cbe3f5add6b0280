"""nox sessions for a workspace: call `register()` in a noxfile."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile

import nox
import nox.registry

from tiercel.commands import exit_code_of, invoke, or_exit
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.selectors import NONE, describe, named
from tiercel.output.shell import started_in


def register() -> None:
    """Adds `all` (the default), and a session for each level, domain, project and task.

    A name that the noxfile has already given to a session is left to it, so call this last. A task's session is then
    `task:NAME`. Only project sessions carry tags, so that `nox -t unit` runs each test once.
    """
    workspace = or_exit(load)
    taken = nox.registry.get()
    for name, projects in named(workspace).items():
        if name not in taken:
            session = _session("test", name)
            session.__doc__ = f"Test {describe(name, projects)}."
            project = workspace.projects.get(name)
            tags = [project.level, project.domain] if project else []
            nox.session(name=name, venv_backend="none", tags=tags, default=name == "all")(session)
    for id, task in workspace.tasks.items():
        if (name := id if task.name in taken else task.name) not in taken:
            session = _session("run", task.name)
            session.__doc__ = f"Run the task {task.name}."
            nox.session(name=name, venv_backend="none", default=False)(session)


def _session(command: str, name: str) -> Callable[[nox.Session], None]:
    def run(session: nox.Session) -> None:
        started_in(session.invoked_from)
        code = exit_code_of(lambda: _invoke(command, name, session))
        if code == 1:
            session.error("the run failed")
        if code:
            # nox would turn any failure into 1, and go on with the next session after a signal.
            raise SystemExit(code)

    return run


def _invoke(command: str, name: str, session: nox.Session) -> int:
    if session.python and command == "run":
        raise TiercelError(f"nox's options do not choose a task's Python. Set env.python in the table of {name}.")
    if session.python:
        raise TiercelError(
            f"nox's options do not choose the tests' Python. List {session.python} in env.python in the table, "
            f"and pass `-- --python {session.python}`."
        )
    if session._runner.global_config.install_only:  # nox has no public name for it
        _install(command, name, list(takewhile(lambda word: word != "--", session.posargs)))
        return 0
    return invoke([command, name, *session.posargs])


def _install(command: str, name: str, arguments: list[str]) -> None:
    from tiercel.commands.test import parse
    from tiercel.graph.plan import task_plan
    from tiercel.runner.run import install

    workspace = load()
    request = parse(workspace, [name if command == "test" else NONE, *arguments])
    install(request.plan if command == "test" else task_plan(workspace, [name]), request.options)
