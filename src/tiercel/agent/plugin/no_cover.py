"""pytest-cov's `no_cover` marker and fixture: what such a test calls does not count as covered."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from ..process.children import Measurement


class NoCover:
    """As in pytest-cov, the test's fixtures are still measured."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        is_marked = item.get_closest_marker("no_cover") or "no_cover" in getattr(item, "fixturenames", ())
        with ExitStack() as stack:
            if is_marked and (measurement := Measurement.current):
                measurement.pause()
                stack.callback(measurement.resume)
            yield


class _Fixture:
    @pytest.fixture
    def no_cover(self) -> None:
        """Leaves the test out of the coverage."""


def register(config: pytest.Config, *, declare: bool) -> None:
    """`declare` adds the marker and the fixture, for an environment that has no pytest-cov."""
    config.pluginmanager.register(NoCover())
    if declare:
        config.addinivalue_line("markers", "no_cover: leave this test out of the coverage.")
        config.pluginmanager.register(_Fixture())
