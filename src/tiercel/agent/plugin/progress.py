"""Spares pytest's terminal reporter work that nobody would read. It logs all else as usual."""

from __future__ import annotations

from typing import Any

import pytest


def silence(config: pytest.Config, piece: str) -> None:
    """Drawing the progress of passing tests costs 5% of a fast suite. The reporter still counts them."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and piece:
        reporter.write_sep("-", piece)
        reporter.flush()  # or a crash would leave an empty log
    if type(reporter).__module__ != "_pytest.terminal" or config.option.verbose > 0 or config.option.capture == "no":
        return

    def logreport(report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            return reporter.pytest_runtest_logreport(report)  # type: ignore[no-any-return]
        category = ""
        if report.when == "call" and not hasattr(report, "context"):
            category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        reporter.stats.setdefault(category, []).append(report)

    _replace(config, pytest_runtest_logstart=lambda *_: None, pytest_runtest_logreport=logreport)


def expect_exit(config: pytest.Config) -> None:
    """For `pytest.exit` it would parse the source of each frame, which takes as long as importing pytest."""
    _replace(config, pytest_keyboard_interrupt=lambda *_: None)


def _replace(config: pytest.Config, **replacements: Any) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for name, replacement in replacements.items():
        for implementation in getattr(config.hook, name).get_hookimpls():
            if implementation.plugin is reporter:
                implementation.function = replacement
