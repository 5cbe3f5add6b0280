"""Keeps what pytest itself would write for each case under `--junitxml`, so that all its settings for that apply.

The runner joins those elements into one file for the whole run.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any
from xml.etree import ElementTree

import pytest

from ..compat import pytest_internals
from ..record import Record, clip

_LONGEST_TEXT = 1_000_000


class JUnitElements:
    def __init__(self, config: pytest.Config, record: Record, id_of: Callable[[str], str]) -> None:
        """`id_of` turns a node id into that of a case."""
        self._record = record
        self._id_of = id_of
        self._writers = pytest_internals.take_junit_writers(config)
        self._taken = 0
        self._by_test: dict[str, list[Any]] = {}

    def forget(self) -> None:
        """For a process that has reported these already."""
        self._by_test.clear()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        yield
        if new := self._writers[self._taken :]:
            self._by_test.setdefault(report.nodeid, []).extend(new)
            self._taken += len(new)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self) -> None:
        for nodeid, writers in self._by_test.items():
            elements = list(map(_as_text, pytest_internals.junit_elements(writers)))
            self._record.write({"event": "junit", "id": self._id_of(nodeid), "elements": elements})


def _as_text(case: ElementTree.Element) -> str:
    """Secrets are masked before escaping can change them."""
    for element in case.iter():
        element.attrib = {name: clip(value, _LONGEST_TEXT) for name, value in element.attrib.items()}
        element.text = element.text and clip(element.text, _LONGEST_TEXT)
    return ElementTree.tostring(case, encoding="unicode")
