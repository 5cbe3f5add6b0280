"""Turns data files into portable arcs, for a merge that happens elsewhere. It analyses and reports nothing."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tiercel.coverage.analysts import Analysts
from tiercel.coverage.keys import Values
from tiercel.coverage.rules import Rules, SettingsReader
from tiercel.coverage.sources import Owner, Tree
from tiercel.coverage.union import Keep, Union
from tiercel.evidence.arcs import Arcs
from tiercel.store import Store


class Packer:
    """Call `add` from any thread as pytest sessions end, `finish` once, and `close` in any case."""

    def __init__(self, workspace: Path, environ: Mapping[str, str], log: Path, store: Store) -> None:
        self._workspace = os.path.realpath(workspace)
        self._analysts = Analysts(environ, log)
        self._settings = SettingsReader(self._workspace, environ, self._analysts, Values(store))
        self._unions: dict[str, Union] = {}

    def add(
        self, key: str, python: Path, data_files: Sequence[Path], keep: Keep | None = None, origin: str | None = None
    ) -> None:
        """Adds to the arcs under `key`. The other arguments are those of `Union.add`."""
        union = self._unions.setdefault(key, Union(self._workspace, self._analysts))
        union.add(python, data_files, keep, origin=origin)

    def finish(self, cores: int) -> dict[str, Arcs]:
        """The arcs under each key. Raises `EvidenceError` if a file could not be read."""
        self._analysts.drain(cores)
        return {key: union.portable() for key, union in self._unions.items()}

    def surveyed(self, owners: Collection[Owner]) -> Mapping[Owner, Rules]:
        """Waits for the rules of these roots. If some are missing then, `finish` will tell why."""
        for owner in owners:
            if owner not in self._settings.rules:
                self._settings.request(owner, [])
        return self._settings.wait_for(owners)

    def counted(self, tree: Tree, paths: Sequence[str]) -> list[str]:
        """Those of these real paths that are sources and that no setting omits."""
        owners = {path: place[1] for path in paths if (place := tree.place(path))}
        rules = self.surveyed(set(owners.values()))
        self._analysts.drain(1)
        return [path for path, owner in owners.items() if rules[owner].admits(path)]

    def close(self) -> None:
        self._analysts.close()
