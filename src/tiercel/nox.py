"""nox sessions for a workspace: call `register()` in a noxfile."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile

import nox
import nox.registry

from tiercel.commands import exit_code_of, invoke, or_exit
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.selectors import describe, named
from tiercel.output.shell import started_in


def register() -> None:
    """Adds `all` (the default), and a session for each level, domain and project.

    A name that the noxfile has already given to a session is left to it, so call this last. Only project
    sessions carry tags, so that `nox -t unit` runs each test once.
    """
    workspace = or_exit(load)
    taken = nox.registry.get()
    for name, projects in named(workspace).items():
        if name not in taken:
            session = _session(name)
            session.__doc__ = f"Test {describe(name, projects)}."
            project = workspace.projects.get(name)
            tags = [project.level, project.domain] if project else []
            nox.session(name=name, venv_backend="none", tags=tags, default=name == "all")(session)


def _session(selector: str) -> Callable[[nox.Session], None]:
    def run(session: nox.Session) -> None:
        started_in(session.invoked_from)
        code = exit_code_of(lambda: _test(selector, session))
        if code == 1:
            session.error("the run failed")
        if code:
            # nox would turn any failure into 1, and go on with the next session after a signal.
            raise SystemExit(code)

    return run


def _test(selector: str, session: nox.Session) -> int:
    if session.python:
        raise TiercelError(
            f"nox's options do not choose the tests' Python. List {session.python} in env.python in the table, "
            f"and pass `-- --python {session.python}`."
        )
    if session._runner.global_config.install_only:  # nox has no public name for it
        from tiercel.commands.test import parse
        from tiercel.runner.run import install

        request = parse(load(), [selector, *takewhile(lambda word: word != "--", session.posargs)])
        install(request.plan, request.options)
        return 0
    return invoke(["test", selector, *session.posargs])
