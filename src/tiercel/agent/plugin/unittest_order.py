"""For `runner = "unittest"` and `"django"`: runs the tests in that runner's order, on which a suite may rely."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import Any

import pytest


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, Any, None]:
    """unittest takes a module's classes by name. Django then puts its own kinds of test case first."""
    files = {path: at for at, path in enumerate(dict.fromkeys(item.path for item in items))}
    yield
    django = sys.modules.get("django.test") if config.pluginmanager.hasplugin("django") else None
    kinds = (django.TestCase, django.SimpleTestCase, object) if django else (object,)

    def place(item: pytest.Item) -> tuple[int, int, str]:
        case = item.getparent(pytest.Class)
        kind = next(at for at, base in enumerate(kinds) if issubclass(case.obj if case else object, base))
        return kind, files.get(item.path, len(files)), case.name if case else ""

    items.sort(key=place)
