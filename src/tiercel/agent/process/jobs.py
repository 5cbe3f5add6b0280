"""Takes jobs from the keeper, and gives each to a fork of this process."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..channel import Channel
from ..observer.real_os import os
from .forking import Watch

if TYPE_CHECKING:
    from ..protocol import Exited, PytestJob

_SPILLED = 1 << 16


class Jobs:
    """A fork inherits it, and may take the next jobs in its turn while its ancestors wait."""

    def __init__(self, channel: Channel[PytestJob, Exited]) -> None:
        self._channel = channel
        self._log = os.dup(2)
        self._captures: list[int] = []
        self._holders: list[int] = []
        self.is_fork = False

    def __iter__(self) -> Iterator[PytestJob]:
        return iter(self._channel)

    def close(self) -> None:
        """For a fork that will take no further job."""
        self._channel.close()

    def note_captures(self) -> None:
        """Called while pytest captures the standard streams."""
        self._captures = [os.dup(fd) for fd in (1, 2) if not os.path.sameopenfile(fd, self._log)]

    def fork(self, watch: Watch) -> int | None:
        """None in the child. Here, its exit code."""
        flush_streams()
        # Ctrl+C reaches the whole group, and is for the child alone.
        hold_interrupts(True)
        if signal.SIGINT in signal.sigpending():
            return -signal.SIGINT
        if (pid := watch.fork()) == 0:
            self.is_fork = True
            return None
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        self.empty_captures(into_log=True)  # a child that died left its last output there
        return code

    def hold_fixtures(self) -> None:
        """From now on the keeper spares this process when a job ends."""
        self._holders.append(os.getpid())

    def report(self, code: int) -> None:
        self._channel.send({"kind": "exited", "code": code, "waiting": self._holders})

    def empty_captures(self, *, into_log: bool) -> None:
        for descriptor in self._captures:
            if size := os.fstat(descriptor).st_size:
                if into_log:
                    os.write(self._log, os.pread(descriptor, _SPILLED, max(0, size - _SPILLED)))
                os.ftruncate(descriptor, 0)
                os.lseek(descriptor, 0, os.SEEK_SET)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()


def hold_interrupts(held: bool) -> None:
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, {signal.SIGINT})
