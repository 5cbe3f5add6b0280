"""The arcs of all pytest sessions together."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import msgspec

from tiercel.agent.analyst.values import WHOLE, ReadData
from tiercel.agent.tracer.packing import ARC_SIZE, unite
from tiercel.coverage.analysts import Analyst, Analysts
from tiercel.coverage.patterns import Alias
from tiercel.errors import EvidenceError
from tiercel.evidence import arcs
from tiercel.evidence.arcs import SUFFIX, Arcs
from tiercel.tree import relative

Keep = Callable[[Arcs], None]

_MOST_SETS = 32


class Union:
    """Unites arcs from any thread. Many sessions bring the same set for a file, and it is held once."""

    def __init__(self, workspace: str, analysts: Analysts) -> None:
        self._workspace = workspace
        self._analysts = analysts
        self._name = cache(partial(relative, root=workspace))
        self._lock = threading.Lock()
        self._sets: dict[str, defaultdict[str, set[bytes]]] = {WHOLE: defaultdict(set)}  # by label and file
        self._plugins: dict[str, str] = {}

    @property
    def labels(self) -> list[str]:
        return sorted(self._sets.keys() - {WHOLE})

    def add(
        self, python: Path, files: Sequence[Path], keep: Keep | None, label: str = WHOLE, origin: str | None = None
    ) -> None:
        """Adds portable arcs now, and data files that `python` wrote once an analyst has decoded them.

        `keep` gets the arcs of just these files. `origin` is where the workspace was, if they come from another run.
        """
        parts = [_read(path) for path in files if path.suffix == SUFFIX]
        raw = [os.path.abspath(path) for path in files if path.suffix != SUFFIX]

        def accept() -> None:
            self._unite(joined := _join(parts), label)
            if keep:
                keep(joined)

        def decode(analyst: Analyst) -> None:
            request = ReadData(kind="data", paths=raw, moved=(origin, self._workspace) if origin else None)
            ran, plugins = analyst.ask(request, tuple[dict[str, list[bytes]], dict[str, str]])
            named = {self._name(path): sets for path, sets in ran.items()}
            parts.insert(0, Arcs(named, {self._name(path): plugin for path, plugin in plugins.items()}))
            accept()

        if raw:
            self._analysts.submit(python, decode)
        else:
            accept()

    def _unite(self, more: Arcs, label: str) -> None:
        with self._lock:
            for counted_under in {WHOLE, label}:
                held = self._sets.setdefault(counted_under, defaultdict(set))
                for name, sets in more.files.items():
                    held[name].update(sets)
                    if len(held[name]) > _MOST_SETS:
                        held[name] = {unite(held[name])}
            self._plugins.update(more.plugins)

    def portable(self) -> Arcs:
        """All that was added, for a merge that happens elsewhere."""
        return Arcs({name: [unite(sets)] for name, sets in sorted(self._sets[WHOLE].items())}, self._plugins)

    def settle(self, aliases: Sequence[Alias]) -> None:
        """Call it after the last `add`. From then on a file is known by its real path, after `[paths]`."""
        self._rename({name: self._real_path(name, aliases) for name in self._sets[WHOLE]})

    def _real_path(self, name: str, aliases: Sequence[Alias]) -> str:
        path = os.path.normpath(os.path.join(self._workspace, name))
        # One root's `*/src` must not claim what ran in another domain's file.
        if aliases and (not path.startswith(self._workspace + os.sep) or "site-packages" in path.split(os.sep)):
            return next(filter(None, (alias.original(path) for alias in aliases)), path)
        return path

    def _rename(self, targets: Mapping[str, str]) -> None:
        for label, before in self._sets.items():
            self._sets[label] = defaultdict(set)
            for name, sets in before.items():
                self._sets[label][targets.get(name, name)] |= sets
        self._plugins = {targets.get(name, name): plugin for name, plugin in self._plugins.items()}

    def loaded(self) -> dict[str, str | None]:
        """The files that ran, each with its plugin."""
        return {path: self._plugins.get(path) for path, sets in self._sets[WHOLE].items() if any(sets)}

    def packed(self, path: str) -> dict[str, bytes]:
        """A file's arcs under each label. Equal for equal arcs, however they were split among sessions."""
        return {label: unite(self._sets[label].get(path, ())) for label in sorted(self._sets)}


def _read(path: Path) -> Arcs:
    try:
        found = arcs.decode(path.read_bytes())
    except OSError as error:
        raise EvidenceError(f"Coverage data cannot be trusted: {path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError):
        found = None
    if found is None or any(len(packed) % ARC_SIZE for sets in found.files.values() for packed in sets):
        raise EvidenceError(f"Coverage data cannot be trusted: {path} is truncated or altered.")
    return found


def _join(parts: list[Arcs]) -> Arcs:
    if len(parts) == 1:
        return parts[0]
    whole = Arcs()
    for part in parts:
        for name, sets in part.files.items():
            whole.files.setdefault(name, []).extend(sets)
        whole.plugins.update(part.plugins)
    return whole
