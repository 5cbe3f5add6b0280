"""Counts the `assert` statements that test files execute. All that changes pytest's rewriting of them is here.

Each rewritten module gets a tally, and each of its assertions adds one to it. The tally is a plain list, so that
counting makes no call, and a test's function can still be pickled by value and run in another process.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from mmap import mmap
from os import O_CREAT, O_RDWR, close, fsencode, getpid, listdir, urandom, write
from os import open as open_descriptor
from pathlib import Path
from typing import Any

import pytest
from _pytest.assertion import rewrite
from _pytest.pathlib import fnmatch_ex

_TALLY = "@py_tally"
_BYTECODE_TAG = "-tiercel1"
"""Keeps this bytecode apart from plain pytest's. Its number must change with what is added to a module."""
_FORKED = "asserted-"
_COUNT_BYTES = 8
_tallies: dict[str, list[Any]] = {}


def start_counting() -> None:
    patched: Any = rewrite
    run, visit_assert = rewrite.AssertionRewriter.run, rewrite.AssertionRewriter.visit_Assert

    def run_with_tally(self: Any, module: ast.Module) -> None:
        run(self, module)
        for index, statement in enumerate(module.body):
            if isinstance(statement, ast.Import) and statement.names[0].asname == "@pytest_ar":
                at = _place(statement)
                tally = ast.Attribute(ast.Name("@pytest_ar", ast.Load(), **at), "_tally", ast.Load(), **at)
                target = ast.Name(_TALLY, ast.Store(), **at)
                module.body.insert(index + 1, ast.Assign([target], ast.Call(tally, [], [], **at), **at))
                return

    def visit_and_count(self: Any, assertion: ast.Assert) -> list[ast.stmt]:
        statements = visit_assert(self, assertion)
        at = _place(statements[0])
        slot = ast.Subscript(ast.Name(_TALLY, ast.Load(), **at), ast.Constant(0, **at), ast.Store(), **at)
        return [ast.AugAssign(slot, ast.Add(), ast.Constant(1, **at), **at), *statements]

    patched._tally = lambda: _tallies.setdefault(sys._getframe(1).f_code.co_filename, [0])
    patched.AssertionRewriter.run = run_with_tally
    patched.AssertionRewriter.visit_Assert = visit_and_count
    patched.PYC_TAIL = f".{rewrite.PYTEST_TAG}{_BYTECODE_TAG}{rewrite.PYC_EXT}"


def _place(statement: ast.stmt) -> dict[str, Any]:
    line, column = statement.lineno, statement.col_offset
    return {"lineno": line, "col_offset": column, "end_lineno": line, "end_col_offset": column}


def follow_forks(inbox: str) -> None:
    start = f"{inbox}/{_FORKED}{getpid()}-"

    def count_in_files() -> None:
        for file, tally in _tallies.items():
            tally[0] = _ForkedCount(start, file)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=count_in_files)


class _ForkedCount:
    """A child's count lies in a mapped file, followed by its module's path, so it is there however the child ends."""

    def __init__(self, start: str, file: str) -> None:
        self._start = start
        self._file = file
        self._count: Any = None

    def __iadd__(self, more: int) -> _ForkedCount:
        if self._count is None:
            self._count = [0]
            with suppress(OSError):  # it runs as another user, or its piece is over
                self._count = self._mapped()
        self._count[0] += more
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return int, ()

    def _mapped(self) -> memoryview:
        descriptor = open_descriptor(self._start + urandom(8).hex(), O_RDWR | O_CREAT, 0o666)
        try:
            write(descriptor, bytes(_COUNT_BYTES) + fsencode(self._file))
            return memoryview(mmap(descriptor, _COUNT_BYTES)).cast("Q")
        finally:
            close(descriptor)


def _of_forks(inbox: str) -> Iterator[tuple[str, int]]:
    for name in listdir(inbox):
        if name.startswith(f"{_FORKED}{getpid()}-"):
            content = Path(inbox, name).read_bytes()
            yield os.fsdecode(content[_COUNT_BYTES:]), int.from_bytes(content[:_COUNT_BYTES], sys.byteorder)


def executed(config: pytest.Config, collected: Collection[str], inbox: str) -> int:
    """pytest also rewrites plugins and conftest.py files, which are not test files."""
    patterns = config.getini("python_files")
    return sum(
        count
        for file, count in [*((file, count) for file, (count,) in list(_tallies.items())), *_of_forks(inbox)]
        if count and (file in collected or any(fnmatch_ex(pattern, Path(file)) for pattern in patterns))
    )
