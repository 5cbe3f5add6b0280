"""Whole sets of files that count for a piece unseen: its project's `inputs`, and what native code may read."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import msgspec

from tiercel.cache.world import World
from tiercel.changes.litter import is_litter
from tiercel.config import globs
from tiercel.config.model import Project
from tiercel.store import Store
from tiercel.tree import is_virtualenv

INPUTS, NATIVE = "inputs", "native"
_TOOLS = frozenset({".git", ".hg", ".idea", "node_modules"})


def _is_a_tools(name: str) -> bool:
    return name in _TOOLS or is_litter(name)


class Files(msgspec.Struct, frozen=True):
    digest: str
    digests: dict[str, str]
    """By name."""


class Wide:
    def __init__(self, world: World, store: Store, selects: Callable[[str, str], bool], reports: str) -> None:
        """`selects` says whether a change of a file, by its name, would select a domain.

        `reports` is the folder in which every run adds and removes files.
        """
        self._reports = reports
        self._world = world
        self._store = store
        self._selects = selects
        self._data = cache(self._find_data)
        self._files = cache(self._read)
        self._folders: dict[str, int] = {}
        """When each was last changed other than by a tool."""
        self._streams = set()
        for descriptor in (1, 2):
            with suppress(OSError):
                self._streams.add(os.fstat(descriptor).st_ino)

    def files(self, kind: str, project: Project) -> Files:
        return self._files(kind, project.inputs if kind == INPUTS else (project.domain,))

    def folder_changed_since(self, project: Project, moment: int) -> str | None:
        """One from which a file that native code read may have gone."""
        folders = (self._world.name(folder) for folder, changed in self._folders.items() if changed >= moment)
        return next((name for name in folders if self._selects(f"{name}/*".removeprefix("./"), project.domain)), None)

    def remember(self, files: Files) -> None:
        if not self._store.has("files", files.digest):
            self._store.put("files", files.digest, value=msgspec.msgpack.encode(files.digests))

    def difference(self, before: str, now: Files) -> tuple[str, str, str]:
        """A file that differs, with its old and new digest."""
        saved = self._store.get("files", before)
        old, new = msgspec.msgpack.decode(saved, type=dict[str, str]) if saved else now.digests, now.digests
        name = min((name for name in old.keys() | new.keys() if old.get(name) != new.get(name)), default="a file")
        return name, old.get(name, "?" * (not saved)), new.get(name, "??" * (not saved))

    def _find_data(self) -> list[tuple[str, str]]:
        paths = self._walk(self._world.root.rstrip(os.sep), set())
        return [(self._world.name(path), path) for path in paths if not path.endswith(".py")]

    def _read(self, kind: str, what: tuple[str, ...]) -> Files:
        world = self._world
        if kind == NATIVE:
            paths = [path for name, path in self._data() if self._selects(name, *what)]
        else:
            found = (one for pattern in what for one in globs.find(world.root, pattern, hidden=True))
            tops = [os.path.normpath(world.root + one) for one in found if not any(map(_is_a_tools, one.split(os.sep)))]
            outputs = tuple(output + os.sep for output in world.outputs)
            tops = [top for top in tops if not (top + os.sep).startswith(outputs)]
            seen: set[str] = set()
            paths = [path for top in tops for path in (self._walk(top, seen) if os.path.isdir(top) else [top])]
        digests = {
            world.name(path).encode(errors="backslashreplace").decode(): world.content(path)[1]
            for path in sorted(paths)
        }
        return Files(hashlib.sha256(msgspec.msgpack.encode(digests)).hexdigest()[:32], digests)

    def _walk(self, folder: str, seen: set[str]) -> Iterator[str]:
        """Ignored and hidden files too, and through links."""
        if (real := self._world.real(folder)) in seen:
            return
        seen.add(real)
        try:
            found, changed = list(os.scandir(folder)), os.stat(folder).st_ctime_ns
        except OSError:
            return
        if is_virtualenv({entry.name for entry in found}) and folder + os.sep != self._world.root:
            return
        for entry in found:
            is_our_stream = entry.inode() in self._streams and entry.is_file()
            if _is_a_tools(entry.name) or entry.path in self._world.outputs or is_our_stream:
                with suppress(OSError):
                    changed = 0 if entry.stat(follow_symlinks=False).st_ctime_ns >= changed else changed
            elif entry.is_dir():
                yield from self._walk(entry.path, seen)
            else:
                yield entry.path
        self._folders[folder] = 0 if folder == self._reports else changed
