"""One pytest session for each job. It is set up once, and forked for each job where that is safe."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from os import _exit
from typing import TYPE_CHECKING

from .. import log, observer, tracer
from ..channel import Channel
from ..children import Measurement, dump_stacks, write_config
from ..observer.look import is_installed
from ..oldest import PYTEST, PYTHON, spelt
from ..record import VARIABLE

if TYPE_CHECKING:
    from ..observer.seen import Seen
    from ..protocol import ChildConfig, Exited, KeeperConfig, PytestJob, Ready, SessionConfig
    from .newness import Freezer


class Unusable(Exception):
    """This environment cannot run the tests."""


def prepare(keeper: KeeperConfig, session: SessionConfig) -> tuple[Callable[[Channel[PytestJob, Exited]], int], Ready]:
    """Runs in the keeper: starts measuring, and only then imports pytest, which may import the user's code."""
    if sys.version_info < PYTHON:
        raise Unusable(f"{sys.executable} is older than Python {spelt(PYTHON)}.")
    tracing, observing = session["tracer"], session["observer"]
    seen = None
    if observing:
        observing["temp"] = keeper["temp"]
        seen = observer.start(observing)
        seen.stock = bool(tracing)  # choosing a driver may load coverage.py
        seen.guarded(_note_startup_code)(seen, session)
    for needed in ("pytest", "coverage") if tracing else ("pytest",):
        if getattr(find_spec(needed), "origin", None) is None:
            raise Unusable(f"{sys.executable} has no {needed}. Install it there, or leave out `--env current`.")
    ready: Ready = {"kind": "ready", "driver": "", "why": "", "users_module": ""}
    try:
        if tracing:
            ready["driver"], ready["why"] = tracer.choose(tracing["driver"], tracing["root"], tracing["layers"])
            tracing["driver"] = ready["driver"]
            if seen and observing:
                seen.stock = observing["stock"] = tracing["driver"] != "native"
        if tracing or seen or session["pytest"]["loopback"] or len(session["pytest"]["workers"]) > 1:
            os.environ[VARIABLE] = keeper["inbox"]
        config = _child_config(keeper, session)
        ending = _Ending(Measurement(keeper["inbox"], config, seen) if tracing or seen else None)
    except tracer.Inexact as error:
        raise Unusable(str(error)) from None
    atexit.register(ending.leave)  # before any of the user's handlers, so that it runs after them

    gc.disable()  # importing makes many objects and no garbage
    import pytest

    if tuple(map(int, pytest.__version__.split(".")[:2])) < PYTEST:
        raise Unusable(
            f"pytest {pytest.__version__} is too old: Tiercel needs {spelt(PYTEST)} or later. Raise its pin."
        )
    from . import warm  # noqa: F401 (imported once, here, for all forks)
    from .newness import Freezer

    (freezer := Freezer()).freeze(is_for_tests=False)
    gc.enable()
    if keeper["rests"]:
        ready["users_module"] = next(iter(_users_files(session)), "")
    return partial(_serve, keeper, session, ending, freezer), ready


def _users_files(session: SessionConfig) -> list[str]:
    """The user's code that has run here: through a `.pth` file, as `sitecustomize`, or because pytest imports it."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    # One of these that raised is not among the modules, and may have had its effect all the same.
    specs = (PathFinder.find_spec(name, [folder]) for name in ("sitecustomize", "usercustomize") for folder in sys.path)
    files += [spec.origin for spec in specs if spec]
    folders = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__), session["startup_folder"]
    others = tuple(folder + os.sep for folder in folders if folder)
    return [file for file in files if isinstance(file, str) and not is_installed(file) and not file.startswith(others)]


def _note_startup_code(seen: Seen, session: SessionConfig) -> None:
    """What Python ran as it started, it ran unobserved. The workspace's own code is likely to have read its files."""
    for path in filter(None, map(seen.place, _users_files(session))):
        seen.add("read", path)
        if path.startswith(seen.workspace):
            name = path.removeprefix(seen.workspace)
            seen.note("unseen", f"Python runs {name} as it starts, before Tiercel can see what that reads")


def _child_config(keeper: KeeperConfig, session: SessionConfig) -> ChildConfig:
    return {
        **session,
        "run": keeper["run"],
        "python": sys.hexversion,
        "stacks": keeper["stacks"],
        "debug_log": log.file,
    }


class _Ending:
    """Ends pytest's process after its threads and exit handlers, without the slow teardown of its modules."""

    def __init__(self, measurement: Measurement | None) -> None:
        self.measurement = measurement
        self.code: int | None = None
        self.pid = 0

    def leave(self) -> None:
        if self.measurement:
            self.measurement.save()
        if self.code is not None and self.pid == os.getpid():
            try:
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
            finally:
                _exit(self.code)


def _serve(
    keeper: KeeperConfig, session: SessionConfig, ending: _Ending, freezer: Freezer, channel: Channel[PytestJob, Exited]
) -> int:
    import pytest

    from ..plugin.main import SessionPlugin
    from ..plugin.whole import Undividable, WholeSession
    from ..plugin.workers import WithoutXdist
    from .forking import Watch
    from .jobs import Jobs
    from .warm import Warm

    config, settings = _child_config(keeper, session), session["pytest"]
    write_config(keeper["inbox"], config)
    dump_stacks(config)
    if ending.measurement:
        ending.measurement.follow_children()
    whole = WholeSession(settings["workspace"], keeper["scratch"]) if session["divided"] else None
    plugin = SessionPlugin(keeper["inbox"], keeper["run"], settings, whole=whole)
    jobs = Jobs(channel)
    # A warm parent empties the files behind its streams, so it must not have the runner's.
    may_fork = session["fork"] and sys.platform == "linux" and not keeper["streams"]
    watch = Watch(settings["workspace"], keeper["scratch"], freezer) if may_fork else None
    warm = Warm(jobs, plugin, ending.measurement, watch)
    plugins = [warm, plugin, *filter(None, [whole]), *([] if session["xdist"] else [WithoutXdist()])]
    arguments = settings["arguments"]
    sys.argv = [os.path.join(os.path.dirname(sys.executable), "pytest"), *arguments]
    try:
        code = int(pytest.main(arguments, plugins=plugins))
    except Undividable:
        code = 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if warm.finish():
        code = plugin.end(code)
    if warm.may_leave_abruptly():
        ending.code, ending.pid = code, os.getpid()
    return code
