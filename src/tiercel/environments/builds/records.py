"""The last build of each local package. All environments share these, as they share the sources and uv's cache."""

from __future__ import annotations

import hashlib
import json
import os
from functools import cache
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.environments.builds.build import Build, Input, Local
from tiercel.environments.builds.states import States
from tiercel.tree import relative
from tiercel.words import some

_MOST_BUILDS = 24
"""For one folder, each with another interpreter or way of installing."""


class Records:
    """Looks at each build's inputs only once, so make a new one after anything that may have written."""

    def __init__(self, workspace: Workspace) -> None:
        self.states = States(workspace)
        self.failed: set[tuple[Local, str]] = set()
        """The packages that could not be built, each with the interpreter."""
        self._workspace = workspace
        self._of_folder = cache(self._load)
        self._saved: dict[str, bytes] = {}
        self._checked: set[str] = set()
        self._changes: dict[int, list[tuple[Input, str]]] = {}

    def last(self, local: Local, interpreter: str) -> Build | None:
        builds = self._of_folder(local.folder)
        return next(
            (build for build in builds if (build.local.way, build.interpreter) == (local.way, interpreter)), None
        )

    def why_stale(self, build: Build | None, settings: str) -> str | None:
        if build is None:
            return "no build of it is on record"
        if build.settings != settings:
            return "the settings for building it changed"
        if changes := list(dict.fromkeys(text for _, text in self.changes(build))):
            log.debug("of what the build of %s read: %s", build.local.folder, some(changes, 20))
            return changes[0] + (f", and {len(changes) - 1:,} more" if changes[1:] else "")
        for product in build.products if build.local.way != "metadata" else ():
            if self.states.change(product, build) and not self._is_made_by_another(product.path, build):
                return f"{relative(product.path, self._workspace.root)} is not as its build left it"
        return None

    def changes(self, build: Build) -> list[tuple[Input, str]]:
        """The inputs that have changed, each with the words for that."""
        if id(build) not in self._changes:
            found = ((input, self.states.change(input, build)) for input in build.inputs)
            self._changes[id(build)] = [(input, text) for input, text in found if text]
        return self._changes[id(build)]

    def add(self, build: Build) -> None:
        builds, last = self._of_folder(build.local.folder), self.last(build.local, build.interpreter)
        builds[:] = [build, *(other for other in builds if other is not last)][:_MOST_BUILDS]
        self._changes.clear()
        self._checked.clear()
        self.save(build.local)

    def save(self, local: Local) -> None:
        """Keeps the new witnesses too, which spare the next run from reading files."""
        if local.folder in self._checked:
            return
        self._checked.add(local.folder)
        builds = self._of_folder(local.folder)
        # Not msgspec's JSON, which refuses a name that is not UTF-8.
        content = json.dumps([str(self._workspace.root), msgspec.to_builtins(builds)]).encode()
        if content != self._saved.get(local.folder):
            files.write(self._path(local.folder), content)
            self._saved[local.folder] = content

    def _is_made_by_another(self, path: str, build: Build) -> bool:
        """Builds for two interpreters may write one file, and either's will do."""
        return any(
            product.path == path and not self.states.change(product, other) and not self.changes(other)
            for other in self._of_folder(build.local.folder)
            if other is not build
            for product in other.products
        )

    def _load(self, folder: str) -> list[Build]:
        with log.suppress(OSError, ValueError, msgspec.ValidationError):
            self._saved[folder] = self._path(folder).read_bytes()
            root, builds = msgspec.convert(json.loads(self._saved[folder]), tuple[str, list[Build]])
            return builds if root == str(self._workspace.root) else []
        return []

    def _path(self, folder: str) -> Path:
        return self._workspace.state / "envs" / f"built-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}.json"
