"""Narrows pytest's collection to the files and tests of one job, and records what it found."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Generator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from time import monotonic
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from .. import log
from ..compat import pytest_internals
from ..record import Record
from . import terminal
from .cases import Cases
from .markers import ProjectMarkers
from .options import GivenOptions

if TYPE_CHECKING:
    from ..protocol import Collected, PytestSettings


class Collection:
    """Until it is told the `kind` of its job, it lets pytest collect and run nothing."""

    def __init__(self, record: Record, cases: Cases, settings: PytestSettings, worker: str) -> None:
        self._record = record
        self._cases = cases
        self._settings = settings
        self._worker = worker
        self._ignored = frozenset(settings["ignore"])
        self._given: GivenOptions | None = None
        self._is_off_route: Callable[[Path], bool] | None = None
        self._files_with_tests: set[str] = set()
        self._unclaimed: list[str] = []
        self._deselected = 0
        self.kind = ""
        self.files: dict[str, bool] = {}
        """Each file that has a collector, and whether it is a test file rather than, say, a source with doctests."""
        self.own_files: set[str] = set()
        """Those that the result is for. Empty if that is all of the project's."""
        self.is_postponed = False
        """Whether `claim` will say which files the result is for."""
        self.tested: list[str] = []
        self.is_reversed = False
        """Whether the files run from last to first. The tests in each keep their order."""
        self._has_reported = self._is_filtered = False
        self.only_listed = False
        self.ended_at = 0.0

    def narrow(self, config: pytest.Config, given: GivenOptions, files: list[str], conftests: list[str]) -> None:
        """Makes pytest collect from the project's paths: only `files`, if there are any, and it loads `conftests`."""
        self._given, self.own_files = given, set(files)
        config.args = _starts(config, self._settings, given)
        if len(files) > 1:  # as when each has a session, a file that is broken stops no other
            config.option.continue_on_collection_errors = True
        if files:
            route = {*files, *(str(folder) for file in (*files, *conftests) for folder in Path(file).parents)}
            if not config.getoption("pyargs"):
                config.args = [start for start in config.args if str(_path(config, start)) in route]
            self._is_off_route = lambda path: str(path) not in route
        if self.kind != "run":
            config.args = list(dict.fromkeys(start.partition("::")[0] for start in config.args))
            config.option.maxfail, config.option.no_summary, config.option.verbose = 0, True, -2
        if self._settings["failed"]:
            config.pluginmanager.register(_LastFailed(config))
        log.debug("collecting from %s", config.args)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for pattern in (*session.config.getini("norecursedirs"), *session.config.getini("python_files")):
            fnmatch("", pattern)  # compiled once, before the forks

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if self._is_off_route is None and isinstance(collector, pytest.Session) and hasattr(pytest, "Dir"):
            self._is_off_route = _off_route_of(collector)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_off_route = self._is_off_route is not None and self._is_off_route(collection_path)
        return is_off_route or str(collection_path) in self._ignored or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        stays_closed = not self.kind
        if isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package):
            is_test_file = isinstance(collector, pytest.Module) and not pytest_internals.is_doctest_module(collector)
            self.files[str(collector.path)] = self.files.get(str(collector.path), False) or is_test_file
            stays_closed = self.kind == "files"
        return pytest.CollectReport(collector.nodeid, "passed", None, []) if stays_closed else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._files_with_tests.add(str(item.path))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += len(items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        if self.kind != "run":
            self.only_listed = True
            terminal.expect_exit(config)
            pytest.exit("listed the files", 0)  # the user's hooks may count on there being tests
        if self.tested:
            items[:] = [item for item in items if str(item.path) in self.tested]
        if self.is_reversed:
            places = {path: place for place, path in enumerate(self.files)}
            items.sort(key=lambda item: -places.get(str(item.path), 0))
        yield  # so that the markers which other plugins add are there
        markers = ProjectMarkers(config, self._settings, self._cases)
        items[:] = markers.select(items)
        self._unclaimed = markers.unclaimed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        self.ended_at = monotonic()
        if self._given and not self.is_postponed:
            self._record.write(self._collected(session, session.items, self.files))

    def claim(self, session: pytest.Session, files: list[str] | None, unforked: str = "") -> None:
        """Makes these files a part of the result; with None, all of the job's. The first has those without tests."""
        own = set(files or self.own_files)
        if not self._has_reported:
            own |= self.own_files - {str(item.path) for item in session.items}
        items = [item for item in session.items if files is None or str(item.path) in own]
        event = self._collected(session, items, {path: self.files[path] for path in own & self.files.keys()})
        self.own_files = own | self.own_files if self._has_reported else own
        self._record.write(event | {"claimed": sorted(map(self._cases.relative, own)), "unforked": unforked})
        self._has_reported, self._deselected, self._unclaimed = True, 0, []

    def _collected(self, session: pytest.Session, items: list[pytest.Item], files: dict[str, bool]) -> Collected:
        assert self._given
        relative = self._cases.relative
        self._is_filtered |= self._given.leave_tests_out(session.config, self._deselected)
        return {
            "event": "collected",
            "worker": self._worker,
            "ids": self._cases.expect(items) if self.kind == "run" else [],
            "files": {relative(path): is_test_file for path, is_test_file in files.items()},
            "fruitful": [relative(path) for path in self._files_with_tests if path in files or not self.is_postponed],
            "deselected": self._deselected,
            "ignored": not session.config.args,
            "filtered": self._is_filtered or bool(self._settings["grep"]),
            "unclaimed": self._unclaimed,
        }

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool | None:
        return True if not self.kind or self._settings["collect_only"] else None


class _LastFailed:
    """Selects the node ids of `--failed`, some of which may no longer exist.

    pytest would refuse such an id. Here it stands for the rest of its test's parameters, or else for its whole file.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._wanted: dict[str, set[str]] = {}
        for argument in config.args:
            file, _, name = argument.partition("::")
            self._wanted.setdefault(file, set()).add(name)
        config.args = list(self._wanted)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        present: dict[str, set[str]] = {}
        for item in items:
            present.setdefault(str(item.path), set()).update(_names(item))
        kept = {}
        for file, names in self._wanted.items():
            found = present.get(file, set())
            nearest = {name if name in found else name.partition("[")[0] for name in names}
            if nearest <= found:
                kept[file] = nearest
        items[:] = [item for item in items if str(item.path) not in kept or kept[str(item.path)] & _names(item)]


def _names(item: pytest.Item) -> set[str]:
    """A test's name within its file, with and without its parameters."""
    name = item.nodeid.partition("::")[2]
    return {name, name.partition("[")[0]} - {""}


def usual_starts(config: pytest.Config, settings: PytestSettings, given: GivenOptions) -> list[str]:
    """Where `pytest` with no arguments would start to collect."""
    not_standing = {*settings["paths"], *given.paths}
    if named := [str(_path(config, path)) for path in config.option.file_or_dir if path not in not_standing]:
        return named
    patterns = (os.path.join(glob.escape(str(config.rootpath)), pattern) for pattern in config.getini("testpaths"))
    found = [os.path.normpath(path) for pattern in patterns for path in glob.glob(pattern, recursive=True)]
    return found or [str(config.invocation_params.dir)]


def _starts(config: pytest.Config, settings: PytestSettings, given: GivenOptions) -> list[str]:
    """The project's own paths, whatever else `addopts` names. Paths given for this run can only narrow them."""
    own = settings["paths"] or config.args
    if settings["paths"] and given.paths:
        typed = [os.path.normpath(config.invocation_params.dir / path) for path in given.paths]
        inside = [path for path in typed if any(_path(config, path).is_relative_to(_path(config, top)) for top in own)]
        return inside + [top for top in own if any(_path(config, top).is_relative_to(path) for path in typed)]
    return [path for path in own if not _is_ignored(config, Path(path))] if settings["discovered"] else own


def _path(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.normpath(config.invocation_params.dir / argument.partition("::")[0]))


def _is_ignored(config: pytest.Config, path: Path) -> bool:
    """Applies `--ignore` and `collect_ignore`, which pytest does not do for a path that it is given, or above one."""
    above = [folder for folder in (path, *path.parents) if config.invocation_params.dir in folder.parents]
    # The hook reads these two lists only for a folder that pytest has entered.
    conftests = [vars(plugin) for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, ModuleType)]
    patterns = [
        os.path.normpath(os.path.join(os.path.dirname(module["__file__"]), pattern))
        for module in conftests
        for pattern in (*module.get("collect_ignore", ()), *module.get("collect_ignore_glob", ()))
    ]
    return any(
        config.hook.pytest_ignore_collect(collection_path=folder, config=config)
        or any(fnmatch(str(folder), pattern) for pattern in patterns)
        for folder in above
    )


def _off_route_of(session: pytest.Session) -> Callable[[Path], bool]:
    """Tells the paths that lead to none of the session's own. From pytest 8 on, it would look into each of them."""
    is_wanted = cache(lambda folder: any(map(session.isinitpath, (folder, *folder.parents))))
    return lambda path: not (is_wanted(path.parent) or session.isinitpath(path, with_parents=True))
