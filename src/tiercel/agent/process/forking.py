"""Whether a pytest that has warmed up can be forked for each test file, with no test able to tell.

It can if it has changed nothing but its own memory, and that holds nothing which belongs to one process. A thread would
be missing in a fork. A connection, a file or a server would be shared, or taken down by the first for all the others.
"""

from __future__ import annotations

import random
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from io import FileIO
from os import _exit
from types import FrameType

import pytest

from .. import log
from ..compat.pytest_frames import is_pytest
from ..effects import Effects
from ..observer.look import is_users
from ..observer.real_os import inode, os, stand_in
from ..observer.seen import AGENT, module_of
from .newness import Forker, Freezer, is_standard

_FORK_AWARE_THREADS = frozenset({"jemalloc_bg_thd"})


class Watch:
    """Watches a process for anything that rules out forking it."""

    def __init__(self, workspace: str, own: str, freezer: Freezer) -> None:
        """What is written below `own` is the agent's doing."""
        self.own = own
        self.is_setting_up = True
        """False while tests run. What they learn of their process is not kept for other files."""
        self._workspace = workspace
        self.temp = tempfile.gettempdir()
        self._reason: str | None = None
        self._harmless = {inode(os.devnull), inode("/dev/urandom"), *map(inode, _descriptors())}
        self._undo = undo = ExitStack()
        self._forker = Forker(freezer, undo)
        self.effects = Effects(self.temp, own)
        undo.callback(self.effects.stop)
        undo.callback(stand_in("getpid", self._note_getpid))
        undo.callback(stand_in("urandom", self._note_urandom))
        if hasattr(random, "_urandom"):  # the copy that `secrets` uses
            undo.callback(stand_in("_urandom", self._note_urandom, random))

    def allow_standard_streams(self) -> None:
        """Called while pytest captures them, into files that it empties after each use."""
        self._harmless |= set(map(inode, (0, 1, 2)))

    def stop(self) -> None:
        self._undo.close()

    def objection(self, config: pytest.Config) -> str | None:
        """Why forks could not each go on to an end of their own, if there is a reason."""
        if reason := self.bond(None) or self.effects.first():
            return reason
        if self.effects.has_opened_database:
            return "it made a connection"
        if file := self.users_hook(config, {"pytest_unconfigure", "pytest_sessionfinish"}):
            return f"{file} has a hook for the end of the session"
        return "it made a temporary file" if os.listdir(self.temp) else None

    def bond(self, record: int | None) -> str | None:
        """What this process holds that a fork could not take along. `record` is the agent's own descriptor."""
        if self._reason or self.effects.has_started:
            return self._reason or "it started a process"
        if kept := self.kept_open(record):
            return f"it keeps {kept} open"
        with FileIO("/proc/self/maps") as maps:
            if b" rw-s " in maps.readall():
                return "it made shared memory"
        if signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL or signal.getitimer(signal.ITIMER_REAL)[0]:
            return "it set a timer or a SIGCHLD handler"
        return "it started a thread" if self._has_threads() else None

    def kept_open(self, own: int | None = None) -> str | None:
        """A file or socket that was opened since the watch began, other than the descriptor `own`."""
        for descriptor in self.new_descriptors(own):
            with log.suppress(FileNotFoundError):  # a test's thread has closed it since
                return os.readlink(f"/proc/self/fd/{descriptor}")
        return None

    def new_descriptors(self, own: int | None) -> list[int]:
        return [fd for fd in _descriptors() if fd != own and inode(fd) not in self._harmless | {None}]

    def users_hook(self, config: pytest.Config, names: set[str]) -> str | None:
        """A conftest or plugin of the workspace that has one of these hooks."""
        for plugin in config.pluginmanager.get_plugins():
            file = str(getattr(plugin, "__file__", ""))
            if is_users(file, self._workspace) and not names.isdisjoint(dir(plugin)):
                return os.path.relpath(file, self._workspace)
        return None

    def fork(self, *, freezes: bool = True) -> int:
        """What it `freezes` is garbage that pytest no longer finds, so a process that is running tests must not."""
        return self._forker.fork(freezes=freezes)

    def _has_threads(self) -> bool:
        if threading.active_count() > 1:
            return True
        if _native_threads() > 1:
            # Pools such as OpenBLAS's stop for a fork, and start again when they are next used.
            if (pid := self.fork(freezes=False)) == 0:
                _exit(0)
            os.waitpid(pid, 0)
        return _native_threads() > 1

    def _note_getpid(self, *_: object) -> None:
        module = module_of(sys._getframe(1).f_back)
        is_harmless = is_standard(module) or is_pytest(module) or module.startswith((AGENT, "execnet."))
        if self.is_setting_up and (not is_harmless or module == "multiprocessing.util"):
            self._reason = self._reason or f"{module} read the process id"

    def _note_urandom(self, *_: object) -> None:
        """Every fork would have the same value. NumPy seeds its generators with `getrandbits`."""
        frame: FrameType | None = sys._getframe(1).f_back
        asked = ""
        while frame and is_standard(module := module_of(frame)) and "importlib" not in module:
            asked, frame = frame.f_code.co_name, frame.f_back
        if self.is_setting_up and frame and not is_standard(module):
            is_kept = asked == "getrandbits" or is_users(frame.f_code.co_filename, self._workspace)
            self._reason = self._reason or (f"{module} drew a random value from the system" if is_kept else None)


def _descriptors() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/fd")]


def _native_threads() -> int:
    count = 0
    for task in os.listdir("/proc/self/task"):
        with suppress(OSError), FileIO(f"/proc/self/task/{task}/comm") as name:
            count += os.fsdecode(name.readall().strip()) not in _FORK_AWARE_THREADS
    return count
