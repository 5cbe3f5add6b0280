"""What an environment is made from, as digests, so that a change can be noticed and named; and what one holds."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tiercel import agent, files
from tiercel.agent.observer.look import CACHES
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.config.packages import canonical, read_lock, read_package
from tiercel.config.reading import section, text_of
from tiercel.environments import requirements
from tiercel.environments.indexes.declared import Declaration, Index
from tiercel.environments.indexes.finding import Finder
from tiercel.environments.recipe import Recipe
from tiercel.tree import relative, walk
from tiercel.words import some

_NATIVE = (
    ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inc", ".m", ".mm", ".cu", ".cuh", ".S",
    ".pyx", ".pxd", ".pxi", ".pyx.in", ".pyx.tp", ".pxi.in", ".i", ".rs", ".zig", ".f", ".f90", ".F90", ".pyf",
    ".cmake",
)  # fmt: skip
_BUILD_FILES = frozenset({"Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build", "meson.options"})
_METADATA_FILES = ("setup.py", "setup.cfg", "MANIFEST.in", "hatch.toml", "hatch_build.py", "uv.toml", "poetry.lock")
_VERSION_FILES = ("__init__.py", "__about__.py", "__version__.py", "_version.py", "version.py")
_VERSION = re.compile(r"^_*version\w*\s*[:=].*", re.MULTILINE | re.IGNORECASE)


class Local(msgspec.Struct, frozen=True):
    """A package that was installed from a folder."""

    name: str
    folder: str
    editable: bool


class Native(msgspec.Struct, frozen=True):
    """A package's native code: the digests of its sources, and what was built from them."""

    sources: dict[str, str]
    built: dict[str, str]
    """The extension modules that an editable install left among the sources, with size and time."""


class Inputs:
    """Reads the digests. Each folder is read once for a run, however many environments it bears on."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self.package = cache(read_package)
        self.indexes = Finder(workspace.root, self.package)
        self.mirrors: dict[tuple[str, ...], list[Index]] = {}
        self.native = cache(self.read_native)
        self._metadata = cache(self._read_metadata)
        self._locked = cache(self._read_locked)
        self._layout = cache(self._read_layout)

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
        if recipe.lock:
            found |= self._locked(self._root / recipe.lock)
        return found | self.shipped(recipe) if recipe.has_wheel else found

    @cached_property
    def _uv_settings(self) -> dict[str, str]:
        """uv runs at the workspace's root, so its indexes and constraints there bear on every environment."""
        table = section(self.package(self._root).declared, "tool", "uv")
        return self._digests([self._root / "uv.toml"]) | ({"[tool.uv]": _hash(table)} if table else {})

    def shipped(self, recipe: Recipe) -> dict[str, str]:
        """All that a wheel could be built from: its folder without the tests, and its sources' hidden files."""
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
        """What matters of a package that was installed from a folder."""
        folder = self._root / local.folder
        indexes = _of_indexes(self.indexes.of_package(folder))
        if not local.editable:
            copied = (path for path in self._below(folder) if not path.parent.name.endswith(".egg-info"))
            return self._digests(copied) | indexes
        return self._metadata(folder) | self.native(folder).sources | self._layout(folder) | indexes

    def layout_once_built(self, folder: Path) -> dict[str, str]:
        """Reads the layout again, because a build may have written a package's version into its sources."""
        self._layout.cache_clear()
        return self._layout(folder)

    def _read_layout(self, folder: Path) -> dict[str, str]:
        """Some backends point an editable install at the top-level packages that there are at the time.

        A version that is not in pyproject.toml is taken from the code, and stays in the installed metadata.
        """
        tops = sorted(path for pattern in ("*", "src/*") for path in folder.glob(f"{pattern}/__init__.py"))
        name = relative(folder, self._root)
        found = {f"the list of packages in {name}/": _hash(list(map(str, tops)))}
        if self.package(folder).dynamic_version:
            code = [top.with_name(file) for top in tops for file in _VERSION_FILES]
            code += sorted([*folder.glob("*.py"), *folder.glob("src/*.py")])
            stated = [line for path in code for line in _VERSION.findall(text_of(path))]
            whole = [text_of(folder / file) for file in ("VERSION", "VERSION.txt", "version.txt")]
            found[f"the version of the package in {name}/"] = _hash([*stated, *whole])
        return found

    def read_native(self, folder: Path) -> Native:
        sources, built = [], {}
        for here, _, names in walk(folder, {*self._outputs(folder), str(folder / "dist")}):
            for name in names:
                stem, suffix = os.path.splitext(name)
                if suffix in (".so", ".pyd"):
                    stat = os.lstat(os.path.join(here, name))
                    built[relative(Path(here, name), self._root)] = f"{stat.st_size} {stat.st_mtime_ns}"
                elif is_native(name):
                    generated = suffix in (".c", ".cpp", ".h") and f"{stem}.pyx" in names
                    sources += [] if generated else [Path(here, name)]
        return Native(self._digests(sources), built)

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
        package = self.package(folder)
        others = [folder / name for name in _METADATA_FILES]
        if package.buildable and package.dynamic_dependencies:
            others += requirements.find_files(folder, requirements.OF_BUILDS)
            dynamic = section(package.declared, "tool", "setuptools", "dynamic")
            for entry in (dynamic.get("dependencies"), *section(dynamic, "optional-dependencies").values()):
                named = entry.get("file", ()) if isinstance(entry, dict) else ()
                others += (folder / name for name in ([named] if isinstance(named, str) else named))
        found = {relative(folder / "pyproject.toml", self._root): _hash(package.declared)}
        return found | self._digests(others)

    def _read_locked(self, lock: Path) -> dict[str, str]:
        """Any member's manifest can make the lock stale."""
        found = self._digests([lock]) | self._metadata(lock.parent)
        for member in read_lock(lock).members:
            found |= self._metadata(member)
        return found

    def _digests(self, candidates: Iterable[Path]) -> dict[str, str]:
        return {relative(path, self._root): files.digest(path) for path in candidates if path.is_file()}


def is_native(name: str) -> bool:
    """Whether a file of this name is built into an extension module, or says how."""
    return name.endswith(_NATIVE) or name in _BUILD_FILES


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
            yield Local(name, folder, origin["dir_info"].get("editable", False))


def from_index(prefix: Path) -> set[str]:
    """The names of the packages in a virtualenv that came from an index."""
    return {canonical(name) for name, origin in _origins(prefix) if not origin}


def _origins(prefix: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for folder in sorted(site_of(prefix).glob("*.dist-info")):
        record = folder / "direct_url.json"
        yield folder.name.partition("-")[0], msgspec.json.decode(record.read_bytes()) if record.is_file() else {}
