"""The code that exclusions take out of a file's count, known by its text so that it may move."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from tiercel.coverage.gates.reading import Reading

_CONSTANT_TEST = re.compile(r"(while|if) (True|1|False|0):")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def excluded(reading: Reading, name: str) -> dict[int, str]:
    """By first line: each excluded statement, and each whose branches are excused."""
    lines = reading.lines(name)
    excused = {lines.first_lines.get(line, line) for line in lines.no_branch} & {start for start, _ in lines.branches}
    firsts = {lines.first_lines.get(line, line) for line in lines.excluded}
    found = {}
    rows = reading.text(name).split("\n") if excused or firsts else []
    for first in sorted(excused | firsts):
        last = first
        while lines.first_lines.get(last + 1) == first:
            last += 1
        code = " ".join(" ".join(rows[first - 1 : last]).split())
        if code[:1] not in ("", "#") and (first in firsts or not _CONSTANT_TEST.match(code)):
            found[first] = code
    return found


def inert(text: str) -> set[int]:
    """Lines that hold nothing to test: docstrings, functions whose body is `...`, declarations for type checkers."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return set()
    found: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            found.add(node.lineno)
            found.update(line for inner in node.body for line in _declared(inner))
        elif isinstance(node, ast.stmt) and _is_stub(node):
            found.update(_extent(node))
    return found


def _is_stub(node: ast.stmt) -> bool:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return all(map(_is_stub, node.body))
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _declared(node: ast.stmt) -> Iterator[int]:
    """A function with a body is no declaration: setting TYPE_CHECKING would make it run unmeasured."""
    if isinstance(node, ast.ClassDef | ast.If):
        yield from range(_extent(node).start, node.body[0].lineno)
        yield from (line for inner in (*node.body, *getattr(node, "orelse", ())) for line in _declared(inner))
    elif not hasattr(node, "body") and not isinstance(node, ast.Expr | ast.Match | ast.Return):
        yield from _extent(node)


def _extent(node: ast.stmt) -> range:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)
