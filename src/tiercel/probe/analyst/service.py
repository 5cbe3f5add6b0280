"""The calls that the analyst answers."""

from __future__ import annotations

import hashlib
import sys
from typing import TYPE_CHECKING, Any

from ..collect.data import Damaged, Reader
from .values import Arc
from .wire import UNUSABLE, Refusal, pack

if TYPE_CHECKING:
    from .root import Root

OLDEST_COVERAGE = (7, 6)


class Analyst:
    def __init__(self) -> None:
        self._root: Root | None = None
        self._reader = Reader()

    def survey(self, root: str, sources: list[str]) -> tuple[tuple[Any, ...], dict[str, str]]:
        """The root's settings, and the files under `sources` that its plugins measure, with the plugin."""
        entered = self._enter(root)
        return tuple(entered.settings()), entered.plugin_files(sources)

    def admit(self, root: str, paths: list[str]) -> list[str]:
        """Those of `paths` that the root's settings do not omit."""
        return list(filter(self._enter(root).admits, paths))

    def analyse(
        self, root: str, path: str, plugin: str | None = None, arcs: set[Arc] | None = None
    ) -> tuple[bytes, bytes | None, str | None]:
        """The digest of a file, its packed facts if it has any, and what is wrong if that matters."""
        entered = self._enter(root)
        from .analysis import plugin_facts, python_facts

        digest = b""
        try:
            with open(path, "rb") as file:
                digest = hashlib.sha256(file.read()).digest()
            if plugin:
                facts = plugin_facts(entered.plugin_reporter(plugin, path), arcs or set())
            else:
                facts = python_facts(path, entered.coverage)
        except Exception as error:
            problem = str(error) or repr(error)
            if not entered.ignores_errors:
                return digest, None, problem
            print(f"Left out {path}, as ignore_errors allows: {problem}", file=sys.stderr)
            return digest, None, None
        return digest, pack(tuple(facts)), None

    def analyse_all(self, root: str, paths: list[str]) -> list[tuple[bytes, bytes | None, str | None]]:
        return [self.analyse(root, path) for path in paths]

    def read(self, paths: list[str]) -> None:
        """Folds in data files that this interpreter wrote. What pieces have in common is decoded once."""
        for path in paths:
            try:
                self._reader.add(path)
            except Damaged as error:
                raise Refusal(f"Coverage data cannot be trusted: {error}") from None

    def hand_over(self) -> bytes:
        """The packed arcs and file tracers of all that was read."""
        return pack((self._reader.arcs(), self._reader.file_tracers()))

    def _enter(self, folder: str) -> Root:
        if self._root is None:
            _check_coverage()
        elif self._root.folder == folder:
            return self._root
        else:
            self._root.leave()
        from .root import Root

        self._root = Root(folder)
        return self._root


def _check_coverage() -> None:
    try:
        from coverage import __version__, version_info
    except ImportError:
        found = "has none"
    else:
        if version_info[:2] >= OLDEST_COVERAGE:
            return
        found = f"has {__version__}"
    oldest = ".".join(map(str, OLDEST_COVERAGE))
    raise Refusal(
        f"Tiercel needs coverage.py {oldest} or later where the tests run, but {sys.executable} {found}. "
        f'Require "coverage>={oldest}", or pass --no-coverage.',
        UNUSABLE,
    )
