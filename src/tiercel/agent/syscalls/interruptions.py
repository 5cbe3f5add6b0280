"""Tells whether a signal may have made a held call fail with EINTR, as it never would unobserved.

Until the listener has received a call, any signal withdraws it. The call is then made again, unless the signal has
a handler without SA_RESTART. The listener learns that a call was withdrawn, but not whose it was. So this keeps
track of the processes that have such a handler, and clears them if they have used no CPU time since before then.
"""

from __future__ import annotations

import os
import signal
import struct
import time
from collections.abc import Callable

from ..processes import Descendants
from . import caller

SPONTANEOUS = (signal.SIGCHLD, signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO, signal.SIGURG)
"""The signals that come in the course of ordinary work. Most others end or abort it."""
SENT = (signal.SIGUSR1, signal.SIGUSR2)
"""These count once a process of the tree has sent one. Node.js, for one, always has a handler."""

_SA_RESTART = 0x10000000
_SIG_IGN = 1
_CALLS_BETWEEN_READINGS = 16


class Interruptions:
    def __init__(self, is_call_waiting: Callable[[], bool]) -> None:
        self.exposed: dict[int, str] = {}
        """The program of each process that has such a handler."""
        self._is_call_waiting = is_call_waiting
        self._programs: set[str] = set()
        self._dormant: dict[int, str] | None = {}
        """The same for the signals in `SENT`. None once one was sent."""
        self._before: dict[int, int] = {}
        """The CPU time of each, from before any call was made that is still to be received."""
        self._latest: dict[int, int | None] | None = None
        self._countdown = 0

    def set_handler(self, thread: int, number: int, action: int) -> None:
        handler, flags = struct.unpack("QQ", caller.memory(thread, action, 16))
        if handler <= _SIG_IGN or flags & _SA_RESTART:
            return
        program = caller.program_of(thread)
        # dash is /bin/sh on Debian and Ubuntu, and its pipelines are often hit. It waits in `sigsuspend`, and itself
        # repeats the calls that SIGCHLD would interrupt unobserved. So the kernel may as well repeat them all.
        is_dash = number == signal.SIGCHLD and os.path.basename(program) == "dash"
        if is_dash and caller.overwrite(thread, action + 8, struct.pack("Q", flags | _SA_RESTART)):
            return
        process = {int(caller.status(thread)["Tgid"][0]): program}
        if number in SENT and self._dormant is not None:
            self._dormant |= process
        else:
            self._expose(process)

    def send(self) -> None:
        self._expose(self._dormant or {})
        self._dormant = None

    def receive(self) -> None:
        """Call it for each call that is received, while any process is `exposed`."""
        if self._latest is not None:
            self._before = {pid: used for pid, used in self._latest.items() if used is not None}
            for pid in self._latest.keys() - self._before.keys():
                self.exposed.pop(pid, None)
            self._latest = None
        self._countdown -= 1
        if self._countdown <= 0:
            self._countdown = _CALLS_BETWEEN_READINGS
            latest = {pid: _cpu_time(pid, program) for pid, program in self.exposed.items()}
            self._latest = None if self._is_call_waiting() else latest

    def withdraw(self) -> None:
        """Raises `Hindered` unless the call that was withdrawn cannot have failed."""
        for pid, program in self.exposed.items():
            if _cpu_time(pid, program) != self._before.get(pid, -1):
                raise _hindered(program)
        if self._programs:  # a fork has its parent's handlers
            for pid in Descendants(os.getpid()).parents().keys() - self.exposed.keys():
                if (program := caller.program_of(pid)) in self._programs:
                    raise _hindered(program)

    def _expose(self, processes: dict[int, str]) -> None:
        self.exposed |= processes
        self._programs.update(processes.values())
        self._latest = None


def _hindered(program: str) -> caller.Hindered:
    return caller.Hindered(f"a signal may have interrupted {os.path.basename(program)} while it was being observed")


def _cpu_time(pid: int, program: str) -> int | None:
    """None if the process has ended, or has lost its handlers by running another program."""
    try:
        used = time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid(3) makes the id
    except OSError:
        return None
    return used if caller.program_of(pid) == program else None
