"""Spares pytest's terminal reporter the drawing of progress for passing tests, which costs 5% of a fast suite.

The runner shows those from the record. The reporter still counts them, and logs all else as usual.
"""

from __future__ import annotations

from typing import Any

import pytest


def silence(config: pytest.Config, piece: str) -> None:
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and piece:
        reporter.write_sep("-", piece)
    if type(reporter).__module__ != "_pytest.terminal" or config.option.verbose > 0 or config.option.capture == "no":
        return

    def logreport(report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            return reporter.pytest_runtest_logreport(report)  # type: ignore[no-any-return]
        category = ""
        if report.when == "call" and not hasattr(report, "context"):
            category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        reporter.stats.setdefault(category, []).append(report)

    replacements: dict[str, Any] = {
        "pytest_runtest_logstart": lambda *_: None,
        "pytest_runtest_logreport": logreport,
    }
    for name, replacement in replacements.items():
        for implementation in getattr(config.hook, name).get_hookimpls():
            if implementation.plugin is reporter:
                implementation.function = replacement
