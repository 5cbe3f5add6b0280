"""The one import scanner: which modules a Python file names.

`mentions` reads text, so it is quick and survives bad syntax. It finds every import statement, and also what only
looks like one, such as an example in a docstring. The other functions parse, for callers that have to be sure.
"""

from __future__ import annotations

import ast
import os
import re
import sys
import time
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from tiercel.agent import log
from tiercel.agent.observer.look import SETTLED_NS
from tiercel.store import Store

MODULE_SUFFIXES = (".py", ".pyi", ".pyx", ".so", ".pyd")
Mention = tuple[int, str]
"""A line, and a dotted name. That of a relative import starts with its dots."""
_Saved = dict[bytes, tuple[tuple[int, int, int], list[Mention]]]

_IMPORT = re.compile(r"import(?<!\wimport)\b[ \t\f\r]*(\((?:#[^\n]*|[^)#])*|[^\n;#]*)")
_FROM = re.compile(r"\bfrom\b([\w.\s]*)$")
_NAME = re.compile(r"(?:^|,)\s*(\w+(?:\s*\.\s*\w+)*)")
_CALLS = [re.compile(rf"""{start}\(\s*["']([\w.]+)""") for start in ("import(?:_module|__|orskip)", "patch", "setattr")]
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|[^\n]*)")


def mentions(content: bytes) -> list[Mention]:
    """Every module that a text seems to import, to patch or to load as a plugin."""
    # A continued line is joined by "\r", which keeps its place in the count.
    text = content.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").replace("\\\n", "\r")
    found, line, counted = [], 1, 0
    for offset, name in sorted(_named(text)):
        line += text.count("\n", counted, offset) + text.count("\r", counted, offset)
        counted = offset
        found.append((line, name))
    return found


def _named(text: str) -> Iterator[tuple[int, str]]:
    for match in _IMPORT.finditer(text):
        listed = re.sub(r"#.*|\(", "", match[1]) if match[1].startswith("(") else match[1]
        names = ["".join(name.split()) for name in _NAME.findall(listed)]
        if origin := _FROM.search(text, text.rfind("\n", 0, match.start()) + 1, match.start()):
            package = "".join(origin[1].split())
            names = [package + ("" if package.endswith(".") else ".") + name for name in names] or [package]
        yield from (((origin or match).start(), name) for name in names)
    for call in _CALLS:
        yield from ((match.start(), match[1]) for match in call.finditer(text))
    for match in _PLUGINS.finditer(text):
        yield from ((match.start(), name) for name in re.findall(r"""["']([\w.]+)["']""", match[1]))


def scan(root: Path, names: Iterable[str], store: Store) -> dict[str, list[Mention]]:
    """The mentions in each of these files.

    A file is read again unless its inode's change time, which no edit can keep, is the same and was not recent.
    """
    key = ("imports", str(root))
    stored = store.get(*key)
    before = msgspec.msgpack.decode(stored, type=_Saved) if stored else {}
    found, kept, settled = {}, _Saved(), time.time_ns() - SETTLED_NS
    for name in names:
        with log.suppress(OSError):
            info, raw = os.stat(path := f"{root}/{name}"), os.fsencode(name)
            state = (info.st_ctime_ns, info.st_mtime_ns, info.st_size)
            if not (entry := before.get(raw)) or entry[0] != state:
                with open(path, "rb") as file:
                    entry = state, mentions(file.read())
            found[name] = entry[1]
            if info.st_ctime_ns < settled:
                kept[raw] = entry
    if kept != before:
        store.put(*key, value=msgspec.msgpack.encode(kept))
    return found


def imported_by(node: ast.AST) -> list[tuple[str, list[str]]]:
    """Each module that a statement imports, with the names that it takes from it. Empty for any other node."""
    if isinstance(node, ast.Import):
        return [(alias.name, []) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [("." * node.level + (node.module or ""), [alias.name for alias in node.names])]
    return []


def import_lines(path: Path) -> Collection[int]:
    """The lines on which an import statement starts. All lines, if this interpreter cannot parse the file."""
    if (tree := parse(path)) is None:
        return range(sys.maxsize)
    return {node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt) and imported_by(node)}


def running_imports(path: Path, *, top_level_only: bool = False) -> Iterator[Mention]:
    """The absolute imports that a file can make when it runs. One that cannot be parsed is searched as text."""
    if (tree := parse(path)) is None:
        yield from mentions(path.read_bytes()) if path.is_file() and not top_level_only else ()
        return
    for node in tree.body if top_level_only else _running_nodes(tree):
        if isinstance(node, ast.stmt):
            for module, names in imported_by(node):
                if not module.startswith("."):
                    yield from ((node.lineno, name) for name in [f"{module}.{name}" for name in names] or [module])
        elif isinstance(node, ast.Call) and _last_name(node.func) in ("import_module", "__import__"):
            yield from ((node.lineno, str(first.value)) for first in node.args[:1] if isinstance(first, ast.Constant))


def parse(path: Path) -> ast.Module | None:
    """A file's syntax tree. None if this interpreter cannot parse it."""
    with log.suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return ast.parse(path.read_bytes())
    return None


def _running_nodes(tree: ast.Module) -> Iterator[ast.AST]:
    """Every node except those that only a type checker reaches."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING":
            waiting += node.orelse
        else:
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
