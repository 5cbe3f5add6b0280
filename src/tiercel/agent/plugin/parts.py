"""Keeps only the tests of one part of a split file."""

from __future__ import annotations

import zlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from ..record import Record

if TYPE_CHECKING:
    from ..protocol import Part


class OnePart:
    """A part reaches from its start to the next, in the order of collection. A start may name no test."""

    def __init__(self, part: Part, record: Record) -> None:
        self._number = part["number"]
        self._starts = {name: number for number, name in enumerate(part["starts"], 1)}
        self._record = record
        self._current = self._checksum = 0
        self._of_others: set[pytest.Item] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        name = item.nodeid.partition("::")[2]
        self._checksum = zlib.crc32(f"{name}\0".encode(errors="backslashreplace"), self._checksum)
        for start in (name.partition("::")[0], name.partition("[")[0], name):
            self._current = self._starts.pop(start, self._current)
        if self._current != self._number:
            self._of_others.add(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        items[:] = [item for item in items if item not in self._of_others]
        if not session.testsfailed:
            self._record.write({"event": "divided", "checksum": self._checksum})
        yield
