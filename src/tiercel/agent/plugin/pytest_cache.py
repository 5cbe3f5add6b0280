"""pytest's cache, which all the pieces of a project share, though each knows only its own file's tests."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

_FAILURES = "cache/lastfailed"


class SharedCache:
    def __init__(self, config: pytest.Config, file: str | None) -> None:
        self._file = file
        self._own: set[str] = set()
        # It rewrites the ids of all tests for each piece, and only --new-first has a use for them.
        if (ids := config.pluginmanager.get_plugin("nfplugin")) and not config.getoption("newfirst"):
            config.pluginmanager.unregister(ids)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File) and str(collector.path) == self._file:
            self._own.add(collector.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        """pytest stores the failures that it read at its start. Other pieces have added theirs since."""
        cache = getattr(session.config, "cache", None)
        before = cache.get(_FAILURES, {}) if cache else {}
        yield
        if cache and (after := cache.get(_FAILURES, {})) != before:
            others = {id: True for id in before if id.partition("::")[0] not in self._own}
            cache.set(_FAILURES, others | {id: True for id in after if id.partition("::")[0] in self._own})
