"""What the plugin needs of pytest and cannot get through its public API. Each function says what happens without."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import pytest

from .. import log
from . import find, has
from .pytest_frames import is_pytest

PRIVATE_NAMES = (
    "_pytest._io.terminalwriter:TerminalWriter._file",
    "_pytest.assertion.rewrite",
    "_pytest.assertion.rewrite:AssertionRewriter",
    "_pytest.assertion.rewrite:AssertionRewriter.run",
    "_pytest.assertion.rewrite:PYC_TAIL",
    "_pytest.cacheprovider:nfplugin",
    "_pytest.config:consider_preparse",
    "_pytest.fixtures:name2fixturedefs",
    "_pytest.junitxml:node_reporters_ordered",
    "_pytest.junitxml:to_xml",
    "_pytest.nodeid:NodeId.parse",
    "_pytest.nodes:_id",
    "_pytest.nodes:_nodeid",
    "_pytest.nodes:_report_sections",
    "_pytest.python:_fixtureinfo",
    "_pytest.runner:SetupState.teardown_exact",
    "_pytest.runner:_setupstate",
    "_pytest.terminal:stats",
    "xdist.looponfail",
)

XDIST_PLUGINS = ("xdist", "xdist.looponfail")
"""The names under which pytest would load pytest-xdist. With others, it is loaded though it is not used."""
_TALLY = "@py_tally"
_BYTECODE_TAG = "-tiercel2"
"""Keeps this bytecode apart from plain pytest's. Its number must change with what is added to a module."""


def count_assertions(new_tally: Callable[[], list[Any]]) -> None:
    """Makes each rewritten module call `new_tally`, and each of its assertions add one to that list's first element.

    If pytest rewrites in another way, nothing is counted.
    """
    rewrite = find("_pytest.assertion.rewrite")
    if not (rewrite and has(rewrite, "AssertionRewriter", "PYC_TAIL") and has(rewrite.AssertionRewriter, "run")):
        return
    rewriter = rewrite.AssertionRewriter
    run = rewriter.run

    def run_and_count(self: Any, module: ast.Module) -> None:
        counted = []

        def visit_and_count(assertion: ast.Assert) -> list[ast.stmt]:
            statements = rewriter.visit_Assert(self, assertion)
            counted.append(assertion)
            return [_at(statements[0], _increment()), *statements]

        self.visit_Assert = visit_and_count  # ast.NodeVisitor calls it by this name
        run(self, module)
        if counted:
            index = next(index for index, statement in enumerate(module.body) if not _must_be_first(statement))
            module.body[index:index] = [_at(module.body[index], new) for new in _make_tally(rewrite.__name__)]

    if hasattr(rewriter, "visit_Assert"):
        rewrite.tiercel_tally = new_tally
        rewrite.PYC_TAIL = rewrite.PYC_TAIL.removesuffix(".pyc") + _BYTECODE_TAG + ".pyc"
        rewriter.run = run_and_count


def _increment() -> ast.stmt:
    first = ast.Subscript(ast.Name(_TALLY, ast.Load()), ast.Constant(0), ast.Store())
    return ast.AugAssign(first, ast.Add(), ast.Constant(1))


def _make_tally(module: str) -> list[ast.stmt]:
    call = ast.Call(ast.Attribute(ast.Name(_TALLY, ast.Load()), "tiercel_tally", ast.Load()), [], [])
    return [ast.Import([ast.alias(module, _TALLY)]), ast.Assign([ast.Name(_TALLY, ast.Store())], call)]


