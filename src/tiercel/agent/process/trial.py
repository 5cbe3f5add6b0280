"""Tries code in a fork that can change nothing outside itself, to learn whether it may be run again and again.

The kernel ends the fork at the first system call that could have an effect, so this holds for native code too.
"""

from __future__ import annotations

import signal
import sys
from io import FileIO
from os import _exit
from time import sleep
from typing import Any

from .. import audit, log
from ..effects import writes_to
from ..observer.real_os import os
from .forking import Watch
from .jobs import Jobs, flush_streams

_PAUSE = 0.004
_UNAVAILABLE = 113


def fork_trial(jobs: Jobs, watch: Watch, seconds: float, record: int | None, *, freezes: bool = False) -> bool | None:
    """None in the fork, which has to exit with 0 in order to pass. Here, whether it did that within `seconds`.

    The time for which a busy machine makes it wait does not count. Raises `OSError` where no trial is possible.
    """
    flush_streams()
    if (pid := watch.fork(freezes=freezes)) == 0:
        _confine(watch, record)
        return None
    took = asleep = 0.0
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        sleep(_PAUSE)
        is_runnable, busy = _activity(pid)
        asleep += 0.0 if is_runnable else _PAUSE
        if (took := busy + asleep) > seconds:
            os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(ended[1])
    jobs.empty_captures(into_log=False)
    log.debug("a trial ended with %d after %.3f s", code, took)
    if code == _UNAVAILABLE:
        raise OSError("this system refuses a seccomp filter")
    return code == 0


def _confine(watch: Watch, record: int | None) -> None:
    """The agent's own writes, which it can do without, are left out."""

    def refuse_own(event: str, arguments: tuple[Any, ...]) -> None:
        if any(path.startswith(watch.own) for path in writes_to(event, arguments)):
            raise PermissionError("a trial writes nothing")

    from ..syscalls import seccomp

    for descriptor in watch.new_descriptors(record):  # a write through one of these then fails
        os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
    if record is not None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), record)
    log.enabled = False
    sys.dont_write_bytecode = True
    audit.listen(("open",), refuse_own)
    try:
        seccomp.end_at_first_effect()
    except seccomp.Unavailable:
        _exit(_UNAVAILABLE)


def _activity(pid: int) -> tuple[bool, float]:
    """Whether it wants a core, and the CPU seconds that it has had."""
    with log.suppress(OSError), FileIO(f"/proc/{pid}/stat") as file:
        fields = file.readall().rpartition(b")")[2].split()
        return fields[0] == b"R", (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return False, 0.0
