"""The caches that a task's tools keep for themselves: finding them, and keeping them from hiding an input.

A tool with a warm cache reads less than it depends on. So such a run inherits the inputs of the runs that filled the
cache. If one of those has changed and the tool did not notice, its cache is removed and the task starts again.
"""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel import git
from tiercel.agent import log
from tiercel.agent.observer.look import CACHE_TAG, CACHES, is_installed
from tiercel.cache.commands.entries import Fed, Inputs
from tiercel.cache.commands.states import PathStates, is_named_as_cache
from tiercel.config.edges import missing_edge
from tiercel.config.model import CommandTask, Workspace
from tiercel.snapshot import Snapshot

if TYPE_CHECKING:
    from tiercel.cache.commands.observed import Observed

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
        is_history = top.endswith((".egg-info", "/.benchmarks", "/.hypothesis"))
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


class ToolCaches:
    """Those of one task, from just before it runs until it has ended."""

    def __init__(self, workspace: Workspace, task: CommandTask, fed: Fed, states: PathStates) -> None:
        self._workspace, self._task, self._states = workspace, task, states
        self.fed = fed
        self._inherited: Inputs = {
            access: {name: states.of(access, name) for name in before if not self._is_unneeded_output(name)}
            for access, before in fed.inputs.items()
        }
        sources = (name for name in fed.inputs.get("read", ()) if name.endswith(".py") and not os.path.isabs(name))
        Snapshot(workspace.root, sources).drop_stale_bytecode(workspace)
        self._remove(_of_setuptools(self.known))
        self._were_emptied = False

    @property
    def known(self) -> set[str]:
        """The caches in which it has written before."""
        return set(map(self._states.path, self.fed.caches))

    def hidden_change(self, observed: Observed, removed: Iterable[str]) -> str | None:
        """A change that a warm cache may have kept from this run. `removed` are its earlier outputs."""
        if not (warm := observed.warm_caches):
            return None
        if _of_setuptools(warm):
            return "what an earlier build left"
        uses, path_of = observed.ways_of_use, self._states.path
        for access, states in self._inherited.items():
            for name, state in states.items():
                if state != self.fed.inputs[access][name] and not self._is_noticed(path_of(name), access, uses):
                    return f"a change to {name}"
        return next((f"that {name} was removed" for name in removed if path_of(name) not in uses), None)

    def empty(self, observed: Observed) -> bool:
        """Removes the warm caches, once in a run. Returns whether it did, and they are all gone."""
        if self._were_emptied:  # another program is filling them
            return False
        self._were_emptied = True
        self._remove(observed.warm_caches)
        return not any(map(os.path.lexists, observed.warm_caches))

    def note(self, observed: Observed, inputs: Inputs) -> Inputs:
        """Returns the inputs of this run, with those that it inherits."""
        for access, states in self._inherited.items() if observed.warm_caches else ():
            inputs[access] = states | inputs.get(access, {})
        caches = {*self.fed.caches, *map(self._states.name, observed.caches_written)}
        kept: Inputs = {access: inputs[access] for access in inputs if access not in ("cached", "left")}
        self.fed = Fed(caches, kept if observed.uses_workspace_cache else {}, int(time.time()))
        return inputs

    def _remove(self, tops: Iterable[str]) -> None:
        for top in tops:
            if not git.tracked(self._workspace.root, [top]):
                log.debug("removing the cache %s of %s", top, self._task.id)
                with log.suppress(OSError):
                    (shutil.rmtree if os.path.isdir(top) else os.unlink)(top)

    def _is_noticed(self, path: str, access: str, uses: Mapping[str, set[str]]) -> bool:
        used = uses.get(path, set())
        if not os.path.exists(path):
            return bool(used) or "list" in uses.get(os.path.dirname(path), ())
        if access == "list":
            return "list" in used
        if access == "probe" or not os.path.isfile(path):
            return bool(used)
        # Tools trust their caches unless a file is younger, and some count only whole seconds.
        return bool(used & {"read", "run"}) or ("stat" in used and int(os.path.getmtime(path)) > self.fed.ended)

    def _is_unneeded_output(self, name: str) -> bool:
        return bool(missing_edge(self._workspace, self._task, [self._states.path(name)]))


def may_hold_products(top: str) -> bool:
    """Whether people may use what a tool leaves in this cache, as they do with cargo's `target/`."""
    return "cache" not in top.rpartition("/")[2].lower() and "/.cache/" not in top and Path(top, CACHE_TAG).exists()


def _of_setuptools(tops: Iterable[str]) -> list[str]:
    """It packs whatever lies there, also a module that was deleted since."""
    return [top for top in tops if _OF_SETUPTOOLS.fullmatch(top) and not top.endswith("/build")]
