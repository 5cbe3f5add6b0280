"""What one process has seen so far, and the file in which it reports that."""

from __future__ import annotations

import sys
from _thread import get_ident
from io import BufferedWriter, FileIO
from sys import _getframe
from zlib import crc32

from .. import audit, log
from ..record import VARIABLE, encode
from . import uses
from .look import CACHES, is_installed, look
from .real_os import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import FrameType
    from typing import Any

    from ..protocol import ObserverConfig
    from .report import Report, Written

SUFFIX, WRITTEN = ".seen", ".written"
AGENT = __name__.partition(".")[0] + "."
"""Begins the name of each of the agent's modules. Where the tests run, the agent is a top-level package."""
_OBSERVER = (__name__.rpartition(".")[0], audit.__name__)
_GO_BETWEENS = frozenset(
    {"os", "posixpath", "genericpath", "pathlib", "glob", "shutil", "tempfile", "contextlib", "ctypes", "socket"}
)
_NO_INPUT = ("/proc/self/", "/proc/thread-self/", "/dev/fd/", "/dev/pts/")
_DEVICES = frozenset(f"/dev/{name}" for name in "null zero random urandom stdin stdout stderr tty ptmx".split())  # noqa: SIM905


class Seen:
    """What this process depends on. The other modules of the observer fill it."""

    def __init__(self, config: ObserverConfig) -> None:
        self.paths: dict[tuple[str, str], str] = {}
        """By a way of looking and a path, what that showed the first time."""
        self.imports: dict[str, set[str]] = {}
        """For a folder, the modules that were sought in it."""
        self.variables: set[str] = set()
        self.inspected: set[tuple[str, int, str]] = set()
        """Code that was looked at, by file and first line, and whether its "body" or its "place" was."""
        self.only_collected: set[str] = set()
        """Test files that pytest imported, and of which no test has run in this process or before its fork."""
        self.notes: dict[str, str] = {}
        """The first cause of each of "off", "unseen", "native", "untraced" and "walked"."""
        self.days: set[tuple[int, int]] = set()
        """For each time zone that it was in, the times at which its first day there begins and ends."""
        self.written: dict[str, bool] = {}
        """Paths that were changed, and whether only their times were."""
        self.uses = uses.Uses() if config.get("uses") else None
        self.before_saving: list[Callable[[], None]] = []
        self.workspace = config["workspace"] + os.sep
        self.stock: bool = config.get("stock", False)
        """Whether coverage.py itself is measuring, so that what it does is not the tests' doing."""
        self.temp_leads_out = VARIABLE in os.environ
        """Whether TMPDIR may hold a link to elsewhere. One process cannot tell what another made, so a child's may."""
        self._temp = config["temp"] + os.sep
        self._outputs = frozenset(config["outputs"])
        stdlib = os.path.dirname(os.__file__)
        self._stdlib = (stdlib + os.sep, os.path.realpath(stdlib) + os.sep)
        bytecode = [os.path.abspath(sys.pycache_prefix) + os.sep] if sys.pycache_prefix else []
        self._own = (config["own"] + os.sep, *bytecode, *_NO_INPUT)
        self._busy: set[int] = set()
        if hasattr(os, "register_at_fork"):  # a new thread can get the number of one that the fork left behind
            os.register_at_fork(after_in_child=self._busy.clear)

    def guarded(self, listener: Callable[..., None]) -> Callable[..., None]:
        """Wraps a listener so that its own doings are not seen, and its failure is never the test's."""
        # A `__del__` can call it at the very end, when this module has no globals any more.
        busy, is_ending = self._busy, sys.is_finalizing

        def guard(*arguments: Any) -> None:
            if not is_ending() and (thread := get_ident()) not in busy:
                busy.add(thread)
                try:
                    listener(*arguments)
                except Exception as error:
                    if _is_the_tests(error):
                        raise
                    log.debug("a listener failed: %r", error)
                    self.notes.setdefault("unseen", f"it could not be observed ({type(error).__name__})")
                finally:
                    busy.discard(thread)

        return guard

    def listen(self, events: Iterable[str], listener: Callable[[str, tuple[Any, ...]], None]) -> None:
        audit.listen(events, self.guarded(listener))

    def note(self, kind: str, cause: str) -> None:
        self.notes.setdefault(kind, cause)

    def add(self, how: str, path: str) -> None:
        if (how, path) not in self.paths:
            self.paths[how, path] = look(how, path, self._outputs)

    def place(self, given: Any) -> str | None:
        """The absolute path. None for the session's own files, and for those that belong to the interpreter."""
        path = given if type(given) is str else os.fsdecode(given)
        if not path or "\0" in path:
            return None
        if path[0] != "/":
            path = f"{os.getcwd()}/{path}"
        if "/.." in path or (self.temp_leads_out and path.startswith(self._temp)):
            folder, name = os.path.split(path)
            whole = name == ".." or path.startswith(self._temp)
            path = os.path.realpath(path) if whole else f"{os.path.realpath(folder)}/{name}"
        if "/." in path or "//" in path or path[-1] == "/":
            path = os.path.abspath(path)
        if self.is_private(path) or path in _DEVICES or self.is_standard(path) or "/__pycache__" in path:
            return None
        if self.uses:
            self.uses.path(path)
        return path

    def is_private(self, path: str) -> bool:
        return (inner := path + os.sep).startswith(self._temp) or inner.startswith(self._own)

    def is_standard(self, path: str) -> bool:
        return (inner := path + os.sep).startswith(self._stdlib) and not is_installed(inner)

    def in_cache(self, path: str) -> bool:
        return not CACHES.isdisjoint(path.removeprefix(self.workspace).split(os.sep))

    def is_measuring(self, module: str) -> bool:
        """Whether this module works for Tiercel rather than for the tests."""
        return module.startswith(AGENT) or (self.stock and module.partition(".")[0] == "coverage")

    def save(self, data_file: str) -> None:
        for step in self.before_saving:
            self.guarded(step)()
        report: Report = {
            "paths": [(how, path, state) for (how, path), state in self.paths.copy().items()],
            "imports": {folder: set(names) for folder, names in self.imports.copy().items()},
            "variables": self.variables.copy(),
            "inspected": self.inspected.copy(),
            "only_collected": self.only_collected.copy(),
            "notes": self.notes.copy(),
            "days": self.days.copy(),
        }
        write_report(data_file + SUFFIX, report)
        if self.written:
            write_report(data_file + WRITTEN, self.written.copy())
        if self.uses:
            write_report(data_file + uses.SUFFIX, self.uses.found.copy())


def _is_the_tests(error: Exception) -> bool:
    """Whether a test's signal handler raised it. That can run inside a listener, and its error must reach the test."""
    step = error.__traceback__
    while step:
        name = module_of(step.tb_frame)
        if not name.startswith(AGENT) and name.partition(".")[0] not in sys.stdlib_module_names:
            return True
        step = step.tb_next
    return False


def write_report(path: str, message: Report | Written | dict[str, str]) -> None:
    """Writes a checksum of four bytes, and then the message."""
    body = encode(message)
    with BufferedWriter(FileIO(path, "w")) as file:
        file.write(crc32(body).to_bytes(4, "big") + body)


def module_of(frame: FrameType | None) -> str:
    name = frame.f_globals.get("__name__") if frame else ""
    return name if type(name) is str else ""


def asker() -> tuple[FrameType | None, FrameType | None]:
    """The frame that wants what is happening, and the outermost of the standard library's that do it for it."""
    frame: FrameType | None = _getframe(1)
    between = None
    while frame:
        name = module_of(frame)
        if name.partition(".")[0] in _GO_BETWEENS:
            between = frame
        elif not name.startswith(_OBSERVER):
            break
        frame = frame.f_back
    return frame, between
