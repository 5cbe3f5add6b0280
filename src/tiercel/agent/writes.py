"""Notices the files and folders that this process changes. An attempt that fails changes nothing."""

from __future__ import annotations

import sys
from typing import Any

from . import audit
from .observer.look import CACHES
from .observer.real_os import os

_PATHS = {
    "open": (0,), "os.remove": (0,), "os.rename": (0, 1), "os.rmdir": (0,), "os.mkdir": (0,), "os.link": (1,),
    "os.symlink": (1,), "os.truncate": (0,),
}  # fmt: skip
"""For each audit event, the places among its arguments of the paths that it may change."""
_MOST_PATHS = 10_000


def writes_to(event: str, arguments: tuple[Any, ...]) -> list[str]:
    """The paths that an audit event is about to write."""
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return []
    given = (arguments[place] for place in _PATHS[event])
    return [os.path.abspath(os.fsdecode(path)) for path in given if not isinstance(path, int)]


class Writes:
    """Leaves out tools' caches, and what is below the `private` folders."""

    def __init__(self, *private: str) -> None:
        self._private = (*private, os.devnull, *([os.path.abspath(sys.pycache_prefix)] if sys.pycache_prefix else []))
        self._before: dict[str, object] = {}
        audit.listen(_PATHS, self._audit)

    def stop(self) -> None:
        audit.forget(self._audit)

    def first_change(self) -> str | None:
        return next((path for path, state in list(self._before.items()) if _state(path) != state), None)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            paths = writes_to(event, arguments)
        except OSError:  # the current folder is gone
            return
        for path in paths if len(self._before) < _MOST_PATHS else ():
            is_cache = ".pyc" in path or not CACHES.isdisjoint(path.split(os.sep))
            if not (is_cache or path.startswith(self._private) or path in self._before):
                self._before[path] = _state(path)


def _state(path: str) -> object:
    try:
        info = os.lstat(path)
    except (OSError, ValueError):
        return None
    is_folder = os.path.isdir(path)  # its times follow what is in it
    return info.st_ino if is_folder else (info.st_ino, info.st_size, info.st_ctime_ns)
