"""coverage.py's analyser of Python files, which its public API offers only together with a run's data."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from coverage import Coverage, FileReporter, version_info

from . import find, has

PRIVATE_NAMES = (
    "coverage.parser",
    "coverage.parser:_with_jump_fixers",
    "coverage.parser:generate_tokens",
    "coverage.python",
    "coverage.python:PythonFileReporter",
    "coverage.python:PythonFileReporter.parser",
)

Arc = tuple[int, int]

TAKES_OUTLINES = (
    (7, 16) <= version_info[:2] <= (7, 18) and sys.version_info[:2] <= (3, 14) and sys.implementation.name == "cpython"
)
"""Whether the parser is known to need no more of a source's tokens than an outline has. The tests compare the two."""


def python_reporter(path: str, coverage: Coverage) -> FileReporter | None:
    reporter_type = find("coverage.python", "PythonFileReporter")
    try:
        return reporter_type(path, coverage) if reporter_type else None
    except TypeError:  # its arguments have changed
        return None


def with_exits(reporter: Any) -> list[Arc] | None:
    """The arcs that `translate_arcs` replaces because they leave a `with` block. None if that cannot be known."""
    if version_info < (7, 6, 2):
        return []  # these releases replace none
    reporter.arcs()
    if has(reporter, "parser") and has(reporter.parser, "_with_jump_fixers"):
        return list(reporter.parser._with_jump_fixers)
    return None


@contextmanager
def shortcuts(outline: Callable[[str], Iterable[object] | None]) -> Iterator[None]:
    """Speeds up the analysis of one source. The rules for statements, branches and exclusions stay coverage.py's.

    It parses the source once instead of twice, and reads its `outline` instead of all its tokens.
    """
    with ExitStack() as stack:
        stack.callback(setattr, ast, "parse", ast.parse)
        ast.parse = lru_cache(1)(ast.parse)  # type: ignore[assignment]
        if TAKES_OUTLINES and (tokenize := find("coverage.parser", "generate_tokens")):
            parser = find("coverage.parser")
            stack.callback(setattr, parser, "generate_tokens", tokenize)
            parser.generate_tokens = lambda source: outline(source) or tokenize(source)
        yield
