"""Starting a command, and finding the processes below one in Linux's /proc."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from . import log

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> bool:
    """From now on no process can leave this one's tree. Only Linux has that."""
    if sys.platform != "linux":
        return False
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return True


class Lifeline:
    """Has Linux kill a process group when this process dies, in whatever way.

    It holds both ends of a pipe. When either is closed, the kernel signals the owner of the other.
    """

    def __init__(self) -> None:
        import fcntl

        self._ends = os.pipe()
        for end in self._ends:
            with log.suppress(OSError):  # an emulated kernel may lack this
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def tie(self, group: int) -> None:
        """Takes the place of any earlier group."""
        import fcntl

        for end in self._ends:
            with log.suppress(OSError):
                fcntl.fcntl(end, fcntl.F_SETOWN, -group)

    def drop(self) -> None:
        """For a fork, which would keep the pipe open."""
        for end in self._ends:
            os.close(end)


def execute(command: list[str], environ: dict[bytes, bytes] | None = None) -> int:
    """Replaces this process with the command. Returns a shell's exit code if that cannot be done."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environb if environ is None else environ)
    except OSError as error:
        return not_started(command, error)


def not_started(command: list[str], error: OSError) -> int:
    print(f"{command[0]} could not be started: {error.strerror}", file=sys.stderr, flush=True)
    return 127


class Descendants:
    """The processes below `root`. It is cheap to ask often, since one that is unrelated is read only once."""

    def __init__(self, root: int, warn: Callable[[Collection[int]], None] = lambda pids: None) -> None:
        """`warn` is given the processes that are about to get SIGTERM."""
        self._root = root
        self._warn = warn
        self._unrelated: set[int] = set()

    def parents(self, keep: Collection[int] = ()) -> dict[int, int]:
        """The parent of each living descendant, except those to `keep`."""
        alive = set(map(int, filter(str.isdigit, os.listdir("/proc"))))
        self._unrelated &= alive
        parents, dead = {}, set()
        for pid in alive - self._unrelated - {self._root, *keep}:
            with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(1024).rpartition(b")")[2].split()
                parents[pid] = int(fields[1]) if fields else 0
                if fields[:1] == [b"Z"] and fields[17] == b"1":
                    dead.add(pid)
        ours, unrelated = {self._root, *keep}, self._unrelated | {0}
        for pid in parents:
            line = [pid]
            while line[-1] in parents and line[-1] not in ours and line[-1] not in unrelated:
                line.append(parents[line[-1]])
            # A line that ends nowhere lost an ancestor while it was read; the next look decides it.
            if line[-1] in ours:
                ours.update(line)
            elif line[-1] in unrelated:
                unrelated.update(line)
        self._unrelated = unrelated - {0}
        return {pid: parents[pid] for pid in ours - dead - {self._root, *keep}}

    def send(self, number: int, keep: Collection[int] = ()) -> int:
        """Signals all but `keep`, and returns how many there were."""
        pids = self.parents(keep)
        if pids and number == signal.SIGTERM:
            self._warn(pids)
        for pid in pids:
            with log.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
        return len(pids)

    def end(self, grace: float, keep: Collection[int] = ()) -> None:
        """SIGTERM; then SIGKILL, until none is left to fork another."""
        if grace and not self.send(signal.SIGTERM, keep):
            return
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and self.parents(keep):
            time.sleep(0.003)
        # One that changed its user, or is stuck in the kernel, cannot be waited for without end.
        while self.send(signal.SIGKILL, keep) and time.monotonic() < deadline + 5:
            time.sleep(0.003)
