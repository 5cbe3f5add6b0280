"""The arcs of all pieces together."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from tiercel.agent.analyst.values import WHOLE
from tiercel.agent.tracer.packing import ARC_SIZE, unite
from tiercel.errors import EvidenceError
from tiercel.evidence import arcs
from tiercel.evidence.arcs import Arcs

_MOST_SETS = 32


class Union:
    """Any thread may add to it. Most sets come from every piece, and each is held once."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._sets: dict[str, defaultdict[str, set[bytes]]] = {WHOLE: defaultdict(set)}  # by label and file
        self._plugins: dict[str, str] = {}

    @property
    def labels(self) -> list[str]:
        return sorted(self._sets.keys() - {WHOLE})

    def add(self, more: Arcs, label: str | None) -> None:
        with self._lock:
            for each in {WHOLE, label or WHOLE}:
                held = self._sets.setdefault(each, defaultdict(set))
                for name, sets in more.files.items():
                    held[name].update(sets)
                    if len(held[name]) > _MOST_SETS:
                        held[name] = {unite(held[name])}
            self._plugins.update(more.plugins)

    def portable(self) -> Arcs:
        """All that was added, in place of `settle`."""
        return Arcs({name: [unite(sets)] for name, sets in sorted(self._sets[WHOLE].items())}, self._plugins)

    def settle(self) -> None:
        """After the last `add`. From here on files go by their real, absolute path."""
        self.move({name: os.path.normpath(os.path.join(self._workspace, name)) for name in self._sets[WHOLE]})

    def possible_copies(self) -> list[str]:
        """Those that [paths] applies to. One root's `*/src` must not claim what ran in another domain's file."""
        inside = self._workspace + os.sep
        return [one for one in self._sets[WHOLE] if not one.startswith(inside) or "site-packages" in one.split(os.sep)]

    def move(self, targets: Mapping[str, str]) -> None:
        for label, before in self._sets.items():
            self._sets[label] = defaultdict(set)
            for name, sets in before.items():
                self._sets[label][targets.get(name, name)] |= sets
        self._plugins = {targets.get(name, name): plugin for name, plugin in self._plugins.items()}

    def loaded(self) -> dict[str, str | None]:
        """The files that ran, each with its plugin."""
        return {path: self._plugins.get(path) for path, sets in self._sets[WHOLE].items() if any(sets)}

    def packed(self, path: str) -> dict[str, bytes]:
        """A file's arcs under each label. Equal for equal arcs, however they were split among pieces."""
        return {label: unite(self._sets[label].get(path, ())) for label in sorted(self._sets)}


def read(path: Path) -> Arcs:
    try:
        found = arcs.decode(path.read_bytes())
    except OSError as error:
        raise EvidenceError(f"Coverage data cannot be trusted: {path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError):
        found = None
    if found is None or any(len(packed) % ARC_SIZE for sets in found.files.values() for packed in sets):
        raise EvidenceError(f"Coverage data cannot be trusted: {path} is truncated or altered.")
    return found


def joined(parts: list[Arcs]) -> Arcs:
    if len(parts) == 1:
        return parts[0]
    whole = Arcs()
    for part in parts:
        for name, sets in part.files.items():
            whole.files.setdefault(name, []).extend(sets)
        whole.plugins.update(part.plugins)
    return whole
