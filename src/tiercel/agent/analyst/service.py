"""The calls that the analyst answers."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import TYPE_CHECKING, Any

from ..tracer.data import Damaged, Reader
from ..tracer.packing import unpack
from ..tracer.release import objection
from ..tracer.scope import copies
from .values import Answer
from .wire import UNUSABLE, Refusal, pack

if TYPE_CHECKING:
    from ..cov_config import Layers
    from .root import Root


class Analyst:
    def __init__(self) -> None:
        self._root: Root | None = None
        self._reader = Reader()
        self._true_copies: set[str] = set()

    def survey(self, layers: Layers, workspace: str, sources: list[str]) -> tuple[tuple[Any, ...], str]:
        """The root's survey, and the folder of the coverage.py that made it."""
        settings, *rest = self._enter(layers).survey(workspace, sources)
        return (tuple(settings), *rest), os.path.realpath(sys.modules["coverage"].__path__[0])

    def analyse(self, layers: Layers, path: str, plugin: str | None, arcs: dict[str, bytes]) -> Answer:
        entered = self._enter(layers)
        from coverage.exceptions import NotPython

        from .analysis import plugin_facts, python_facts

        before = _state(path)
        packed, problem, certain = None, "", False
        try:
            if plugin:
                labelled = {label: set(unpack(one)) for label, one in arcs.items()}
                facts = plugin_facts(entered.plugin_reporter(plugin, path), labelled)
            else:
                facts = python_facts(path, entered.coverage)
            packed = pack(tuple(facts))
        except Exception as error:
            problem, certain = str(error) or repr(error), isinstance(error, (NotPython, SyntaxError, UnicodeError))
        return before[0] if _state(path) == before else "changing", packed, problem, certain

    def analyse_all(self, layers: Layers, paths: list[str]) -> tuple[str, list[Answer]]:
        """The answers, after their basis: the settings may have changed since the survey."""
        return self._enter(layers).basis, [self.analyse(layers, path, None, {}) for path in paths]

    def read(
        self, paths: list[str], moved: tuple[str, str] | None = None
    ) -> tuple[dict[str, list[bytes]], dict[str, str]]:
        """The packed arcs and the file tracers in data files that this interpreter wrote, by source."""
        self._reader.moved = moved
        for path in paths:
            try:
                self._reader.add(path)
            except Damaged as error:
                raise Refusal(f"Coverage data cannot be trusted: {error}") from None
        ran, tracers = self._reader.hand_over()
        sources = {copy: copies()[copy] for copy in ran.keys() & copies().keys()}
        for copy, source in sources.items():
            if copy not in self._true_copies and _state(copy)[0] != _state(source)[0]:
                raise Refusal(f"{source} was edited after its wheel was built. Run the tests again.")
            self._true_copies.add(copy)
            ran.setdefault(source, []).extend(ran.pop(copy))
        return ran, {sources.get(name, name): plugin for name, plugin in tracers.items()}

    def _enter(self, layers: Layers) -> Root:
        if self._root is None:
            _check_coverage()
        elif self._root.layers == layers:
            return self._root
        else:
            self._root.leave()
        from .root import Root

        self._root = Root(layers)
        return self._root


def _state(path: str) -> tuple[str, int]:
    """The digest of a file and the time of its last change; nothing if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest(), os.fstat(file.fileno()).st_ctime_ns
    except OSError:
        return "", 0


def _check_coverage() -> None:
    try:
        from coverage import version_info
    except ImportError:
        raise Refusal(objection(None), UNUSABLE) from None
    if too_old := objection(version_info[:2]):
        raise Refusal(too_old, UNUSABLE)
