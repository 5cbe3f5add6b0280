"""Loaded with `-p` under `network = "loopback"`. It fails whatever test was running during a forbidden attempt.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..process.network import RULE, attempts, guard
from ..record import VARIABLE

_INBOX = os.environ[VARIABLE]
_WORKER = os.environ.get("PYTEST_XDIST_WORKER", "")
guard(_INBOX)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    outcome = yield
    if not outcome.excinfo and (tried := attempts(_INBOX, _WORKER)):
        report, why = outcome.get_result(), f"It tried to {', and to '.join(tried[:5])}, {RULE}."
        if report.failed:
            report.sections.append(("network", why))
        else:
            vars(report).pop("wasxfail", None)
            report.outcome, report.longrepr = "failed", why
