"""Keeps the caches of a task's tools from hiding an input.

A tool with a warm cache reads less than it depends on. So such a run inherits the inputs of the runs that filled the
cache. If one of those has changed and the tool did not notice, its cache is removed and the task starts again.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tiercel import git
from tiercel.agent import log
from tiercel.cache.commands.cache_finder import of_setuptools
from tiercel.cache.commands.entries import Fed, Inputs
from tiercel.cache.commands.observed import Observed
from tiercel.cache.commands.states import PathStates
from tiercel.config.edges import missing_edge
from tiercel.config.model import CommandTask, Workspace
from tiercel.snapshot import Snapshot

_OLD_CACHES = "old-caches"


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
        for top in of_setuptools(self.known):
            if os.path.exists(top) and not _has_tracked_files(top):
                _remove(Path(top))
        self._were_emptied = False

    @property
    def known(self) -> set[str]:
        """The caches in which it has written before."""
        return set(map(self._states.path, self.fed.caches))

    def hidden_change(self, observed: Observed, outputs: Iterable[str], *, passed: bool) -> str | None:
        """A change that a warm cache may have kept from this run. `outputs` are those that it may have skipped.

        A run that failed may have stopped short of a file, so only those that it came to count.
        """
        if not (warm := observed.warm_caches):
            return None
        if of_setuptools(warm):
            return "what an earlier build left"
        uses, path_of = observed.ways_of_use, self._states.path
        if name := next((name for name in self._unnoticed(observed) if passed or path_of(name) in uses), None):
            return f"a change to {name}"
        return next((f"that {name} has to be made" for name in outputs if passed and path_of(name) not in uses), None)

    def empty(self, observed: Observed) -> list[str]:
        """Moves the warm caches away, once in a run. Returns their names, unless one has to stay."""
        tops = sorted(observed.warm_caches)
        if self._were_emptied or any(map(_has_tracked_files, tops)):
            return []
        self._were_emptied = True
        for top in tops:
            log.debug("removing the cache %s of %s", top, self._task.id)
            _remove(place := self._place_for(top))
            place.parent.mkdir(parents=True, exist_ok=True)
            with log.suppress(OSError):
                shutil.move(top, place)
        return [] if any(map(os.path.lexists, tops)) else list(map(self._states.name, tops))

    def note(self, observed: Observed, inputs: Inputs, *, passed: bool) -> Inputs:
        """Returns the inputs of this run, with those that it inherits."""
        fed: Inputs = {access: dict(inputs[access]) for access in inputs if access not in ("cached", "left")}
        unnoticed = set(self._unnoticed(observed))
        for access, states in self._inherited.items() if observed.warm_caches else ():
            # A tool checks by itself the files whose times it asks for. One that it passes over is no longer its input.
            for name in () if passed and access == "stat" else states.keys() - inputs.get("stat", ()):
                inputs.setdefault(access, {}).setdefault(name, states[name])
                state = self.fed.inputs[access][name] if name in unnoticed else states[name]
                fed.setdefault(access, {}).setdefault(name, state)
        caches = {*self.fed.caches, *map(self._states.name, observed.caches_written)}
        # Some tools count only whole seconds.
        times = (_modified(path) for path in observed.found if path.startswith(self._states.root))
        trusted_until = max(time.time(), int(max(times, default=0)) + 1)
        self.fed = Fed(caches, fed if observed.uses_workspace_cache else {}, trusted_until)
        return inputs

    def _unnoticed(self, observed: Observed) -> Iterator[str]:
        """The inputs of earlier runs that have changed, and that this run's tools seem not to have looked at."""
        uses, before = observed.ways_of_use, self.fed.inputs
        changed = [
            (access, name, self._states.path(name))
            for access, states in self._inherited.items()
            for name in states
            if states[name] != before[access][name]
        ]
        has_read_an_edit = any("read" in uses.get(path, ()) for *_, path in changed)
        emptied = min((_changed_at(str(self._place_for(top))) for top in observed.warm_caches), default=0.0)
        for access, name, path in changed:
            used, folder = uses.get(path, set()), os.path.dirname(path)
            if not os.path.exists(path):  # mostly an edit elsewhere has dropped it
                is_noticed = bool(used) or has_read_an_edit or "list" in uses.get(folder, ()) or access == "stat"
            elif access == "list":
                is_noticed = "list" in used
            elif access == "probe" or not os.path.isfile(path):
                is_noticed = bool(used)
            elif "stat" in used and used.isdisjoint(("read", "run")):
                is_noticed = _modified(path) >= self.fed.trusted_until
            else:
                is_noticed = bool(used - {"probe"}) or access == "stat"
            # Another task may have filled the cache anew since.
            if not (is_noticed or (_changed_at(path) or _changed_at(folder)) < emptied):
                yield name

    def _place_for(self, top: str) -> Path:
        """It keeps the last cache that was removed, which might hold a file of the user's."""
        return self._workspace.state / _OLD_CACHES / self._states.name(top)

    def _is_unneeded_output(self, name: str) -> bool:
        return bool(missing_edge(self._workspace, self._task, [self._states.path(name)]))


def _has_tracked_files(top: str) -> bool:
    return bool(git.tracked(Path(top).parent, [top]))  # from there, since that may be in a submodule


def _remove(path: Path) -> None:
    with log.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _modified(path: str) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0.0


def _changed_at(path: str) -> float:
    return os.path.getctime(path) if os.path.exists(path) else 0.0
