"""Times one command, and orders the runs of several."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tiercel.errors import TiercelError
from tiercel.processes import OWN_GROUP, kill_group

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Timing:
    exit_code: int
    """Negative for the signal that ended it."""
    seconds: float
    cpu_seconds: float
    """Its own, and that of every descendant that was waited for."""


def timed(
    command: Sequence[str | Path], cwd: Path, environ: Mapping[str, str], log: Path, limit: float | None = None
) -> Timing:
    """Runs a command with its output in `log`. Its process group is killed when it ends, at `limit`, or on Ctrl+C."""
    if not hasattr(os, "wait4"):
        raise TiercelError("Timing a command needs wait4, which this system lacks. Use Linux, macOS or WSL.")
    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **OWN_GROUP
        )
    # `Popen.wait` would poll for a timeout, and so round the time up.
    alarm = threading.Timer(limit or threading.TIMEOUT_MAX, kill_group, [process])
    try:
        alarm.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        alarm.cancel()
        kill_group(process)
        process.wait()
    return Timing(process.returncode, seconds, usage.ru_utime + usage.ru_stime)


def in_turn(contenders: Sequence[T], round: int) -> list[T]:
    """The order of one round. It alternates, so that a drift in the host's speed favours no one."""
    return list(reversed(contenders) if round % 2 else contenders)
