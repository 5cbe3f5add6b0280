"""Finds out whether a project's tests need one session, because something judges or reports them as a whole.

A session for each file would repeat that work, each time on a part of the tests.
"""

from __future__ import annotations

import dis
import os
import re
import sys
from bisect import insort
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from .. import audit, log
from ..compat.pytest_frames import is_pytest
from ..effects import Effects
from ..observer.look import content_of, is_users
from ..observer.seen import AGENT, module_of
from . import TYING_MARKS, WORKER_MARK

if TYPE_CHECKING:
    from ..protocol import OneSession

_ASKS_FOR_A_CONTROLLER = re.compile(
    rb"PYTEST_XDIST_|workerinput|is_xdist_|get_xdist_worker_id|testrun_uid|getbasetemp\(\)\.parent"
)
_READS_ALL_TESTS = re.compile(rb"session\.(items|testscollected)\b")
_ASKS_FOR_ALL_TESTS = re.compile(_READS_ALL_TESTS.pattern + rb"|\bitems\[:\]\s*=")
_FOR_ITS_FOLDER = re.compile(
    r"pytest_(runtest_(setup|call|teardown|makereport|log.*)|pyfunc_call|generate_tests|collect_.*|ignore_collect"
    r"|pycollect_.*|collectstart|collectreport|itemcollected|make_collect_report|fixture_.*|assert.*|exception_interact)"
)
"""The hooks of a conftest.py that pytest calls only for the tests below it."""
_OF_THE_CONTROLLER = re.compile(r"pytest_(xdist_.*|configure_node|testnode.*|handlecrashitem)")
_SEE_ALL_RESULTS = ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_runtestloop")
_SEE_ALL_TESTS = ("pytest_collection_modifyitems", "pytest_collection_finish")
_SEE_EACH_RESULT = ("pytest_runtest_makereport", "pytest_runtest_logreport")
_JUDGING = frozenset({"exitstatus", "testsfailed", "shouldfail", "exit", "_exit", "fail"})
_ORDERING = frozenset({"sort", "sorted", "reverse", "insert", "len", "enumerate", "clear"})
"""With these, what a hook does with one test may depend on the others."""
_SETS_THE_VERDICT = re.compile(rb"\.(exitstatus|testsfailed)\s*[|+]?=[^=]")
_TURNS_OFF = re.compile(r"(^|[-_])(no|disable|ignore|skip|allow)([-_]|$)")
_RAISE = dis.opmap["RAISE_VARARGS"]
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
        audit.listen(("exec",), self._executing)

    def end_start_up(self) -> None:
        audit.forget(self._executing)

    def finish(self) -> OneSession | None:
        """What a plugin wrote as the listing ended, each file's session would write over."""
        if self._writes and (path := self._writes.first_change()):
            self.need(f"{os.path.relpath(path, self._workspace)} is written at the end of the session")
        return self.needed

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        for name, flag in _SESSION_REPORTS.items():
            if _setting(config, name):
                self.need(f"{flag} writes one file for the whole session")
        if _setting(config, "max_warnings") not in (None, ""):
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
            for plugin in session.config.pluginmanager.get_plugins() - self._first_plugins:
                hooks = [name for name in dir(plugin) if name.startswith("pytest_")]
                if Path(file := _plugin_file(plugin)).name == "conftest.py" and not all(
                    map(_FOR_ITS_FOLDER.fullmatch, hooks)
                ):
                    insort(self.conftests, os.path.relpath(file, self._workspace))
            kept = session.config.rootpath / (_setting(session.config, "cache_dir") or os.devnull)
            self._writes = Effects(os.environ["TMPDIR"], self._own, str(kept), f"{kept.parent}/pytest-cache-files-")
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        """A hook that leaves tests out may be taking a share of them all."""
        before, self._deselected = len(items), 0
        yield
        files = [_file(hook) for hook in _hooks(config, ["pytest_collection_modifyitems"])]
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
        if self._has_only_passes and file in map(_file, _hooks(item.config, _SEE_EACH_RESULT)):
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
            self._check_text(_plugin_file(plugin))
            if _ASKS_FOR_ALL_TESTS.search(content_of(_plugin_file(plugin))):
                self.need(f"{self._name(_plugin_file(plugin))} works on the list of all tests")
            for name in filter(_OF_THE_CONTROLLER.fullmatch, dir(plugin)):
                self.need(f"{self._name(_plugin_file(plugin))} has the hook {name}", spread=True)
        for name in (*_SEE_ALL_RESULTS, *_SEE_ALL_TESTS, "pytest_unconfigure", "pytest_cmdline_main"):
            for hook in _hooks(config, [name]):
                is_own = is_users(_file(hook), self._workspace)
                if _matters(name, hook, self._workspace) if is_own else _is_switched_on(name, hook, config):
                    self.need(f"{self._name(_file(hook))} has the hook {name}")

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


