"""Notices what this process does outside itself, as far as audit events show. A write that fails changes nothing."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from typing import Any

from . import audit, log
from .children import Measurement
from .observer.look import CACHES
from .observer.real_os import CHANGES, os

_PATHS = {**CHANGES, "open": ((0, None),), "sqlite3.connect": ((0, None),)}
_STARTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}
_CONNECTS = {"socket.connect", "socket.sendto"}
_ONLY_ASKING = frozenset({"ctypes.util", "platform", "uuid"})
_MOST_PATHS = 10_000


def writes_to(event: str, arguments: tuple[Any, ...]) -> list[str]:
    """The paths that an audit event is about to write."""
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return []
    given = (arguments[place] for place, _ in _PATHS[event])
    return [os.path.abspath(os.fsdecode(path)) for path in given if not isinstance(path, int)]


class Effects:
    """Leaves out the agent's own forks, tools' caches, and what is below the `private` folders."""

    def __init__(self, *private: str) -> None:
        self._private = (*private, os.devnull, *([os.path.abspath(sys.pycache_prefix)] if sys.pycache_prefix else []))
        self._before: dict[str, object] = {}
        self.connections = 0
        self.has_started = self.has_opened_database = False
        audit.listen(_PATHS, self._writing)
        audit.listen(_STARTS | _CONNECTS, self._reaching)

    def stop(self) -> None:
        audit.forget(self._writing)
        audit.forget(self._reaching)

    @property
    def paths(self) -> Collection[str]:
        """Those that it tried to change."""
        return self._before.keys()

    def first(self) -> str | None:
        """One of them, as a clause."""
        if self.has_started or self.connections:
            return "it started a process" if self.has_started else "it made a connection"
        return (path := self.first_change()) and f"it wrote to {os.path.relpath(path)}"

    def first_change(self) -> str | None:
        return next((path for path, state in list(self._before.items()) if _state(path) != state), None)

    def _reaching(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CONNECTS:
            self.connections += 1
        elif not (self.has_started or Measurement.own_fork):
            frame: Any = sys._getframe()
            while frame and frame.f_globals.get("__name__") not in _ONLY_ASKING:
                frame = frame.f_back
            self.has_started = not frame

    def _writing(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.has_opened_database |= event == "sqlite3.connect" and arguments[0] != ":memory:"
        try:
            paths = writes_to(event, arguments)
        except (OSError, TypeError):  # the current folder is gone, or the call is about to fail
            return
        for path in paths if len(self._before) < _MOST_PATHS else ():
            is_cache = ".pyc" in path or not CACHES.isdisjoint(path.split(os.sep))
            if not (is_cache or path.startswith(self._private) or path in self._before):
                # A folder that is made again may get the same inode.
                self._before[path] = object() if event == "os.rmdir" and _is_empty(path) else _state(path)


def states_below(tops: Iterable[str]) -> dict[str, object]:
    """What differs after any change of these paths, or of what is in them."""
    states, waiting = dict[str, object](), list(tops)
    while waiting:
        if (path := waiting.pop()) not in states:
            states[path] = _state(path)
            with log.suppress(OSError):
                names = [] if os.path.islink(path) else os.listdir(path)
                waiting += (f"{path}/{name}" for name in names if name not in CACHES)
    return states


def _is_empty(folder: str) -> bool:
    with log.suppress(OSError):
        return not os.listdir(folder)
    return False


def _state(path: str) -> object:
    try:
        info = os.lstat(path)
    except (OSError, ValueError):
        return None
    is_folder = os.path.isdir(path)  # its times follow what is in it
    return info.st_ino if is_folder else (info.st_ino, info.st_size, info.st_ctime_ns)
