"""Which files are measured, and under what name."""

from __future__ import annotations

import sys

# Bound at import, because names are resolved while tests have `os` patched.
from os import __file__ as os_file
from os import name as os_name
from os import readlink, sep
from os.path import basename, dirname, exists, isabs, join, realpath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

CONSUMER = "_tiercel_consumer"
_LIBRARY = dirname(os_file) + sep


def copies() -> dict[str, str]:
    """Where this environment holds a wheel built from the workspace: the source of each installed file."""
    return getattr(sys.modules.get(CONSUMER), "COPIES", {})


class Scope:
    """The innermost listed path decides: tests may lie inside a source, and a source inside a virtualenv."""

    def __init__(self, sources: Iterable[str], skip: Iterable[str], also: Iterable[str] = ()) -> None:
        """The Python files in `also` are measured whatever the others say, except what is hidden or installed."""
        self._also = [top + sep for top in also]
        self._verdicts = dict.fromkeys(skip, False) | dict.fromkeys(sources, True)
        self._verdicts |= {copy: True for copy, source in copies().items() if self.holds(source)}
        self._real = {"": ""}
        self.names: dict[str, str] = {}
        """What `resolve` answered for each `co_filename`."""

    def holds(self, path: str) -> bool:
        """Whether the file at this real, absolute path is measured."""
        if self._also and self._is_also(path):
            return True
        while path not in self._verdicts:
            path, separator, _ = path.rpartition(sep)
            if not separator:
                return False
        return self._verdicts[path]

    def _is_also(self, path: str) -> bool:
        if not path.endswith((".py", ".pyw")) or path.startswith(_LIBRARY) or f"{sep}site-packages{sep}" in path:
            return False
        return any((path + sep).startswith(top) and f"{sep}." not in path[len(top) - 1 :] for top in self._also)

    def resolve(self, filename: str, module_file: object = None) -> str:
        """The real path that code compiled as `filename` counts for, or "" if it is not measured.

        As in coverage.py, the module's `__file__` wins if it has the same base name: bytecode that was
        copied with its folder still names the old place.
        """
        if filename not in self.names:
            path = filename
            if module_file:
                source = str(module_file)
                source = source[:-1] if source.endswith((".pyc", ".pyo")) else source
                path = source if basename(source) == basename(filename) else filename
            path = self._canonical(path) if filename[:1] not in ("", "<") else ""
            self.names[filename] = path if path and self.holds(path) else ""
        return self.names[filename]

    def _canonical(self, path: str) -> str:
        try:
            if isabs(path):
                return self._follow(path) if os_name == "posix" else realpath(path)
            places = (join(folder, path) for folder in (".", *sys.path) if isinstance(folder, str))
            return realpath(next(filter(exists, places), path))
        except (OSError, ValueError):  # A deleted working folder, or a name that no file can have.
            return ""

    def _follow(self, path: str) -> str:
        """`realpath` in one system call for each file, where the library takes one for each folder too."""
        if path not in self._real:
            folder, _, name = path.rpartition(sep)
            real = self._follow(folder) + sep + name
            self._real[path] = realpath(real) if name in ("", ".", "..") or _is_link(real) else real
        return self._real[path]


def _is_link(path: str) -> bool:
    try:
        return bool(readlink(path))
    except OSError:
        return False
