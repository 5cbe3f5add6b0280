"""A pytest plugin for a session that only collects, so that its cases can be numbered."""

from __future__ import annotations

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop() -> bool:
    return True