def _must_be_first(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__"
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _at(neighbour: ast.stmt, statement: ast.stmt) -> ast.stmt:
    """Puts a new statement where its neighbour starts, so that it adds no line to the coverage."""
    line, column = neighbour.lineno, neighbour.col_offset
    for node in ast.walk(statement):
        vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
    return statement


def set_node_id(node: Any, nodeid: str) -> bool:
    """Changes the id of a collected node. Returns whether that worked."""
    if hasattr(node, "_nodeid"):
        node._nodeid = nodeid
    elif has(node, "_id") and has(node._id, "parse"):  # from pytest 9.2
        node._id = node._id.parse(nodeid)
    return bool(node.nodeid == nodeid)


def forget_output(item: pytest.Item) -> None:
    """Drops what a test has printed so far. Without this, a retry's report shows each attempt's output."""
    if has(item, "_report_sections"):
        item._report_sections.clear()


def fixtures_of(item: Any) -> list[Any]:
    """The definitions of the fixtures that a test names. Without this, a session fixture may be set up once more."""
    known = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [fixture for overrides in known.values() for fixture in overrides[-1:]]


def tear_down_as_before(following: Any, undo: ExitStack) -> bool:
    """Until `undo` is closed, pytest keeps the fixtures that it would keep for this test or collector.

    Returns whether that works. Without it, a session fixture may be set up once more.
    """
    if not (has(session := following.session, "_setupstate") and has(state := session._setupstate, "teardown_exact")):
        return False
    tear_down = state.teardown_exact
    state.teardown_exact = lambda _: tear_down(following)
    undo.callback(setattr, state, "teardown_exact", tear_down)
    return True


def take_junit_writers(config: pytest.Config) -> list[Any]:
    """The list in which pytest puts a writer for each `<testcase>`. It then writes no file of its own.

    Without this the list stays empty, and Tiercel's own elements stand for pytest's.
    """
    for plugin in config.pluginmanager.get_plugins():
        if is_pytest(type(plugin).__module__) and hasattr(plugin, "node_reporters_ordered"):
            for hook in ("pytest_sessionfinish", "pytest_terminal_summary"):
                replace_hook(config, plugin, hook, lambda *_: None)
            writers: list[Any] = plugin.node_reporters_ordered
            return writers
    return []


def junit_elements(writers: list[Any]) -> list[Any]:
    return [writer.to_xml() for writer in writers if has(writer, "to_xml")]


def redirect(writer: Any, file: TextIO) -> TextIO:
    """Sends pytest's terminal output to `file`, and returns where it went before. Without this, it stays there."""
    if not has(writer, "_file"):
        return file
    before: TextIO = writer._file
    writer._file = file
    return before


def skip_list_of_ids(config: pytest.Config) -> None:
    """Stops pytest from rewriting the ids of all tests in its cache. Without this, each session takes longer."""
    if plugin := config.pluginmanager.get_plugin("nfplugin"):
        config.pluginmanager.unregister(plugin)
    elif hasattr(config, "cache"):
        log.debug("pytest has no nfplugin")


def before_plugins_load(manager: pytest.PytestPluginManager, call: Callable[[list[str]], None]) -> None:
    """Calls `call` with pytest's joined arguments, in place of loading the plugins that they name; or never."""
    if has(manager, "consider_preparse"):
        vars(manager)["consider_preparse"] = lambda arguments, **_: call(arguments)


def skip_progress(config: pytest.Config, reporter: Any) -> None:
    """Makes pytest's own reporter count passing tests without drawing them. Without this, they take 5% longer."""
    if not (is_pytest(type(reporter).__module__) and has(reporter, "stats")):
        return

    def logreport(report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            reporter.pytest_runtest_logreport(report)
            return
        category = ""
        if report.when == "call" and not hasattr(report, "context"):
            category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        reporter.stats.setdefault(category, []).append(report)

    replace_hook(config, reporter, "pytest_runtest_logstart", lambda *_: None)
    replace_hook(config, reporter, "pytest_runtest_logreport", logreport)


def replace_hook(config: pytest.Config, plugin: object, name: str, function: Callable[..., None]) -> None:
    """Swaps one hook of a plugin. pluggy only promises that `function` can be read, so this must be a mere speed-up."""
    for implementation in getattr(config.hook, name).get_hookimpls():
        if implementation.plugin is plugin:
            with log.suppress(AttributeError):
                implementation.function = function


def is_doctest_module(collector: pytest.Module) -> bool:
    """pytest does not export the collector of doctests, which is its only kind of `Module` that is no test file."""
    subclasses = [kind for kind in type(collector).__mro__ if issubclass(kind, pytest.Module)][:-1]
    return any(is_pytest(kind.__module__) or "Doctest" in kind.__name__ for kind in subclasses)


def broken_conftest(error: BaseException) -> Path | None:
    """The conftest.py that could not be imported, if that is what `error` says. pytest does not export its class."""
    if not (error.__cause__ and is_pytest(type(error).__module__)):
        return None
    return next((value for value in vars(error).values() if isinstance(value, Path)), None)
