"""The present state of the paths that tasks use, in the terms in which entries describe them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from tiercel.agent.observer.look import CACHE_TAG, CACHES, entries, look, signature, signature_of
from tiercel.cache.commands.entries import Access, Output
from tiercel.changes.tool_files import is_tool_file, is_tool_path
from tiercel.config.model import Workspace
from tiercel.config.paths import find_glob
from tiercel.process.variables import PRIVATE_TEMP
from tiercel.snapshot import SavedDigests
from tiercel.tree import above

_PRIVATE_TEMP = re.compile(rf"{PRIVATE_TEMP}\w{{8}}")


class PathStates:
    """Looks at each path only once, so make a new one after anything that may have written."""

    def __init__(
        self, workspace: Workspace, digests: SavedDigests, own: Collection[str], ways: Collection[str]
    ) -> None:
        """`own` are Tiercel's outputs. `ways` are the folders on the way to the tasks' outputs."""
        self.root = os.path.join(workspace.root, "")
        self._absolute = os.sep, workspace.root.anchor
        self._workspace = workspace
        self._digests = digests
        self._own = own
        self._ways = ways
        self.of = cache(self._state)
        self.suffixes_in = cache(self._suffixes_in)
        self.checked: dict[str, str | None] = {}
        """For each set of shared inputs that was compared with these states, the first difference."""

    def name(self, path: str) -> str:
        return path.removeprefix(self.root) if path + os.sep != self.root else "."

    def path(self, name: str) -> str:
        return self.root[:-1] if name == "." else name if name.startswith(self._absolute) else self.root + name

    def digest(self, path: str) -> str:
        return self._digests.content(path).digest

    def output(self, name: str) -> Output | None:
        """What is at the place of an output now. None for nothing, and a blank for what is no file or link."""
        try:
            found = os.lstat(path := self.root + name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(found.st_mode):
            return Output("", link=os.readlink(path))
        if not stat.S_ISREG(found.st_mode):
            return Output("")
        return Output(
            self._digests.content(path, signature_of(found)).digest, found.st_size, stat.S_IMODE(found.st_mode)
        )

    def _state(self, access: Access, name: str) -> str:
        """Empty for what is absent. To a tool's cache a file's size and time are its content, so `stat` counts that."""
        path = self.path(name)
        if access == "list":
            is_output = bool(self._workspace.producer_of(path))
            listed = entries(path, ()) or ()
            shown = (entry for entry in listed if not self._hides(entry.path, entry.name, is_output, entry.is_dir()))
            return "\0".join(sorted(map(_marked, shown)))
        if access == "left":
            return signature(path)
        if access == "probe":
            kind = look("kind", path, ())
            return f"{kind} x" if kind.endswith("file") and os.access(path, os.X_OK) else kind
        try:
            found = os.lstat(path)
        except (OSError, ValueError):
            return ""
        if stat.S_ISREG(found.st_mode):
            return f"{found.st_mode & 0o755:o} {self._digests.content(path, signature_of(found)).digest[:32]}"
        kind = look("stat", path, ())
        return f"{kind} {self.digest(path)[:32]}" if kind[-1:].isdigit() else kind

    def is_hidden(self, path: str) -> bool:
        """Whether a listing of its folder leaves it out. Outputs and caches come and go as other tasks run."""
        folder, name = os.path.split(path)
        return self._hides(path, name, bool(self._workspace.producer_of(folder)), True)

    def _hides(self, path: str, name: str, is_in_output: bool, may_be_folder: bool) -> bool:
        if name in CACHES or name == ".tiercel" or path in self._own or _PRIVATE_TEMP.fullmatch(name):
            return True
        if is_in_output or not path.startswith(self.root):
            return False
        if path in self._workspace.producers or is_tool_file(name) or is_named_as_cache(name):
            return True
        if not may_be_folder:
            return False
        if path in self._ways:
            return all(self.is_hidden(entry.path) for entry in entries(path, ()) or ())
        return os.path.exists(f"{path}/{CACHE_TAG}")

    def is_by_product(self, path: str) -> bool:
        """Whether it is a report of Tiercel's, or a file that another tool leaves as it works."""
        if not path.startswith(self.root) or self._workspace.producer_of(path):
            return False
        return is_tool_path(self.name(path)) or any(top in self._own for top in (path, *above(path, os.sep)))

    def _suffixes_in(self, output: str) -> set[str]:
        return {os.path.splitext(path)[1] for path in self._files(output, set()) if os.path.lexists(path)}

    def matching(self, patterns: Iterable[str]) -> dict[str, list[str]]:
        """By pattern, the names of the files that it matches or holds."""
        return {
            pattern: [
                self.name(path)
                for match in find_glob(self.root, pattern, hidden=True)
                if CACHES.isdisjoint(match.split("/")) and not match.startswith((".git/", ".tiercel/"))
                for path in self._files(os.path.normpath(self.root + match), set())
            ]
            for pattern in patterns
        }

    def _files(self, path: str, visited: set[str]) -> Iterator[str]:
        if path in self._own or os.path.basename(path) in (".git", ".tiercel"):
            return
        if not os.path.isdir(path):
            yield path
        elif (real := os.path.realpath(path)) not in visited:
            visited.add(real)
            for entry in entries(path, ()) or ():
                if not is_tool_file(entry.name):
                    yield from self._files(entry.path, visited)


def is_named_as_cache(name: str) -> bool:
    """Such as `.eslintcache`. It may be a file or a folder."""
    return name.endswith((".tsbuildinfo", ".egg-info")) or (name.endswith("cache") and name.startswith("."))


def _marked(entry: os.DirEntry[str]) -> str:
    """A listing also tells the kind of each entry. The marks are those of `ls -F`."""
    return ascii(entry.name) + ("@" if entry.is_symlink() else "/" if entry.is_dir() else "")
