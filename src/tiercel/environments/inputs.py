"""What an environment is made from, as digests, so that a change can be noticed and named; and what one holds."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tiercel import agent, files
from tiercel.agent.observer.look import CACHES
from tiercel.config import paths
from tiercel.config.lock_files import read_lock
from tiercel.config.model import Workspace
from tiercel.config.packages import canonical, read_package
from tiercel.config.reading import section
from tiercel.environments import interpreters, requirements
from tiercel.environments.builds.build import Build, Local
from tiercel.environments.builds.records import Records
from tiercel.environments.indexes.declared import Declaration, Index, is_true
from tiercel.environments.indexes.finding import Finder
from tiercel.environments.indexes.uv import is_frozen
from tiercel.environments.recipe import Recipe, sources_of
from tiercel.tree import relative, walk
from tiercel.words import some

_OF_RESOLVING = ("name", "version", "requires-python", "dependencies", "optional-dependencies", "dynamic")


class Inputs:
    """Reads the digests. Each folder is read once for a run, however many environments it bears on."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self.package = cache(read_package)
        self.indexes = Finder(workspace.root, self.package)
        self.mirrors: dict[tuple[str, ...], list[Index]] = {}
        self.builds = Records(workspace)
        self.interpreter = cache(interpreters.identity)
        self.build_settings = cache(self._read_build_settings)
        self._metadata = cache(self._read_metadata)
        self._locked = cache(self._read_locked)

    def declared(self, recipe: Recipe) -> dict[str, str]:
        """What is known to matter before anything is installed, each under a name that a person can read."""
        found = {"the workspace's location": str(self._root), "Tiercel's location": agent.__path__[0]}
        levels = self.indexes.levels(recipe.home, recipe.requirements)
        found |= self._uv_settings | _of_indexes(chain(*levels.project, *levels.user))
        for folder in {recipe.package, *(folder for folder, _ in recipe.groups)}:
            if folder is not None:
                found |= self._metadata(self._root / folder)
        for arguments in recipe.requirements:
            found |= self._digests(requirements.included(" ".join(arguments), self._root))
            if arguments[-1].endswith((".whl", ".tar.gz", ".zip")):
                found |= self._digests([self._root / arguments[-1].rpartition("file://")[2]])
        for pattern in recipe.build_inputs:
            for match in (self._root / name for name in paths.find_glob(self._root, pattern)):
                found |= self._digests(self._below(match) if match.is_dir() else [match])
        found |= self._digests(self._root / name for name in recipe.pinned_by)
        if is_true(os.environ.get("UV_REQUIRE_HASHES")):
            found["UV_REQUIRE_HASHES"] = "set"
        if recipe.lock:
            found |= self._locked(self._root / recipe.lock)
        return found

    @cached_property
    def _uv_settings(self) -> dict[str, str]:
        """uv runs at the workspace's root, so its indexes and constraints there bear on every environment."""
        table = section(self.package(self._root).declared, "tool", "uv")
        return self._digests([self._root / "uv.toml"]) | ({"[tool.uv]": _hash(table)} if table else {})

    def shippable(self, recipe: Recipe) -> dict[str, str]:
        """What a wheel may hold copies of: its folder without the tests, and its sources' hidden files."""
        folder = self._root / (recipe.package or ".")
        found = {
            path
            for path in self._below(folder, {str(folder / "tests"), str(folder / "test")})
            if not (path.parent == folder and path.name.startswith("."))
        }
        for source in recipe.wheel or ():
            for here, below, names in os.walk(self._root / source, followlinks=True):
                below[:] = [name for name in below if name not in CACHES]
                found.update(Path(here, name) for name in names)
        return self._digests(path for path in found if not path.parent.name.endswith(".egg-info"))

    def installed(self, local: Local) -> dict[str, str]:
        """What uv itself takes from a package that came from a folder. What its backend takes is in `builds`."""
        folder = self.folder(local)
        return self._metadata(folder) | _of_indexes(self.indexes.of_package(folder))

    def folder(self, local: Local) -> Path:
        return Path(os.path.normpath(self._root / local.folder))

    def last_build(self, local: Local, python: Path) -> tuple[Build | None, str | None]:
        """A package's last build for this interpreter, and why that no longer holds, if so."""
        build = self.builds.last(local, self.interpreter(python))
        return build, self.builds.why_stale(build, self.build_settings(local))

    def _read_build_settings(self, local: Local) -> str:
        """The sources tell setuptools which of the root's folders are packages."""
        package = self.package(self._root)
        is_told = local.folder == "." and package.discovers_packages
        return _hash([self._uv_settings, list(map(str, sources_of(self._workspace, package))) if is_told else []])

    def _outputs(self, folder: Path) -> set[str]:
        return {*self._written, *(str(folder / name) for name in ("build", "target"))}

    @cached_property
    def _written(self) -> set[str]:
        return set(map(str, self._workspace.outputs))

    def _below(self, folder: Path, skip: Collection[str] = ()) -> Iterator[Path]:
        """A package may ship files from its `dist/`, but not the archives that builds leave there."""
        for here, _, names in walk(folder, {*self._outputs(folder), *skip}):
            built = (".whl", ".tar.gz", ".gitignore") if here == str(folder / "dist") else ()
            kept = (os.path.join(here, name) for name in names if not name.endswith(built))
            yield from (Path(path) for path in kept if path not in self._written)

    def _read_metadata(self, folder: Path) -> dict[str, str]:
        """What uv resolves by. If a backend is to supply any of that, it is among the results of a build."""
        declared = self.package(folder).declared
        tables = [
            [section(declared, "project").get(key) for key in _OF_RESOLVING],
            *(section(declared, *keys) for keys in (["dependency-groups"], ["tool", "uv"])),
        ]
        found = {relative(folder / "pyproject.toml", self._root): _hash(tables)}
        return found | self._digests([folder / "uv.toml", folder / "poetry.lock"])

    def _read_locked(self, lock: Path) -> dict[str, str]:
        """Any member's manifest can make the lock stale."""
        found = self._digests([lock]) | self._metadata(lock.parent)
        if is_frozen():
            found["UV_FROZEN"] = "set"
        for member in read_lock(lock).members:
            found |= self._metadata(member)
        return found

    def _digests(self, candidates: Iterable[Path]) -> dict[str, str]:
        return {relative(path, self._root): files.digest(path) for path in candidates if path.is_file()}


