"""Counts the `assert` statements that test files execute, in the test's process and in its forks.

Each rewritten module gets a tally, and each of its assertions adds one to it. The tally is a plain list, so that
counting makes no call, and a test's function can still be pickled by value and run in another process.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from mmap import mmap
from os import O_CREAT, O_RDWR, close, fsencode, getpid, listdir, urandom, write
from os import open as open_descriptor
from pathlib import Path
from typing import Any

import pytest

from ..children import Measurement
from ..compat import pytest_internals

_FORKED = "asserted-"
_COUNT_BYTES = 8
_tallies: dict[str, list[Any]] = {}
_prefix = ""
"""Begins the path of each file in which a fork counts."""


def start_counting() -> None:
    pytest_internals.count_assertions(lambda: _tallies.setdefault(sys._getframe(1).f_code.co_filename, [0]))


def begin(inbox: str) -> None:
    """From here on it counts for one result, in this process and in its forks."""
    global _prefix
    if _prefix:  # a process that holds session fixtures has reported its own
        for tally in _tallies.values():
            tally[0] = 0
    elif hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_count_in_files)
    _prefix = f"{inbox}/{_FORKED}{getpid()}-"


def _count_in_files() -> None:
    for file, tally in () if Measurement.own_fork else _tallies.items():
        tally[0] = _ForkedCount(_prefix, file)


class _ForkedCount:
    """A fork's count for one module. It is kept in a mapped file, so it is there however the fork ends."""

    def __init__(self, prefix: str, file: str) -> None:
        self._prefix = prefix
        self._file = file
        self._count: Any = None

    def __iadd__(self, more: int) -> _ForkedCount:
        if self._count is None:
            self._count = [0]
            with suppress(OSError):  # it runs as another user, or its session is over
                self._count = self._mapped()
        self._count[0] += more
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return int, ()

    def _mapped(self) -> memoryview:
        descriptor = open_descriptor(self._prefix + urandom(8).hex(), O_RDWR | O_CREAT, 0o666)
        try:
            write(descriptor, bytes(_COUNT_BYTES) + fsencode(self._file))
            return memoryview(mmap(descriptor, _COUNT_BYTES)).cast("Q")
        finally:
            close(descriptor)


def _counts_of_forks(inbox: str) -> Iterator[tuple[str, int]]:
    for name in listdir(inbox):
        if f"{inbox}/{name}".startswith(_prefix):
            content = Path(inbox, name).read_bytes()
            yield os.fsdecode(content[_COUNT_BYTES:]), int.from_bytes(content[:_COUNT_BYTES], sys.byteorder)


def executed(config: pytest.Config, test_files: Collection[str], inbox: str) -> int:
    """The count for test files, whether collected or imported. pytest also rewrites plugins and conftest.py files."""
    patterns = config.getini("python_files")
    counts = [*((file, count) for file, (count,) in list(_tallies.items())), *_counts_of_forks(inbox)]
    return sum(
        count
        for file, count in counts
        if count and (file in test_files or any(_matches(file, pattern) for pattern in patterns))
    )


def _matches(file: str, pattern: str) -> bool:
    """As pytest reads `python_files`: a pattern with a slash is for the end of the path, and any other for the name."""
    if "/" in pattern:
        return fnmatch(file, os.path.join("*", pattern))
    return fnmatch(os.path.basename(file), pattern)
