"""Recognises the folders and files in which tools keep their own caches."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

from tiercel.agent.observer.look import CACHE_TAG, CACHES, is_installed
from tiercel.cache.commands.states import is_named_as_cache
from tiercel.config.model import Workspace

BYTECODE = "__pycache__"
_OF_SETUPTOOLS = re.compile(r".*/build(?:/(?:lib(?:\..+)?|temp\..+|bdist\..+|scripts-.+))?")


class CacheFinder:
    """Tells which cache holds a path, for one run of a task."""

    def __init__(self, workspace: Workspace, environ: Mapping[str, str], written: Collection[str]) -> None:
        self._workspace, self._written = workspace, written
        self._root = os.path.join(workspace.root, "")
        home = environ.get("HOME", "")
        homes = environ.get("XDG_CACHE_HOME"), *(f"{home}/{name}" for name in (".cache", ".npm") if home)
        self._homes = {os.path.realpath(folder) for folder in homes if folder}
        self._bytecode_homes = (str(workspace.bytecode_dir), *filter(None, [environ.get("PYTHONPYCACHEPREFIX")]))
        self._build_folders = {path.rpartition("/bdist.")[0] for path in written if "/build/bdist." in path}
        self._cache_at = cache(self._find)

    def of(self, path: str) -> str | None:
        """The top of that cache. A task's output is in none, nor is a virtualenv."""
        top = self._cache_at(os.path.dirname(path))
        if not top or self._holds_caches(top):
            may_be_top = top or path in self._written or self._is_named(path)
            top = self._cache_at(path) if may_be_top else None
        return top if top and (self.is_bytecode(top) or not self._workspace.producer_of(path)) else None

    def is_bytecode(self, top: str) -> bool:
        return top.endswith(BYTECODE) or top in self._bytecode_homes

    def holds_results(self, top: str) -> bool:
        """Whether a tool skips work for what is there, and can make all of it again."""
        is_history = top.endswith((".egg-info", "/.benchmarks", "/.hypothesis", "/.pytest_cache"))
        return not (is_history or self.is_bytecode(top) or top in self._build_folders)

    def is_surely_cache(self, top: str) -> bool:
        """Whether it is one even for a task that only reads there. Another may hold that task's data."""
        return self.is_bytecode(top) or top.endswith("_cache") or self._holds_caches(top)

    def _holds_caches(self, folder: str) -> bool:
        return folder in self._homes or folder in self._build_folders or folder.endswith("/.cache")

    def _is_named(self, path: str) -> bool:
        name = os.path.basename(path)
        is_own = path.startswith(self._root) and not is_installed(path)
        return name in CACHES or self._holds_caches(path) or (is_own and is_named_as_cache(name))

    def _find(self, path: str) -> str | None:
        parent, name = os.path.split(path)
        if name == BYTECODE or path in self._bytecode_homes:
            return path
        if not name or self._root.startswith(path + os.sep):
            return None
        around = self._cache_at(parent)
        if around and self.is_bytecode(around):
            return around
        if parent in self._build_folders and not _OF_SETUPTOOLS.fullmatch(path):
            around = None
        if not (around or self._is_named(path) or os.path.exists(f"{path}/{CACHE_TAG}")):
            return None
        if any(os.path.exists(f"{path}/{mark}") for mark in ("pyvenv.cfg", "conda-meta")):
            return None
        return around if around and not self._holds_caches(around) else path


def may_hold_products(top: str) -> bool:
    """Whether people may use what a tool leaves in this cache, as they do with cargo's `target/`."""
    return "cache" not in top.rpartition("/")[2].lower() and "/.cache/" not in top and Path(top, CACHE_TAG).exists()


def of_setuptools(tops: Iterable[str]) -> list[str]:
    """It packs whatever lies there, also a module that was deleted since."""
    return [top for top in tops if _OF_SETUPTOOLS.fullmatch(top) and not top.endswith("/build")]
