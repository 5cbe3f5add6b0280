"""Turns data files into portable arcs, for a merge that happens elsewhere. It analyses and reports nothing."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from tiercel.coverage import union
from tiercel.coverage.analysts import Analysts
from tiercel.coverage.child import Child
from tiercel.coverage.merge import Keep
from tiercel.coverage.rules import Rules, Surveying
from tiercel.coverage.sources import Owner, Tree
from tiercel.coverage.stored import Stored
from tiercel.evidence.arcs import SUFFIX, Arcs
from tiercel.store import Store
from tiercel.tree import relative


class Packer:
    """Call `add` from any thread as pieces end, `finish` once, and `close` in any case."""

    def __init__(self, workspace: Path, environ: Mapping[str, str], log: Path, store: Store) -> None:
        self._stored = Stored(store)
        self._workspace = os.path.realpath(workspace)
        self._name = cache(partial(relative, root=self._workspace))
        self._environ = environ
        self._analysts = Analysts(environ, log)
        self._unions: dict[str, union.Union] = {}

    def add(
        self, key: str, python: Path, data_files: Sequence[Path], keep: Keep | None = None, origin: str | None = None
    ) -> None:
        """`origin` is where the workspace lay when the files were written, if they come from another run."""
        united = self._unions.setdefault(key, union.Union(self._workspace))
        raw = [os.path.abspath(path) for path in data_files if path.suffix != SUFFIX]

        def read(analyst: Child) -> None:
            parts = [union.read(path) for path in data_files if path.suffix == SUFFIX]
            found = analyst.call("read", raw, (origin, self._workspace) if origin else None)
            files, plugins = ({self._name(path): value for path, value in part.items()} for part in found)
            united.add(arcs := union.joined([Arcs(files, plugins), *parts]), None)
            if keep:
                keep(arcs)

        if raw:
            self._analysts.submit(python, read)
        else:
            for path in data_files:
                united.add(union.read(path), None)

    def finish(self, cores: int) -> dict[str, Arcs]:
        """By key. Raises `EvidenceError` if a file could not be read."""
        self._analysts.drain(cores)
        return {key: united.portable() for key, united in self._unions.items()}

    def surveyed(self, owners: Collection[Owner]) -> dict[Owner, Rules]:
        """Waits for their rules. If some are lacking then, `finish` will tell why."""
        rules: dict[Owner, Rules] = {}

        def survey(owner: Owner, surveying: Surveying, analyst: Child) -> None:
            rules[owner] = surveying.ask(analyst, [])

        for owner in owners:
            surveying = Surveying(owner, self._workspace, self._environ, self._stored)
            if known := surveying.recall():
                rules[owner] = known
            else:
                self._analysts.submit(owner.python, partial(survey, owner, surveying))
        self._analysts.wait_for(lambda: all(owner in rules for owner in owners))
        return rules

    def counted(self, tree: Tree, paths: Sequence[str]) -> list[str]:
        """Those of these real paths that are sources and that no setting omits."""
        owners = {path: place[1] for path in paths if (place := tree.place(path))}
        rules = self.surveyed(set(owners.values()))
        self._analysts.drain(1)
        return [path for path, owner in owners.items() if rules[owner].admits(path)]

    def close(self) -> None:
        self._analysts.close()
