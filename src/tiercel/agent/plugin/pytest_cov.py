"""Stands in for pytest-cov: takes its options, and honours its `no_cover` marker and fixture.

As a program, it reads those options for each project, because `--cov-config` has to be known before anything is
measured. It runs no test and no conftest.py.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import ExitStack, redirect_stdout
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from .. import channel, log
from ..children import Measurement
from ..compat import pytest_internals
from ..cov_config import named_by_variable

if TYPE_CHECKING:
    from ..protocol import AskedOptions

_LOOK_AROUND = ".coveragerc"
"""The default of `--cov-config`, which stands for wherever coverage.py looks."""


def is_installed() -> bool:
    return find_spec("pytest_cov") is not None


def turn_off(early_config: pytest.Config) -> None:
    """pytest-cov measures nothing unless it finds `--cov` here."""
    early_config.known_args_namespace.cov_source = []


def declare_options(parser: pytest.Parser) -> None:
    """For a session without pytest-cov."""
    group = parser.getgroup("tiercel", "pytest-cov's options, which Tiercel takes")
    group.addoption("--cov", dest="cov_source", nargs="?", action="append", const=True)
    group.addoption("--cov-reset", dest="cov_source", action="store_const", const=[])
    group.addoption("--cov-config")
    group.addoption("--cov-fail-under", type=float)
    for name in ("--no-cov-on-fail", "--no-cov", "--cov-append", "--cov-branch"):
        group.addoption(name, action="store_true")
    for name in ("--cov-report", "--cov-precision", "--cov-context"):
        group.addoption(name, action="append")


def asked(config: pytest.Config, options: Namespace, workspace: str, rcfile: str | None) -> AskedOptions:
    """What pytest-cov's options ask for, with paths that hold in any checkout. `rcfile` is COVERAGE_RCFILE."""

    def portable(path: str) -> str:
        inside = (path + os.sep).startswith(workspace + os.sep)
        return os.path.relpath(path, config.invocation_params.dir) if inside else path

    named = getattr(options, "cov_config", None)
    named = named if named and named != _LOOK_AROUND else rcfile
    sources = getattr(options, "cov_source", None) or []
    # A bare `--cov` at the end of `addopts` takes the first of the tests' paths, which Tiercel gave, for its value.
    is_bare = any(source is True or source in config.invocation_params.args[:1] for source in sources)
    return {
        "fail_under": getattr(options, "cov_fail_under", None),
        "branch": bool(getattr(options, "cov_branch", None)),
        "cov_sources": [] if is_bare else [portable(source or ".") for source in sources],
        "bare_cov": is_bare,
        "cov_config": named and portable(named),
        "ini_folder": os.path.relpath(config.inipath.parent, workspace) if config.inipath else None,
    }


def register_no_cover(config: pytest.Config) -> None:
    config.pluginmanager.register(_NoCover())
    if not is_installed():
        config.addinivalue_line("markers", "no_cover: leave this test out of the coverage.")
        config.pluginmanager.register(_NoCoverFixture())


class _NoCover:
    """What such a test calls does not count as covered. As in pytest-cov, its fixtures are still measured."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        is_marked = item.get_closest_marker("no_cover") or "no_cover" in getattr(item, "fixturenames", ())
        with ExitStack() as stack:
            if is_marked and (measurement := Measurement.current):
                measurement.pause()
                stack.callback(measurement.resume)
            yield


class _NoCoverFixture:
    @pytest.fixture
    def no_cover(self) -> None:
        """Leaves the test out of the coverage."""


class _Answered(BaseException):
    """Carries the answer out of pytest."""


class _OptionReader:
    """Ends pytest as soon as it has joined its arguments: before it loads any plugin if it can, and else after."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace

    def pytest_addoption(self, parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
        declare_options(parser)
        config = next(plugin for plugin in pluginmanager.get_plugins() if isinstance(plugin, pytest.Config))
        pytest_internals.before_plugins_load(pluginmanager, lambda arguments: self._answer(config, parser, arguments))

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> None:
        self._answer(early_config, parser, args)

    def _answer(self, config: pytest.Config, parser: pytest.Parser, arguments: list[str]) -> NoReturn:
        raise _Answered(asked(config, parser.parse_known_args(arguments), self._workspace, named_by_variable()))


def _read_options(workspace: str, request: dict[str, Any]) -> object:
    """None if pytest refuses its settings. It will do so again for the tests, and say why."""
    os.chdir(request["root"])
    os.environ.update(request["variables"])
    with log.suppress(Exception), redirect_stdout(sys.stderr):
        try:
            pytest.main(request["arguments"], plugins=[_OptionReader(workspace)])
        except _Answered as answered:
            return answered.args[0]
    return None


def main(arguments: list[str]) -> int:
    return channel.serve(partial(_read_options, arguments[0]))
