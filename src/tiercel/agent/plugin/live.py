"""`--no-capture`: the tests have the runner's own streams, and pytest's report of them still goes to the log."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..record import LOG


class Live:
    def __init__(self) -> None:
        self._log = os.fdopen(int(os.environ.pop(LOG)), "w", encoding="utf-8", errors="backslashreplace", buffering=1)
        self._writer: Any = None
        self._terminal: Any = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.pluginmanager.has_plugin("terminalreporter"):
            self._writer = config.get_terminal_writer()
            self._terminal, self._writer._file = self._writer._file, self._log

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_exception_interact(self) -> Generator[None, Any, None]:
        """What pytest writes meanwhile is for the person: live logs, and the traceback before `--pdb` prompts."""
        if self._writer is None:
            yield
            return
        before, self._writer._file = self._writer._file, self._terminal
        yield
        self._writer._file = before

    pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest_exception_interact


class Captured:
    def pytest_enter_pdb(self) -> None:
        __tracebackhide__ = True
        pytest.fail("It stopped at a breakpoint. To use the debugger, run it with --no-capture.")
