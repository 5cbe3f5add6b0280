"""The files and folders that Tiercel's builds created in the checkout. Nothing else is ever removed."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from pathlib import Path

import msgspec

from tiercel import files, git, snapshot
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.environments.builds.build import Way
from tiercel.tree import repository


class Maker(msgspec.Struct, frozen=True, array_like=True):
    """A package's folder, how it was built, and for which interpreter."""

    folder: str
    way: Way
    interpreter: str


class Leftovers:
    """Its file outlasts the environments, as what it lists does. Their lock guards it; make one for each build."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._path = workspace.state / "built.json"

    def untouched(self, folder: str) -> dict[str, Maker]:
        """What builds of this package left. A file that was edited since is the user's."""
        listed = ((path, maker, mark) for path, (maker, mark) in self._listed.items() if maker.folder == folder)
        return {path: maker for path, maker, mark in listed if _mark(path) == mark}

    def add(self, paths: Iterable[str], maker: Maker) -> None:
        if new := {path: (maker, mark) for path in paths if (mark := _mark(path))}:
            self._listed.update(new)
            self._save()

    def remove(self, paths: Collection[str]) -> None:
        """Removes these of the `untouched`, except what git tracks, what a task makes, and folders that hold more."""
        tracked = cache(lambda top: {f"{top}/{name}" for name in git.files(top) or ()})
        top_of = cache(lambda folder: repository(Path(folder)))
        for path in sorted(paths, reverse=True):
            if not (path in tracked(top_of(os.path.dirname(path))) or self._workspace.producer_of(path)):
                with log.suppress(OSError):
                    os.rmdir(path) if self._listed[path][1] == "folder" else os.unlink(path)
                    del self._listed[path]
        if paths:
            log.debug("clearing %d paths that earlier builds made, such as %s", len(paths), min(paths))
            self._save()

    @cached_property
    def _listed(self) -> dict[str, tuple[Maker, str]]:
        with log.suppress(OSError, ValueError, msgspec.ValidationError):
            content = json.loads(self._path.read_bytes())
            listed = msgspec.convert(content, list[tuple[str, Maker, str]])
            paths = (os.path.normpath(os.path.join(self._workspace.root, name)) for name, _, _ in listed)
            return {path: (maker, mark) for path, (_, maker, mark) in zip(paths, listed, strict=True)}
        return {}

    def _save(self) -> None:
        """With relative paths, so that a copy of the checkout removes its own files and not the original's."""
        there = ((path, entry) for path, entry in self._listed.items() if os.path.lexists(path))
        listed = [(os.path.relpath(path, self._workspace.root), *entry) for path, entry in there]
        # Not msgspec's JSON, which refuses a name that is not UTF-8.
        files.write(self._path, json.dumps(msgspec.to_builtins(listed)).encode())


def _mark(path: str) -> str:
    if os.path.islink(path):
        return f"link to {os.readlink(path)}"
    return "folder" if os.path.isdir(path) else snapshot.digest(path)
