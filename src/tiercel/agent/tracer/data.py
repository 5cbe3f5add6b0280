"""Turns the files that tracers saved into arcs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from marshal import dumps
from typing import Any

from .base import Damaged, read_file
from .monitor.base import rebuild, unpack_watches
from .packing import Arc, pack, unite, unpack
from .probes import arc_log
from .scope import copies

__all__ = ["Damaged", "Reader"]

_BY_VALUE = 2  # the last version of `marshal` whose output does not depend on which objects are shared
_MOST_REMEMBERED = 16 << 20  # bytes of arcs
_SITE = f"{os.sep}site-packages{os.sep}"


class Reader:
    """Reads data files of any driver. It must run on the Python version that wrote them.

    The arcs of several files are the union of the arcs of each. What they have in common is decoded once.
    """

    def __init__(self) -> None:
        self.moved: tuple[str, str] | None = None
        """For files from another checkout: where the workspace lay, and where it lies. What is outside is dropped."""
        self._sets: defaultdict[str, set[bytes]] = defaultdict(set)
        self._file_tracers: dict[str, str] = {}
        self._memo: dict[Hashable, bytes] = {}
        self._remembered = 0
        self._settled: dict[bytes, dict[str, bytes]] = {}
        self._decoder = cache(self._new_decoder)
        self._probe = cache(lambda key: pack(arc_log.arcs([key])))
        self._statements: dict[str, dict[int, int]] = {}

    def add(self, path: str) -> None:
        """Folds in one saved file, or raises `Damaged`."""
        kind, body = read_file(path)
        if self._remembered > _MOST_REMEMBERED:
            self._memo, self._settled, self._remembered = {}, {}, 0
        if kind in ("arcs", "probes"):
            seen, file_tracers = body
            decode = pack if kind == "arcs" else self._probes
            parts = [
                {name: self._once(dumps(keys, _BY_VALUE), decode, keys) for name, keys in self._here(seen.items())}
            ]
            self._file_tracers.update(self._here(file_tracers.items()))
        elif kind in ("edges", "events"):
            settled, fresh = body
            for packed in set(settled).difference(self._settled):
                self._settled[packed] = self._watched(kind, unpack_watches(packed))
            parts = [*map(self._settled.__getitem__, settled), self._watched(kind, fresh)]
        else:
            raise Damaged(f"{path} is not a coverage data file.")
        for part in parts:
            for name, arcs in part.items():
                if arcs:
                    self._sets[name].add(arcs)

    def hand_over(self) -> tuple[dict[str, list[bytes]], dict[str, str]]:
        """The packed sets of each file that ran, and the file tracers. The next `add` starts anew."""
        read = {name: sorted(sets) for name, sets in self._sets.items()}, self.file_tracers()
        self._sets.clear()
        self._file_tracers.clear()
        return read

    def arcs(self) -> dict[str, set[Arc]]:
        """The arcs of each file that ran, by its real, absolute name."""
        return {name: set(unpack(b"".join(sets))) for name, sets in self._sets.items()}

    def file_tracers(self) -> dict[str, str]:
        """The plugin that measured each file, for the files in `arcs` that a plugin measured."""
        return {name: plugin for name, plugin in self._file_tracers.items() if name in self._sets}

    def _here(self, entries: Iterable[Any]) -> Iterable[Any]:
        """The entries, each of which starts with a file's name, with the names of this checkout."""
        if not self.moved:
            return entries
        old, new = (os.path.join(root, "") for root in self.moved)
        named = ((os.path.normpath(name), rest) for name, *rest in entries)
        return [
            (_installed().get(name.rpartition(_SITE)[2]) or new + name[len(old) :], *rest)
            for name, rest in named
            if name.startswith(old)
        ]

    def _once(self, key: Hashable, decode: Callable[..., bytes], *data: Any) -> bytes:
        if (arcs := self._memo.get(key)) is None:
            arcs = self._memo[key] = decode(*data)
            self._remembered += len(arcs)
        return arcs

    def _probes(self, keys: Iterable[str]) -> bytes:
        return unite(map(self._probe, keys))

    def _watched(self, kind: str, watches: list[Any]) -> dict[str, bytes]:
        by_name = defaultdict(list)
        for name, shape, facts in self._here(watches):
            decoder = self._decoder(kind, name, shape)
            by_name[name].append(self._once((decoder, dumps(facts, _BY_VALUE)), _decode, decoder, facts))
        return {name: self._once(frozenset(sets), unite, sets) for name, sets in by_name.items()}

    def _new_decoder(self, kind: str, name: str, shape: Any) -> Any:
        """What turns the facts about one code object into arcs."""
        if kind == "edges":
            from .flow import Flow
            from .monitor.inference import Inference

            return Inference(Flow(rebuild(shape)))
        from .monitor.events import Replay

        return Replay(name, shape, self._statements)


@cache
def _installed() -> dict[str, str]:
    """This environment's copies of a wheel's files, which stand for those of the environment that ran."""
    return {copy.rpartition(_SITE)[2]: copy for copy in copies()}


def _decode(decoder: Any, facts: tuple[Any, ...]) -> bytes:
    return pack(decoder.arcs(*facts))
