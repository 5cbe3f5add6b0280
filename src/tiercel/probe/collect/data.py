"""Folds the files that collectors saved into arcs for `CoverageData.add_arcs`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from . import record
from .arcs import Arc
from .monitor.base import unsettle
from .probes import log
from .record import Damaged

__all__ = ["Damaged", "Reader"]

# How to read the keys that these kinds of file hold for each source.
_DECODERS: dict[str, Any] = {"arcs": iter, "probes": log.arcs}


class Reader:
    """Unites data files of any driver. It must run on the Python version that wrote them."""

    def __init__(self) -> None:
        self._keys: defaultdict[tuple[str, str], set[Any]] = defaultdict(set)
        self._tallies: dict[tuple[str, Any], Any] = {}
        self._settled: set[bytes] = set()
        self._statements: dict[str, dict[int, int]] = {}
        self._file_tracers: dict[str, str] = {}

    def add(self, path: str) -> None:
        """Folds in one saved file, or raises `Damaged`."""
        kind, body = record.read(path)
        if kind in _DECODERS:
            seen, file_tracers = body
            for name, keys in seen.items():
                self._keys[name, kind].update(keys)
            self._file_tracers.update(file_tracers)
        elif kind in ("edges", "events"):
            settled, fresh = body
            for packed in set(settled) - self._settled:
                self._tally(kind, unsettle(packed))
                self._settled.add(packed)
            self._tally(kind, fresh)
        else:
            raise Damaged(f"{path} is not a coverage data file.")

    def arcs(self) -> dict[str, set[Arc]]:
        """The arcs of each file that ran, by its real, absolute name."""
        united: defaultdict[str, set[Arc]] = defaultdict(set)
        for (name, kind), keys in self._keys.items():
            united[name].update(_DECODERS[kind](keys))
        for (name, _), tally in self._tallies.items():
            united[name] |= tally.arcs()
        return {name: arcs for name, arcs in united.items() if arcs}

    def file_tracers(self) -> dict[str, str]:
        """The plugin that measured each file, for the files in `arcs` that a plugin measured."""
        measured = {name for name, _ in self._keys}
        return {name: plugin for name, plugin in self._file_tracers.items() if name in measured}

    def _tally(self, kind: str, watches: list[Any]) -> None:
        for name, shape, facts in watches:
            tally = self._tallies.get((name, shape))
            if tally is None:
                tally = self._tallies[name, shape] = self._new_tally(kind, name, shape)
            tally.add(facts)

    def _new_tally(self, kind: str, name: str, shape: Any) -> Any:
        if kind == "edges":
            from .monitor.inference import EdgeTally

            return EdgeTally(shape)
        from .monitor.replay import EventTally

        return EventTally(name, shape, self._statements)