def _of_indexes(declarations: Iterable[Declaration]) -> dict[str, str]:
    """New credentials for the same index are no change."""
    return {
        f"the {declared.tool} indexes from {declared.origin}": _hash(declared.without_credentials())
        for declared in declarations
    }


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def changes(before: dict[str, str], now: dict[str, str]) -> str | None:
    """Says what differs, or None if nothing does."""
    names = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
    return f"{some(names)} changed" if names else None


def site_of(prefix: Path) -> Path:
    """A virtualenv's site-packages."""
    return next(path for pattern in ("lib/*", "Lib") for path in prefix.glob(f"{pattern}/site-packages"))


def from_folders(prefix: Path, root: Path) -> Iterator[Local]:
    """The packages in a virtualenv that came from folders, by the records that their installer left."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    for name, origin in _origins(prefix):
        if "dir_info" in origin:
            folder = relative(url2pathname(urlsplit(origin["url"]).path), root)
            yield Local(canonical(name), folder, "editable" if origin["dir_info"].get("editable") else "copy")


def from_index(prefix: Path) -> set[str]:
    """The names of the packages in a virtualenv that came from an index."""
    return {canonical(name) for name, origin in _origins(prefix) if not origin}


def versions(prefix: Path) -> dict[str, str]:
    """The version of each package in a virtualenv."""
    pairs = (folder.stem.rpartition("-") for folder in site_of(prefix).glob("*.dist-info"))
    return {canonical(name): version for name, _, version in pairs}


def _origins(prefix: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for folder in sorted(site_of(prefix).glob("*.dist-info")):
        record = folder / "direct_url.json"
        yield folder.name.partition("-")[0], msgspec.json.decode(record.read_bytes()) if record.is_file() else {}
