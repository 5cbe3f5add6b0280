"""The paths that a `conftest.py` tells pytest to ignore, as far as that can be read without running it."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

_PATHS, _GLOBS = "collect_ignore", "collect_ignore_glob"


class Ignored:
    """A name that is added under a condition counts as ignored, and one that is computed is not seen."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._lists = cache(self._in_force)
        self._holds = cache(self._judge)

    def __contains__(self, path: Path) -> bool:
        return self._holds(str(path))

    def _judge(self, path: str) -> bool:
        if len(path) <= len(self._root):
            return False
        lists = self._lists(folder := os.path.dirname(path))
        named = path in lists.get(_PATHS, ()) or any(fnmatch(path, glob) for glob in lists.get(_GLOBS, ()))
        return named or self._holds(folder)

    def _in_force(self, folder: str) -> dict[str, set[str]]:
        """As in pytest, the nearest `conftest.py` that has one of the lists hides those above it."""
        above = self._lists(os.path.dirname(folder)) if len(folder) > len(self._root) else {}
        own: dict[str, set[str]] = {}
        for name, texts in _additions(Path(folder, "conftest.py")):
            own.setdefault(name, set()).update(os.path.normpath(os.path.join(folder, text)) for text in texts)
        return above | own


def _additions(conftest: Path) -> Iterator[tuple[str, list[str]]]:
    try:
        content = conftest.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(content)) if _PATHS.encode() in content else ()
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        match node:
            case (
                ast.Assign([ast.Name(name)], value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
                | ast.AugAssign(ast.Name(name), ast.Add(), value)
                | ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [value])
            ) if name in (_PATHS, _GLOBS):
                yield name, list(_texts(value))


def _texts(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            yield from (text for item in items for text in _texts(item))
        case ast.IfExp(_, one, other):
            yield from (*_texts(one), *_texts(other))
