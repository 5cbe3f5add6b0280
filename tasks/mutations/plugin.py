"""The pytest plugin: runs the chosen tests in their order, tells `reach` whose turn it is, and reports on each."""

import hashlib
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from tasks.mutations.reach import TEST

CHOSEN, RESULTS = "MUTATIONS_CHOSEN", "MUTATIONS_RESULTS"


def tag(name: str) -> str:
    """Stands for a test or a fixture in a variable. Tiercel hides the words of a variable's value in what it stores."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if chosen := json.loads(Path(os.environ[CHOSEN]).read_bytes()):
        by_id = {item.nodeid: item for item in items}
        items[:] = [by_id[id] for id in chosen if id in by_id]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    os.environ[TEST] = tag(item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
    """What a shared fixture reaches counts for every test that uses it."""
    test = os.environ[TEST]
    os.environ[TEST] = test if fixturedef.scope == "function" else tag(fixturedef.argname)
    try:
        return (yield)
    finally:
        os.environ[TEST] = test


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Function) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    with open(os.environ[RESULTS], "a", encoding="utf-8") as results:
        print(json.dumps([item.nodeid, report.failed, report.duration, item.fixturenames]), file=results)
    return report
