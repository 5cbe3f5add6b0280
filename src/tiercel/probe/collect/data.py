"""Folds the files that collectors saved into arcs for `CoverageData.add_arcs`."""

from __future__ import annotations

from collections import defaultdict

from . import record
from .record import Damaged

__all__ = ["Damaged", "Reader"]

Arc = tuple[int, int]


class Reader:
    """Unites data files of any driver. It must run on the Python version that wrote them."""

    def __init__(self) -> None:
        self._arcs: defaultdict[str, set[Arc]] = defaultdict(set)
        self._packed: defaultdict[str, set[int]] = defaultdict(set)
        self._file_tracers: dict[str, str] = {}

    def add(self, path: str) -> None:
        kind, body = record.read(path)
        seen, file_tracers = body
        united = self._packed if kind == "packed" else self._arcs
        for name, arcs in seen.items():
            united[name] |= arcs
        self._file_tracers.update(file_tracers)

    def arcs(self) -> dict[str, set[Arc]]:
        """The arcs of each file that ran, by its real, absolute name."""
        united = defaultdict(set, {name: set(arcs) for name, arcs in self._arcs.items()})
        for name, packed in self._packed.items():
            united[name].update(map(_unpack, packed))
        return dict(united)

    def file_tracers(self) -> dict[str, str]:
        """The plugin that measured each file, for the files in `arcs` that a plugin measured."""
        return {
            name: plugin
            for name, plugin in self._file_tracers.items()
            if name in self._packed or name in self._arcs
        }


def _unpack(packed: int) -> Arc:
    """The C tracer keeps an arc as two 28-bit line numbers and two sign bits."""
    start, end = packed & 0xFFFFFFF, packed >> 28 & 0xFFFFFFF
    return -start if packed >> 56 & 1 else start, -end if packed >> 57 & 1 else end
