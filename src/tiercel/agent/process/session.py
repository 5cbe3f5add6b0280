"""One pytest session for each job. It is set up once, and forked for each job where that is safe."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import marshal
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from os import _exit
from typing import Any

from .. import tracer
from ..record import VARIABLE
from .channel import Channel
from .children import Measurement, observer, settings_path
from .oldest import PYTEST, PYTHON, spelt


class Refused(Exception):
    """This environment cannot run the batch."""


def prepare(spec: dict[str, Any]) -> tuple[Callable[[Channel, bool], int], dict[str, Any]]:
    """Runs in the keeper: starts measuring, and only then imports pytest, which may import the user's code."""
    if sys.version_info < PYTHON:
        raise Refused(f"{sys.executable} is older than Python {spelt(PYTHON)}.")
    measuring, observing = spec["collector"], spec["observer"]
    if observing:
        observing["temp"] = spec["temp"]
    seen = observer(spec)
    if seen:
        seen.stock = bool(measuring)  # choosing a driver may load coverage.py
    for needed in ("pytest", "coverage") if measuring else ("pytest",):
        if getattr(find_spec(needed), "origin", None) is None:
            raise Refused(f"{sys.executable} has no {needed}. Install it there, or leave out `--env current`.")
    ready = {}
    if measuring:
        try:
            measuring["driver"], ready["why"] = tracer.choose(
                measuring["driver"], measuring["root"], measuring["layers"]
            )
        except tracer.Inexact as error:
            raise Refused(str(error)) from None
        ready["driver"] = measuring["driver"]
        if seen:
            seen.stock = observing["stock"] = measuring["driver"] != "native"
    if measuring or seen or spec["pytest"]["loopback"] or len(spec["pytest"]["workers"]) > 1:
        os.environ[VARIABLE] = spec["inbox"]

    try:
        ending = _Ending(Measurement(spec["inbox"], spec, seen) if measuring or seen else None)
    except tracer.Inexact as error:
        raise Refused(str(error)) from None
    atexit.register(ending.leave)  # before any of the user's handlers, so that it runs after them

    gc.disable()  # importing makes many objects and no garbage
    import pytest

    if tuple(map(int, pytest.__version__.split(".")[:2])) < PYTEST:
        raise Refused(f"pytest {pytest.__version__} is too old: Tiercel needs {spelt(PYTEST)} or later. Raise its pin.")
    from . import warm  # noqa: F401 (imported once, here, for all forks)

    gc.freeze()
    gc.enable()
    return partial(_serve, spec, ending), ready


def dump_stacks_on_signal(settings: dict[str, Any]) -> None:
    path, number = settings["stacks"]
    if number:
        faulthandler.register(number, os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), all_threads=True)


class _Ending:
    """Ends a piece's process after its threads and exit handlers, without the slow teardown of its modules."""

    def __init__(self, measurement: Measurement | None) -> None:
        self.measurement = measurement
        self.code: int | None = None
        self.pid = 0

    def leave(self) -> None:
        if self.measurement:
            self.measurement.hand_in()
        if self.code is not None and self.pid == os.getpid():
            try:
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
            finally:
                _exit(self.code)


def _serve(spec: dict[str, Any], ending: _Ending, channel: Channel, may_fork: bool) -> int:
    import pytest

    from ..plugin.main import Piece
    from .forking import Watch
    from .warm import Warm

    settings = {key: spec[key] for key in ("run", "collector", "observer", "through_path", "pytest", "stacks")}
    with open(settings_path(spec["inbox"]), "wb") as file:  # for its Python children
        marshal.dump(settings | {"python": sys.hexversion}, file)
    dump_stacks_on_signal(spec)
    if ending.measurement:
        ending.measurement.follow_children()
    piece = Piece(spec["inbox"], spec["run"], spec["pytest"])
    watch = Watch(spec["pytest"]["workspace"], spec["scratch"]) if may_fork else None
    warm = Warm(channel, piece, ending.measurement, watch)
    arguments = spec["pytest"]["arguments"]
    sys.argv = [os.path.join(os.path.dirname(sys.executable), "pytest"), *arguments]
    try:
        code = int(pytest.main(arguments, plugins=[warm, piece]))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if warm.finish():
        code = piece.end(code)
    if warm.may_leave_abruptly():
        ending.code, ending.pid = code, warm.pid
    return code
