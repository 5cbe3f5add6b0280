"""`--retries`: runs a failed test again, through the whole of pytest's protocol, so that every plugin takes part."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from .cases import Cases


class Retries:
    def __init__(self, config: pytest.Config, cases: Cases, retries: int) -> None:
        self._config = config
        self._cases = cases
        self._retries = retries
        self._left: int | None = None
        """None between tests."""
        self._failed_in: str | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, None]:
        if self._left is not None:  # one of the attempts that the loop below makes
            yield
            return
        self._left, self._failed_in, restore = self._retries, None, _saved(item)
        outcome = yield
        try:
            while self._failed_in and not outcome.excinfo:
                self._left, self._failed_in = self._left - 1, None
                restore()
                self._cases.try_again()
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        except BaseException as error:
            outcome.force_exception(error)
        self._left = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        if report.failed and self._left:
            self._failed_in = self._failed_in or report.when
            self._cases.set_aside(report)
            report.outcome = "rerun"  # type: ignore[assignment]
            # pytest would fail every later attempt for the subtests that failed in this one.
            if key := getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None):
                self._config.stash.get(key, {}).clear()
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """A fixture of a wider scope that failed to set up would only raise the same error again."""
        if self._failed_in == "setup":
            item.session._setupstate.teardown_exact(None)


def _saved(item: pytest.Item) -> Callable[[], None]:
    """Returns what takes back the traces that an attempt leaves on the test's item, instance or doctest."""
    instance = getattr(item, "instance", None)
    spaces = [getattr(instance, "__dict__", {}), getattr(getattr(item, "dtest", None), "globs", {})]
    before, properties = [dict(space) for space in spaces], list(item.user_properties)

    def restore() -> None:
        for space, content in zip(spaces, before, strict=True):
            space.clear()
            space.update(content)
        item.user_properties[:] = properties
        item._report_sections.clear()

    return restore
