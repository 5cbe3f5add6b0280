"""Tries code in a fork that can change nothing outside itself, to learn whether it may be run again and again.

The kernel ends the fork at the first system call that could have an effect, so this holds for native code too.
"""

from __future__ import annotations

import os
import select
import signal
import sys
from os import _exit
from time import CLOCK_MONOTONIC, clock_gettime
from typing import Any

from .. import audit, log
from ..writes import writes_to
from .forking import Watch
from .jobs import Jobs, flush_streams

_LONGEST = 0.6
"""The seconds after which a trial is given up, and counts as slow."""
_UNAVAILABLE = 113


def fork_trial(jobs: Jobs, watch: Watch, seconds: float, record: int | None) -> bool | None:
    """None in the fork, which has to exit with 0 in order to pass. Here, whether it did that within `seconds`.

    Raises `OSError` where no trial is possible.
    """
    if kept := watch.kept_open(record):
        raise OSError(f"it could write to {kept}")
    flush_streams()
    began = clock_gettime(CLOCK_MONOTONIC)
    ended, inlet = os.pipe()
    if (pid := watch.fork(freezes=False)) == 0:
        _confine(watch.own, record)
        return None
    os.close(inlet)
    try:
        waiting = select.poll()
        waiting.register(ended)
        if not waiting.poll(_LONGEST * 1000):
            os.kill(pid, signal.SIGKILL)
        took = clock_gettime(CLOCK_MONOTONIC) - began - _seconds_without_a_core(pid)
    finally:
        os.close(ended)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    jobs.empty_captures(into_log=False)
    log.debug("a trial ended with %d after %.3f s", code, took)
    if code == _UNAVAILABLE:
        raise OSError("this system refuses a seccomp filter")
    return code == 0 and took <= seconds


def _confine(own: str, record: int | None) -> None:
    """The agent's own writes, which it can do without, are left out."""

    def refuse_own(event: str, arguments: tuple[Any, ...]) -> None:
        if any(path.startswith(own) for path in writes_to(event, arguments)):
            raise PermissionError("a trial writes nothing")

    from ..syscalls import seccomp

    if record is not None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), record)
    log.enabled = False
    sys.dont_write_bytecode = True
    audit.listen(("open",), refuse_own)
    try:
        seccomp.end_at_first_effect()
    except seccomp.Unavailable:
        _exit(_UNAVAILABLE)


def _seconds_without_a_core(pid: int) -> float:
    """How long a busy machine made it wait."""
    with log.suppress(OSError), open(f"/proc/{pid}/schedstat", "rb") as statistics:
        return int(statistics.read().split()[1]) / 1e9
    return 0.0