def _matters(name: str, hook: Any, workspace: str) -> bool:
    """Whether a hook of the workspace, or a helper that it calls, may come to something else with fewer tests."""
    functions, codes = [hook], list[CodeType]()
    for function in functions:
        codes += (own := list(_nested(function.__code__)))
        for helper in (function.__globals__.get(name) for code in own for name in code.co_names):
            if type(helper) is FunctionType and helper not in functions and is_users(_file(helper), workspace):
                functions.append(helper)
    names = {name for code in codes for name in code.co_names}
    judges = not names.isdisjoint(_JUDGING) or any(_RAISE in code.co_code[::2] for code in codes)
    return name in _SEE_ALL_RESULTS or judges or (name in _SEE_ALL_TESTS and not names.isdisjoint(_ORDERING))


def _is_switched_on(name: str, hook: Any, config: pytest.Config) -> bool:
    """Whether an installed plugin sets the verdict or chooses tests, and its hook reads no option that is off."""
    words = {word for code in _nested(hook.__code__) for word in (*code.co_names, *code.co_consts) if type(word) is str}
    options = {word.lstrip("-").replace("-", "_") for word in words}.intersection(vars(config.option))
    is_on = any(_TURNS_OFF.search(option) or _setting(config, option) for option in options)
    if name in _SEE_ALL_TESTS:
        return is_on and "pytest_deselected" in words
    if name != "pytest_sessionfinish" and words.isdisjoint({"exitstatus", "testsfailed"}):
        return False
    return (is_on or not options) and bool(_SETS_THE_VERDICT.search(content_of(_file(hook))))


def _hooks(config: pytest.Config, names: Iterable[str]) -> Iterator[Any]:
    """The functions of plugins for these hooks, without those of pytest, pytest-xdist and the agent."""
    for name in names:
        for hook in getattr(config.hook, name).get_hookimpls():
            module = getattr(hook.function, "__module__", None) or ""
            if hasattr(hook.function, "__code__") and not (is_pytest(module) or module.startswith((AGENT, "xdist."))):
                yield hook.function


def _setting(config: pytest.Config, name: str) -> Any:
    """An option, or else the entry of that name in pytest's settings file."""
    if (value := getattr(config.option, name, None)) is not None:
        return value
    try:
        return config.getini(name)
    except ValueError:
        return None


def _raised_in(traceback: TracebackType | None) -> str:
    file = ""
    while traceback:
        if not is_pytest(traceback.tb_frame.f_globals.get("__name__", "")):
            file = traceback.tb_frame.f_code.co_filename
        traceback = traceback.tb_next
    return file


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _file(function: Any) -> str:
    return str(function.__code__.co_filename)


def _plugin_file(plugin: object) -> str:
    module = plugin if isinstance(plugin, type(sys)) else sys.modules.get(type(plugin).__module__)
    return str(getattr(module, "__file__", ""))
