"""`--fail-fast`: no test starts after a failure, in this piece or any other. One that is running may finish."""

from __future__ import annotations

from collections.abc import Generator
from os import F_OK, access
from os.path import dirname, join
from typing import Any

import pytest

from ..record import HALT
from .cases import Cases


class Halting:
    def __init__(self, inbox: str, cases: Cases) -> None:
        self._sign = join(dirname(inbox), HALT)
        self._cases = cases
        self._session: pytest.Session | None = None
        self.halted = False
        """Whether it was stopped for a failure elsewhere."""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None, Any, None]:
        yield
        if self._session and not self._session.shouldfail:
            self.halted = access(self._sign, F_OK)
            # pytest does not know of a case that the table's settings fail.
            if self.halted or self._cases.has_failure:
                self._session.shouldfail = "stopping after a failure"
