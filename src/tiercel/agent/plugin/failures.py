"""What follows a failed test: `--retries` runs it again, and `--fail-fast` starts no other."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import ExitStack
from os import F_OK, access
from os.path import dirname, join
from types import ModuleType
from typing import Any

import pytest

from .. import log
from ..compat import pytest_internals
from ..compat.pytest_frames import is_pytest
from ..record import HALT
from .cases import Cases, is_subtest


class Retries:
    """Runs a failed test again through the whole of pytest's protocol, so that every plugin takes part."""

    def __init__(self, cases: Cases, retries: int) -> None:
        self._cases = cases
        self._retries = retries
        self._left: int | None = None
        """The attempts that remain after this one. None between tests."""
        self._failed_phase: str | None = None
        self._failed_scope: str | None = None
        self._retried_subtests: set[str] = set()
        """The tests whose only failed subtests were in attempts that do not count."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, None]:
        self._failed_scope = None
        if self._left is not None:  # one of the attempts that the loop below makes
            yield
            return
        self._left, self._failed_phase, restore = self._retries, None, _save_state(item)
        outcome = yield
        try:
            while self._failed_phase and not outcome.excinfo:
                log.debug("retrying %s, which failed in its %s", self._cases.id_of(item), self._failed_phase)
                self._left, self._failed_phase = self._left - 1, None
                restore()
                self._cases.start_attempt()
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        except BaseException as error:
            outcome.force_exception(error)
        self._left = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        if report.failed and self._left:
            self._failed_phase = self._failed_phase or report.when
            self._cases.discard_attempt(report)
            report.outcome = "rerun"  # type: ignore[assignment]
            if is_subtest(report):
                self._retried_subtests.add(report.nodeid)
        elif report.failed:
            self._retried_subtests.discard(report.nodeid)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Answers before pytest does, which would fail every later attempt for a subtest that failed in the first."""
        if report.nodeid in self._retried_subtests and report.when == "call" and report.passed:
            return None if is_subtest(report) else ("passed", ".", "PASSED")
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """The innermost fixture that fails is the cause."""
        if (yield).excinfo:
            self._failed_scope = self._failed_scope or fixturedef.scope

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_runtest_teardown")
    def pytest_runtest_teardown_keeping(self, item: pytest.Item) -> Generator[None, Any, None]:
        """The next attempt needs the same fixtures, also if this is the last test."""
        with ExitStack() as undo:
            if self._failed_phase and not self._is_set_up_broken():
                pytest_internals.tear_down_as_before(item.parent, undo)
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Tears down fixtures of every scope, since one that failed to set up would raise the same error again."""
        if self._is_set_up_broken():
            manager = item.config.pluginmanager
            others = [
                plugin
                for plugin in manager.get_plugins()
                if not (isinstance(plugin, ModuleType) and is_pytest(plugin.__name__))
            ]
            manager.subset_hook_caller("pytest_runtest_teardown", others)(item=item, nextitem=None)

    def _is_set_up_broken(self) -> bool:
        return self._failed_phase == "setup" and self._failed_scope != "function"


def _save_state(item: pytest.Item) -> Callable[[], None]:
    """Returns a function that undoes what an attempt leaves on the test's item, instance or doctest."""
    instance = getattr(item, "instance", None)
    namespaces = [getattr(instance, "__dict__", {}), getattr(getattr(item, "dtest", None), "globs", {})]
    before, properties = [dict(namespace) for namespace in namespaces], list(item.user_properties)

    def restore() -> None:
        for namespace, content in zip(namespaces, before, strict=True):
            namespace.clear()
            namespace.update(content)
        item.user_properties[:] = properties
        pytest_internals.forget_output(item)

    return restore


class FailFast:
    """Starts no test after a failure, in this session or any other. A test that is running may finish."""

    def __init__(self, inbox: str, cases: Cases) -> None:
        self._halt_file = join(dirname(inbox), HALT)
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
            self.halted = access(self._halt_file, F_OK)
            # pytest does not know of a case that fails by the project's settings, such as a forbidden skip.
            if self.halted or self._cases.has_failure:
                self._session.shouldfail = "stopping after a failure"
