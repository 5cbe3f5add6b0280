"""Digests of files' contents.

The workspace's files are read on every run. Installed packages and large files are read again only when their
inode has changed, which every write does and no program can undo.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.agent.observer.look import is_installed, signature
from tiercel.store import Store

_LARGE = 1 << 20
_MOST = 100_000
UNSTEADY = "unsteady"


def same_but_for_links(one: str, other: str) -> bool:
    """uv links installed files from its cache, and each new link, from any environment, moves their change time."""
    return one.split()[:3] == other.split()[:3]


class Digests:
    def __init__(self, root: Path, local: Store) -> None:
        """`local` is never the store that CI restores, as these are of this machine's inodes."""
        self._root = f"{root}{os.sep}"
        # One value, which names its Tiercel, since nothing would remove those that others left.
        self._store, self._by = Store(local.home, any_tiercel=True), files.own_code().encode()
        self._known: dict[str, tuple[str, str]] = {}
        self._used: dict[str, tuple[str, str]] = {}
        self._learned = False
        if (saved := self._store.get("digests")) and saved.startswith(self._by):
            self._known = msgspec.msgpack.decode(saved[len(self._by) :], type=dict[str, tuple[str, str]])

    def of(self, path: str) -> tuple[str, str]:
        """A signature, and the digest of the content that the file had with it. What is no file has only the first."""
        mark = signature(path)
        if " " not in mark:
            return mark, mark
        if (known := self._known.get(path)) and known[0] == mark:
            self._used[path] = known
            return known
        settled = int(mark.rpartition(" ")[2]) < time.time_ns() - files.SETTLED_NS
        found = mark, files.digest(path)[:32] or "unreadable"
        if (after := signature(path)) != mark:
            return found if is_installed(path) and same_but_for_links(mark, after) else (UNSTEADY, UNSTEADY)
        installed = not path.startswith(self._root) or is_installed(path)
        if settled and path.isprintable() and (installed or int(mark.partition(" ")[0]) > _LARGE):
            self._known[path] = self._used[path] = found
            self._learned = True
        return found

    def save(self) -> None:
        if self._learned:
            with suppress(RuntimeError):
                kept = self._known if len(self._known) <= _MOST else self._used
                self._store.put("digests", value=self._by + msgspec.msgpack.encode(kept))
