"""Lists the source files of the measured domains, each with the interpreter and settings that analyse it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tiercel.agent.cov_config import Layers, alone
from tiercel.errors import EvidenceError
from tiercel.tree import is_never_code, is_virtualenv, relative

_SUFFIXES = (".py", ".pyw")


class Inventory(Struct, frozen=True):
    """The sources of one measured domain."""

    python: Path  # the interpreter that ran it: statement counts differ between versions
    root: Path  # the folder whose coverage.py settings apply
    sources: tuple[Path, ...]
    skip: tuple[Path, ...]  # tests among the sources
    layers: Layers = ()  # where its settings are, if not in the root alone
    pythonpath: tuple[str, ...] = ()  # where the tests look first for the plugins that the settings name

    @property
    def owner(self) -> Owner:
        return Owner(self.python, self.layers or alone(os.path.realpath(self.root)), self.pythonpath)


class Owner(NamedTuple):
    """The interpreter and the settings by which a file is analysed."""

    python: Path
    layers: Layers
    pythonpath: tuple[str, ...]

    @property
    def root(self) -> str:
        return self.layers[0][0]


class Source(NamedTuple):
    name: str  # in the reports
    owner: Owner


class Tree:
    """The inventories as one tree, where the innermost source or skip decides. All paths are real ones."""

    def __init__(self, workspace: Path, inventories: Sequence[Inventory]) -> None:
        self.workspace = os.path.realpath(workspace)
        self.sources: dict[Owner, list[str]] = {}
        self._skip = set(map(os.path.realpath, {path for inventory in inventories for path in inventory.skip}))
        self._tops: dict[str, tuple[Owner, str]] = {}
        for inventory in inventories:
            owner = inventory.owner
            own = self.sources.setdefault(owner, [])
            for source in inventory.sources:
                path = os.path.realpath(source)
                if path not in self._skip and path not in self._tops:
                    self._tops[path] = owner, self._name(path, relative(source, workspace))
                    own.append(path)
        # Whose settings shape the reports as a whole: the workspace's own if they apply, else the first.
        owners = (inventory.owner for inventory in inventories if inventory.sources)
        self.leader = min(owners, key=lambda owner: owner.root != self.workspace, default=None)

    def scan(self) -> dict[str, Source]:
        """Every Python file as it is now, by its path."""
        found: dict[str, Source] = {}
        links: dict[str, Source] = {}
        for top, (owner, name) in self._tops.items():
            if os.path.isdir(top):
                self._walk(top, "" if name == "." else f"{name}/", owner, found, links)
            elif source := source_at(top, name, owner):
                found[top] = source
        return links | found

    def find(self, path: str) -> Source | None:
        """A file that `scan` passes over for its suffix, if it lies among the sources."""
        place = self.place(path)
        return place and source_at(path, *place)

    def place(self, path: str) -> tuple[str, Owner] | None:
        """The name and the owner that a file at this path would have, if it lies among the sources."""
        inner, passed = path, []
        while inner not in self._tops:
            folder = os.path.dirname(inner)
            if folder == inner or self._is_barred(inner, os.path.basename(inner)):
                return None
            passed.append(inner)
            inner = folder
        if any(is_virtualenv(_list(folder)) for folder in passed[1:]):
            return None
        owner, name = self._tops[inner]
        return self._name(path, f"{name}/{relative(path, inner)}"), owner

    def _walk(self, folder: str, prefix: str, owner: Owner, found: dict[str, Source], links: dict[str, Source]) -> None:
        entries = _list(folder)
        if folder not in self._tops and is_virtualenv(entries):
            return
        for entry in entries.values():
            is_folder = entry.is_dir(follow_symlinks=False)
            if not (is_folder or entry.name.endswith(_SUFFIXES)):
                continue
            if entry.path in self._tops or self._is_barred(entry.path, entry.name):
                continue
            name = prefix + entry.name
            if is_folder:
                self._walk(entry.path, f"{name}/", owner, found, links)
            elif entry.is_symlink():
                path = os.path.realpath(entry.path)
                if source := source_at(path, self._name(path, name), owner):
                    links[path] = source
            elif entry.is_file():
                found[entry.path] = Source(name, owner)

    def _is_barred(self, path: str, name: str) -> bool:
        return path in self._skip or is_never_code(name)

    def _name(self, path: str, as_linked: str) -> str:
        """The name in the reports. A file that a link brings in from outside the workspace has the link's name."""
        name = relative(path, self.workspace)
        return as_linked if name.startswith("../") else name


def _list(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        return {entry.name: entry for entry in os.scandir(folder)}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise EvidenceError(f"Cannot list the sources in {folder}: {error.strerror}.") from None


def source_at(path: str, name: str, owner: Owner) -> Source | None:
    return Source(name, owner) if os.path.isfile(path) else None
