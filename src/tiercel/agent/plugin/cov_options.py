"""pytest-cov's options, as pytest itself reads them.

As a program it tells which file `--cov-config` names, which has to be known before anything is measured. It takes
the questions as JSON on its standard input, and runs none of the user's code.
"""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from typing import Any

import pytest

from ..cov_config import named_by_variable

_LOOK_AROUND = ".coveragerc"
"""The default of `--cov-config`, which stands for wherever coverage.py looks."""


def declare(parser: pytest.Parser) -> None:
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


def asked(config: pytest.Config, options: Namespace, workspace: str, rcfile: str | None) -> dict[str, Any]:
    """Some fields of `evidence.results.Asked`, in a form that holds in any checkout. `rcfile` is COVERAGE_RCFILE."""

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
        "ini_folder": config.inipath and os.path.relpath(config.inipath.parent, workspace),
    }


class _Parsed(BaseException):
    pass


class _Stopper:
    """Ends pytest when it has joined its arguments, and is about to load the plugins that they name."""

    def pytest_addoption(self, parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
        declare(parser)

        def stop(arguments: list[str], **_: object) -> None:
            raise _Parsed(pluginmanager.get_plugin("pytestconfig"), parser.parse_known_args(arguments))

        vars(pluginmanager)["consider_preparse"] = stop


def _answer(workspace: str, root: str, arguments: list[str], variables: dict[str, str]) -> dict[str, Any] | None:
    """None if pytest refuses its settings. It will do so again for the tests, and say why."""
    os.chdir(root)
    os.environ.update(variables)
    with suppress(Exception), redirect_stdout(sys.stderr):
        try:
            pytest.main(arguments, plugins=[_Stopper()])
        except _Parsed as parsed:
            return asked(parsed.args[0], parsed.args[1], workspace, named_by_variable())
    return None


def main(arguments: list[str]) -> int:
    json.dump([_answer(arguments[0], *question) for question in json.load(sys.stdin)], sys.stdout)
    return 0
