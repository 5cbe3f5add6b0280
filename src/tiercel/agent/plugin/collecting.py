"""Narrows pytest's collection to a job's own files and tests, and records what it found."""

from __future__ import annotations

from collections.abc import Callable, Generator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any

import pytest

from ..record import Record
from . import options, progress, selection
from .cases import Cases
from .sharing import Sharing


class Collecting:
    """Until `begin` there is no job, and it collects and runs nothing."""

    def __init__(self, record: Record, cases: Cases, settings: dict[str, Any], worker: str) -> None:
        self._record = record
        self._cases = cases
        self._settings = settings
        self._worker = worker
        self._ignored = frozenset(settings["ignore"])
        self._kind = ""
        self._is_aside: Callable[[Path], bool] | None = None
        self._fruitful: set[str] = set()
        self._sharing: Sharing | None = None
        self._deselected = 0
        self.files: dict[str, bool] = {}
        """Each file that has a collector, and whether it is a test module rather than, say, a doctest's."""
        self.only_listed = False
        self.ended_at = 0.0

    def begin(self, kind: str) -> None:
        self._kind = kind

    def narrow(self, config: pytest.Config, file: str | None) -> None:
        config.args = selection.starts(config, self._settings)
        if file:
            route = frozenset(map(str, (Path(file), *Path(file).parents)))
            config.args = selection.leading_to(config, config.args, route)
            self._is_aside = lambda path: str(path) not in route
        if self._kind != "run":
            config.args = list(dict.fromkeys(one.partition("::")[0] for one in config.args))
            options.only_collect(config)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for pattern in (*session.config.getini("norecursedirs"), *session.config.getini("python_files")):
            fnmatch("", pattern)  # compiled once, before the forks

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if self._is_aside is None and isinstance(collector, pytest.Session) and hasattr(pytest, "Dir"):
            self._is_aside = _beside_the_way(collector)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_aside = self._is_aside is not None and self._is_aside(collection_path)
        return is_aside or str(collection_path) in self._ignored or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        idle = not self._kind
        if isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package):
            is_module = isinstance(collector, pytest.Module) and "Doctest" not in type(collector).__name__
            self.files[str(collector.path)] = self.files.get(str(collector.path), False) or is_module
            idle = self._kind == "files"
        return pytest.CollectReport(collector.nodeid, "passed", None, []) if idle else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._fruitful.add(str(item.path))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += len(items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        if self._kind != "run":
            self.only_listed = True
            progress.expect_exit(config)
            pytest.exit("listed the files", 0)  # the user's hooks may count on there being tests
        yield  # so that the markers which other plugins add are there
        self._sharing = Sharing(config, self._settings)
        items[:] = self._sharing.own(items, self._cases)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        if not self._kind:
            return
        self.ended_at = monotonic()
        self._record.add(
            "collected",
            worker=self._worker,
            ids=self._cases.name(session.items) if self._kind == "run" else [],
            files={self._cases.relative(path): is_module for path, is_module in self.files.items()},
            fruitful=[self._cases.relative(path) for path in self._fruitful],
            deselected=self._deselected,
            ignored=not session.config.args,
            filtered=bool(self._settings["grep"])
            or options.filters(session.config, self._settings["added"], self._deselected),
            unclaimed=self._sharing.unclaimed if self._sharing else [],
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool | None:
        return None if self._kind else True


def _beside_the_way(session: pytest.Session) -> Callable[[Path], bool]:
    """On its way down to a project, pytest 8 looks into every folder that it passes: each other domain's too."""
    is_wanted = cache(lambda folder: any(map(session.isinitpath, (folder, *folder.parents))))
    return lambda path: not (is_wanted(path.parent) or session.isinitpath(path, with_parents=True))
