"""The paths that a tree of processes has used. Each is resolved as the kernel is about to, for that process."""

from __future__ import annotations

import os
from stat import S_ISDIR, S_ISLNK

from ..observer.look import signature, signature_of
from .caller import DELETED, Unseen

_MOST_LINKS = 40
_MOST_USES = 1_000_000
_SELF = ("/proc/self", "/proc/thread-self")


class _DeadEnd(Exception):
    """The kernel gives up on the path here. What stops it has been noted."""


class Paths:
    """Within this class the root folder is the empty string."""

    def __init__(self) -> None:
        self.uses: dict[tuple[str, str, str], str] = {}
        """The state before the first use, by the way of using, the path and the real path."""
        self.moving: dict[int, tuple[str, ...]] = {}
        """By thread, the folders and links that its last call changes. When that happens is not seen."""
        self.known: dict[tuple[str, str, bool], str] = {}
        """The real path of each use that need not be noted again, by the arguments of `use`."""
        self._written: set[str] = set()
        self._folders = {"": ""}
        """The real paths of folders that exist."""
        self._walked: set[str] = set()
        """The folders and links on which `_folders` rests."""
        # These four are about the path that is being resolved.
        self._thread = self._links = 0
        self._is_lasting = True
        self._is_through_proc = False

    def use(self, how: str, thread: int, path: str, follow: bool) -> str:
        """Notes a use of an absolute path, and returns its real path. That is empty if it leads nowhere.

        Besides the ways in `Accesses`, `how` may be "change": a write that keeps some of the file's content.
        """
        if (real := self.known.get(key := (how, path, follow))) is not None:
            return real
        self._thread, self._links, self._is_lasting, self._is_through_proc = thread, 0, True, False
        try:
            real, found = self._resolve(path, follow)
            if "/." in path or "//" in path or path[-1] == "/":
                path = self._tidy(path)
        except _DeadEnd:
            return ""
        real = real or "/"
        if how == "list":
            state = _listing(real)
        else:
            state = "" if found is None else signature(real) if S_ISLNK(found.st_mode) else signature_of(found)
        shown = real
        if self._is_through_proc:  # such a path means something else to every other process
            path = shown = f"{real}/".replace(f"/proc/{thread}/", "/proc/self/", 1)[:-1]
        if how == "change":
            how = "write"
            if " " in state and real not in self._written:
                self.uses.setdefault(("read", path, shown), state)
        if how == "write":
            self._written.add(real)
        if len(self.uses) >= _MOST_USES:
            raise Unseen(f"it uses more than {_MOST_USES:,} paths")
        self.uses.setdefault((how, path, shown), state)
        if self._is_lasting:
            self.known[key] = real
        return real

    def move(self, thread: int, *reals: str) -> None:
        """A folder or a link is about to come to these places or leave them, so paths may then lead elsewhere."""
        self.moving[thread] = reals
        self.known.clear()
        if not self._walked.isdisjoint(reals):
            self._folders, self._walked = {"": ""}, set()

    def _resolve(self, path: str, follow: bool) -> tuple[str, os.stat_result | None]:
        """Notes each link that it follows, since another target would be another file."""
        folder, _, name = path.rpartition("/")
        if (parent := self._folders.get(folder)) is None:
            parent = self._folder(folder)
        if name == "..":
            if self._probe(parent or "/") != "folder":
                raise _DeadEnd
            real = parent.rpartition("/")[0]
        else:
            real = parent if name in ("", ".") else f"{parent}/{name}"
        if self.moving and any(real in reals for reals in self.moving.values()):
            self._is_lasting = False
        try:
            found = os.lstat(real or "/")
        except OSError:
            return real, None
        if not (follow and S_ISLNK(found.st_mode)):
            return real, found
        self._links += 1
        if self._links > _MOST_LINKS:
            raise _DeadEnd
        self._walked.add(real)
        if real.startswith("/proc/"):
            return self._resolve_in_proc(real, parent)
        self._probe(real)
        try:
            target = os.readlink(real)
        except OSError:  # it was replaced just now
            return self._resolve(real, True)
        return self._resolve(target if target[0] == "/" else f"{parent}/{target}", True)

    def _folder(self, path: str) -> str:
        was_lasting, self._is_lasting = self._is_lasting, True
        real, found = self._resolve(path, True)
        if self._is_lasting and found and S_ISDIR(found.st_mode):
            self._folders[path] = real
            self._walked.add(real)
        self._is_lasting &= was_lasting
        return real

    def _resolve_in_proc(self, link: str, parent: str) -> tuple[str, os.stat_result | None]:
        self._is_lasting, self._is_through_proc = False, True
        if link in _SELF:
            return self._resolve(f"/proc/{self._thread}", True)
        try:
            target = os.readlink(link)
        except OSError:  # of a process that has ended, or is another user's
            return link, None
        if target[0] != "/" and ":" not in target:
            return self._resolve(f"{parent}/{target}", True)
        if target[0] != "/" or target.endswith(DELETED):
            return link, os.stat(link)
        if not (os.path.exists(target) and os.path.samefile(link, target)):
            raise Unseen(f"it reaches another view of the files through {link}")
        return self._resolve(target, True)

    def _probe(self, real: str) -> str:
        state = signature(real)
        if not real.startswith("/proc/"):
            self.uses.setdefault(("probe", real, real), state)
        return state

    def _tidy(self, path: str) -> str:
        """The same path without "." and "..". What stands before a ".." is resolved, since it may be a link."""
        before, up, after = f"{path}/".rpartition("/../")
        names = [name for name in after.split("/") if name not in ("", ".")]
        self._links = 0
        start = (self._folders.get(f"{before}/..") or self._folder(f"{before}/..")) if up else ""
        return "/".join([start, *names]) or "/"


def _listing(folder: str) -> str:
    try:
        return "/".join(sorted(os.listdir(folder)))
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
        return ""
