"""Finds out whether a project's tests need one session, because something judges or reports them as a whole.

A session for each file would repeat that work, each time on a part of the tests.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Generator
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from .. import audit, log
from ..compat.pytest_frames import is_pytest
from ..effects import Effects
from ..observer.look import content_of, is_users
from ..observer.seen import module_of
from . import TYING_MARKS, WORKER_MARK
from .judging import SEE_ALL_RESULTS, SEE_ALL_TESTS, file_of, hooks_of, is_switched_on, matters, setting

if TYPE_CHECKING:
    from ..protocol import OneSession

_ASKS_FOR_A_CONTROLLER = re.compile(
    rb"PYTEST_XDIST_|workerinput|is_xdist_|get_xdist_worker_id|testrun_uid|getbasetemp\(\)\.parent"
)
_READS_ALL_TESTS = re.compile(rb"session\.(items|testscollected)\b(?!\()")  # a web session has `items()`
_ASKS_FOR_ALL_TESTS = re.compile(_READS_ALL_TESTS.pattern + rb"|\bitems\[:\]\s*=")
_FOR_ITS_FOLDER = re.compile(
    r"pytest_(runtest_(setup|call|teardown|makereport|log.*)|pyfunc_call|generate_tests|collect_.*|ignore_collect"
    r"|pycollect_.*|collectstart|collectreport|itemcollected|make_collect_report|fixture_.*|assert.*|exception_interact)"
)
"""The hooks of a conftest.py that pytest calls only for the tests below it."""
_OF_THE_CONTROLLER = re.compile(r"pytest_(xdist_.*|configure_node|testnode.*|handlecrashitem)")
_SEE_EACH_RESULT = ("pytest_runtest_makereport", "pytest_runtest_logreport")
# Options with which a plugin writes one file for a whole session.
_SESSION_REPORTS = {
    "htmlpath": "--html", "report_log": "--report-log", "json_report": "--json-report", "csv_path": "--csv",
    "md_report_output": "--md-report-output", "excelpath": "--excelreport", "nunit_xmlpath": "--nunit-xml",
    "benchmark_json": "--benchmark-json", "clean_alluredir": "--clean-alluredir", "ctrf": "--ctrf",
    "cucumber_json_path": "--cucumberjson", "store_durations": "--store-durations", "log_file": "log_file",
}  # fmt: skip


class Undividable(BaseException):
    """Ends pytest's start-up before it does what only the project's one session may do."""


class WholeSession:
    """A plugin for the sessions of a project that is divided by file."""

    def __init__(self, workspace: str, own: str) -> None:
        """What is written below `own` is the agent's doing."""
        self.needed: OneSession | None = None
        self.kind = ""
        """That of the job."""
        self.is_tied = self.is_spread = False
        """Whether the runner has kept the job's files together, and whether other workers run beside it."""
        self.conftests: list[str] = []
        """After a listing, those further down that have hooks for all tests, so that every session has to load them."""
        self._first_plugins: set[object] = set()
        self._workspace = workspace
        self._own = own
        self._is_configured = self._has_only_passes = False
        self._deselected = 0
        self._modules: dict[tuple[str, ...], Path] = {}
        self._is_package = cache(lambda folder: (folder / "__init__.py").is_file() and folder.name.isidentifier())
        self._writes: Effects | None = None
        self._start_up = Effects(os.environ["TMPDIR"], own)
        audit.listen(("exec",), self._executing)

    def end_start_up(self) -> None:
        audit.forget(self._executing)
        self._check_start_up()

    def pytest_collection(self) -> None:
        if self.kind == "files":  # the conftest.py files further down start now
            self._start_up = Effects(os.environ["TMPDIR"], self._own)

    def _check_start_up(self) -> None:
        """What it wrote, a later session's start would write over, or clear with all that tests have added."""
        self._start_up.stop()
        if self._is_configured and (path := self._start_up.first_change()):
            self.need(f"{os.path.relpath(path, self._workspace)} is written at the start of the session", spread=True)

    def finish(self) -> OneSession | None:
        """What a plugin wrote as the listing ended, each file's session would write over."""
        if self._writes and (path := self._writes.first_change()):
            self.need(f"{os.path.relpath(path, self._workspace)} is written at the end of the session")
        return self.needed

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        for name, flag in _SESSION_REPORTS.items():
            if setting(config, name):
                self.need(f"{flag} writes one file for the whole session")
        if setting(config, "max_warnings") not in (None, ""):
            self.need("max_warnings counts the warnings of all its files")
        self._check_hooks(config)
        self._is_configured = True
        yield

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._check_hooks(session.config)
        self._has_only_passes = True
        self._first_plugins = session.config.pluginmanager.get_plugins()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        if self.kind == "files":
            self._check_hooks(session.config)  # of the conftest.py files further down
            self._check_start_up()
            later = session.config.pluginmanager.get_plugins() - self._first_plugins
            files = map(_plugin_file, filter(_reaches_all_tests, later))
            self.conftests = sorted(os.path.relpath(file, self._workspace) for file in files)
            kept = session.config.rootpath / (setting(session.config, "cache_dir") or os.devnull)
            self._writes = Effects(os.environ["TMPDIR"], self._own, str(kept), f"{kept.parent}/pytest-cache-files-")
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        """A hook that leaves tests out may be taking a share of them all."""
        before, self._deselected = len(items), 0
        yield
        files = [file_of(hook) for hook in hooks_of(config, ["pytest_collection_modifyitems"])]
        if files and len(items) < before - self._deselected:
            self.need(f"{' or '.join(map(self._name, files))} chooses among the tests")

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        """Counts those that pytest itself leaves out."""
        frame = sys._getframe(1)
        while frame.f_back and module_of(frame).partition(".")[0] == "pluggy":
            frame = frame.f_back
        self._deselected += len(items) if is_pytest(module_of(frame)) else 0

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """pytest refuses two files that would be the same module, but only if it sees both."""
        path = collector.path
        if self.kind != "files" or type(collector) is not pytest.Module or not path.stem.isidentifier():
            return
        if collector.config.getoption("importmode") != "importlib":
            packages = takewhile(self._is_package, path.parents)
            if self._modules.setdefault((path.stem, *(folder.name for folder in packages)), path) != path:
                self.need(f"{self._name(str(path))} has the module name of another test file")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for file in {str(item.path) for item in session.items}:
            if _READS_ALL_TESTS.search(content_of(file)):
                self.need(f"{self._name(file)} works on the list of all tests")
        marks = {*TYING_MARKS, *([WORKER_MARK] if self.is_spread else ())}
        for item in () if self.is_tied else session.items:
            if found := marks.intersection(mark.name for mark in item.iter_markers()):
                self.need(f"{item.nodeid} has the mark {min(found)}, which its file does not show")
                return

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool | None:
        return True if self.needed else None

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """A plugin that follows the results may skip a test for want of one that ran in another process."""
        if not (call.excinfo and self._has_only_passes):
            return
        self._has_only_passes = call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception))
        file = _raised_in(call.excinfo.tb)
        if self._has_only_passes and file in map(file_of, hooks_of(item.config, _SEE_EACH_RESULT)):
            self.need(f"{self._name(file)} skips tests, perhaps by the results of others")

    def _executing(self, event: str, arguments: tuple[Any, ...]) -> None:
        if is_users(file := getattr(arguments[0], "co_filename", ""), self._workspace):
            self._check_text(file)

    def _check_text(self, file: str) -> None:
        if _ASKS_FOR_A_CONTROLLER.search(content_of(file)):
            self.need(f"{self._name(file)} tells pytest-xdist's workers from their controller", spread=True)

    def _check_hooks(self, config: pytest.Config) -> None:
        manager = config.pluginmanager
        own = [plugin for plugin in manager.get_plugins() if is_users(_plugin_file(plugin), self._workspace)]
        for plugin in own:
            self._check_text(file := _plugin_file(plugin))
            if _ASKS_FOR_ALL_TESTS.search(text := content_of(file)):
                self.need(f"{self._name(file)} works on the list of all tests")
            if b"atexit" in text and os.path.basename(file) == "conftest.py":
                self.need(f"{self._name(file)} has work for the end of the process", spread=True)
            for name in filter(_OF_THE_CONTROLLER.fullmatch, dir(plugin)):
                self.need(f"{self._name(file)} has the hook {name}", spread=True)
        for name in (*SEE_ALL_RESULTS, *SEE_ALL_TESTS, "pytest_unconfigure", "pytest_cmdline_main"):
            for hook in hooks_of(config, [name]):
                is_own = is_users(file_of(hook), self._workspace)
                if matters(name, hook, self._workspace) if is_own else is_switched_on(name, hook, config):
                    self.need(f"{self._name(file_of(hook))} has the hook {name}")

    def need(self, reason: str, *, spread: bool = False) -> None:
        if self.needed is None:
            log.debug("the project needs one session: %s", reason)
            self.needed = {"reason": reason, "spread": spread}
        if not self._is_configured:
            self.end_start_up()
            raise Undividable

    def _name(self, file: str) -> str:
        _, installed, rest = file.rpartition(f"site-packages{os.sep}")
        return rest if installed else os.path.relpath(file, self._workspace)


def _raised_in(traceback: TracebackType | None) -> str:
    file = ""
    while traceback:
        if not is_pytest(traceback.tb_frame.f_globals.get("__name__", "")):
            file = traceback.tb_frame.f_code.co_filename
        traceback = traceback.tb_next
    return file


def _reaches_all_tests(plugin: object) -> bool:
    """Whether it is a conftest.py with a hook that pytest also calls for the tests outside its folder."""
    hooks = (name for name in dir(plugin) if name.startswith("pytest_"))
    return Path(_plugin_file(plugin)).name == "conftest.py" and not all(map(_FOR_ITS_FOLDER.fullmatch, hooks))


def _plugin_file(plugin: object) -> str:
    module = plugin if isinstance(plugin, type(sys)) else sys.modules.get(type(plugin).__module__)
    return str(getattr(module, "__file__", ""))
