"""pytest's terminal report, which goes to the batch's log, and the debugger, which needs the real terminal."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..compat import pytest_internals
from ..record import LOG


def start_section(config: pytest.Config, title: str) -> None:
    """Writes a job's heading to the log, and spares pytest the progress that nobody would read there."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and title:
        reporter.write_sep("-", title)
        reporter.flush()  # or a crash would leave an empty log
    if reporter and config.option.verbose <= 0 and config.option.capture != "no":
        pytest_internals.skip_progress(config, reporter)


def expect_exit(config: pytest.Config) -> None:
    """Keeps pytest from describing `pytest.exit`, for which it parses the source of each frame."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    pytest_internals.replace_hook(config, reporter, "pytest_keyboard_interrupt", lambda *_: None)


class ReportToLog:
    """Under `--no-capture` the tests have the runner's own streams. This keeps pytest's report of them in the log."""

    def __init__(self) -> None:
        self._log = os.fdopen(int(os.environ.pop(LOG)), "w", encoding="utf-8", errors="backslashreplace", buffering=1)
        self._writer: Any = None
        self._terminal: Any = None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.pluginmanager.has_plugin("terminalreporter"):
            self._writer = config.get_terminal_writer()
            self._terminal = pytest_internals.redirect(self._writer, self._log)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_exception_interact(self) -> Generator[None, Any, None]:
        """What pytest writes meanwhile is for the person: live logs, and the traceback before `--pdb` prompts."""
        if self._writer is None:
            yield
            return
        before = pytest_internals.redirect(self._writer, self._terminal)
        yield
        pytest_internals.redirect(self._writer, before)

    pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest_exception_interact


class NoDebugger:
    """Fails a test that stops at a breakpoint while its output is captured, since nobody could answer the prompt."""

    def pytest_enter_pdb(self) -> None:
        __tracebackhide__ = True
        pytest.fail("It stopped at a breakpoint. To use the debugger, run it with --no-capture.")
