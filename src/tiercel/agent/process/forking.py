"""Whether a warmed-up pytest can be forked for each test file, with no test able to tell.

It can if warming up changed nothing but its own memory. What it made elsewhere (a thread, a connection, a file,
a server) would be missing in a fork, or shared between forks, or taken down by the first for all the others.
"""

from __future__ import annotations

import gc
import os
import random
import signal
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from os import _exit, listdir, readlink
from typing import Any

import pytest

from .. import audit, log
from ..children import Measurement
from ..observer.real_os import inode

_WRITES = {"os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.link", "os.symlink", "os.truncate", "open"}
_STARTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}
_CONNECTS = {"socket.connect", "socket.sendto", "sqlite3.connect"}
_ONLY_ASKING = frozenset({"ctypes.util", "platform", "uuid"})
_FORK_AWARE_THREADS = frozenset({"jemalloc_bg_thd"})
_AGENT = os.path.dirname(os.path.dirname(__file__))


class Watch:
    """Watches pytest warm up, for anything that rules out forking it."""

    def __init__(self, workspace: str, own: str) -> None:
        """What is written below `own` is the agent's doing."""
        self._workspace = workspace + os.sep
        self._own = own
        self._temp = tempfile.gettempdir()
        self._reason: str | None = None
        self._harmless = {inode(os.devnull), inode("/dev/urandom"), *map(inode, _descriptors())}
        self._random = random.getstate()
        self._getpid = os.getpid
        os.getpid = self._note_getpid
        audit.listen(_WRITES | _STARTS | _CONNECTS, self._audit)

    def allow_standard_streams(self) -> None:
        """Called while pytest captures them, into files that it empties after each use."""
        self._harmless |= set(map(inode, (0, 1, 2)))

    def stop(self) -> None:
        if os.getpid == self._note_getpid:
            os.getpid = self._getpid
        audit.forget(self._audit)

    def objection(self, config: pytest.Config) -> str | None:
        """What warming up did that rules out forking, if anything."""
        if self._reason:
            return self._reason
        if file := self.users_hook(config, {"pytest_unconfigure", "pytest_sessionfinish"}):
            return f"{file} has a hook for the end of the session"
        if os.listdir(self._temp):
            return "it made a temporary file"
        if kept := self.kept_open():
            return f"it keeps {kept} open"
        with open("/proc/self/maps", "rb") as maps:
            if b" rw-s " in maps.read():
                return "it made shared memory"
        if signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL or signal.getitimer(signal.ITIMER_REAL)[0]:
            return "it set a timer or a SIGCHLD handler"
        return "it started a thread" if self._has_threads() else None

    def kept_open(self, own: int | None = None) -> str | None:
        """A file or socket that was opened since the watch began, other than the descriptor `own`."""
        kept = [fd for fd in _descriptors() if fd != own and inode(fd) not in self._harmless | {None}]
        for descriptor in kept:
            with log.suppress(FileNotFoundError):  # a test's thread has closed it since
                return readlink(f"/proc/self/fd/{descriptor}")
        return None

    def users_hook(self, config: pytest.Config, names: set[str]) -> str | None:
        """A conftest or plugin of the workspace that has one of these hooks."""
        for plugin in config.pluginmanager.get_plugins():
            file = str(getattr(plugin, "__file__", ""))
            if self._is_users(file) and not names.isdisjoint(dir(plugin)):
                return os.path.relpath(file, self._workspace)
        return None

    def fork(self) -> int:
        state = random.getstate()
        gc.freeze()  # or the child's collector would walk, and so copy, all of this process's memory
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            Measurement.own_fork = True
            pid = os.fork()
            Measurement.own_fork = False
        self._reason = None
        if pid == 0:
            # Each test file gets fresh randomness, as a new process would, unless the warm-up chose a seed.
            if state != self._random:
                random.setstate(state)
            legacy = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
            if legacy is not None and getattr(getattr(legacy, "_bit_generator", None), "_seed_seq", None) is not None:
                legacy.seed()
        return pid

    def _has_threads(self) -> bool:
        if threading.active_count() > 1:
            return True
        if _native_threads() > 1:
            # Pools such as OpenBLAS's stop for a fork, and start again when they are next used.
            if (pid := self.fork()) == 0:
                _exit(0)
            os.waitpid(pid, 0)
        return _native_threads() > 1

    def _is_users(self, file: str) -> bool:
        return file.startswith(self._workspace) and "site-packages" not in file and not file.startswith(_AGENT)

    def _note_getpid(self) -> int:
        caller = sys._getframe(1)
        if self._is_users(caller.f_code.co_filename):
            self._reason = self._reason or "it read the process id"
        return self._getpid()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._reason:
            return
        if event in _STARTS:
            frame: Any = sys._getframe()
            while frame and frame.f_globals.get("__name__") not in _ONLY_ASKING:
                frame = frame.f_back
            self._reason = None if frame else "it started a process"
        elif event in _CONNECTS:
            self._reason = None if arguments[0] == ":memory:" else "it made a connection"
        elif not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            only_looks = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if only_looks or (event == "os.mkdir" and os.path.isdir(path)):
                return
            if not (path.startswith((self._temp, self._own, os.devnull)) or "__pycache__" in path or ".pyc" in path):
                self._reason = f"it wrote to {path}"


def _descriptors() -> list[int]:
    return [int(name) for name in listdir("/proc/self/fd")]


def _native_threads() -> int:
    count = 0
    for task in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{task}/comm", "rb") as name:
            count += os.fsdecode(name.read().strip()) not in _FORK_AWARE_THREADS
    return count
