"""Changes to the user's files. Each keeps every byte that is there, and follows the file's line endings."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import Struct
from pathspec import GitIgnoreSpec
from tomlkit.items import InlineTable, Table

from tiercel import files, git
from tiercel.config.packages import Package
from tiercel.config.reading import text_of
from tiercel.tree import walk

_WIDTH = 80
_NATIVE = (
    ".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".cu", ".pyx", ".pyx.in", ".pyx.tp", ".i", ".rs", ".zig", ".f", ".f90",
    ".F90", "Cargo.toml", "CMakeLists.txt", "meson.build",
)  # fmt: skip
"""A package with a file that ends so may leave an extension module among its sources."""
_KEY_ORDER = ("root", "sources", "uses", "env")
_COMMENTS = {"parallel": "`tiercel tune` finds whether its files can run apart"}


class Edit(Struct, frozen=True):
    """A file with its new content."""

    path: Path
    content: bytes
    added: str
    """The new text alone."""


def appended(path: Path, text: str) -> Edit:
    """Adds text to the end of a file, after a blank line. The file need not exist."""
    before = path.read_bytes() if path.exists() else b""
    newline = b"\r\n" if before.count(b"\r\n") * 2 > before.count(b"\n") else b"\n"
    body = before.removeprefix(b"\xef\xbb\xbf")
    ends = body[len(body.rstrip(b"\r\n")) :].count(b"\n")
    gap = newline * max(0, 2 - ends) if body else b""
    return Edit(path, before + gap + text.encode().replace(b"\n", newline), text)


def with_config(path: Path, table: dict[str, Any]) -> Edit:
    """Adds `[tool.tiercel]` to a pyproject.toml."""
    text = tomlkit.dumps({"tool": _section({"tiercel": table}, [])})
    before = path.read_bytes().decode() if path.exists() else ""
    body = before.removeprefix("\ufeff")
    document = tomlkit.parse(body)
    if not isinstance(tools := document.get("tool"), InlineTable):
        return appended(path, text)
    tools["tiercel"] = _inline(table)  # TOML lets no heading add to an inline table
    return Edit(path, (before.removesuffix(body) + document.as_string()).encode(), text)


def _section(values: dict[str, Any], commented: list[str]) -> Table:
    only_tables = all(isinstance(value, dict) for value in values.values())
    section = tomlkit.table(is_super_table=only_tables and bool(values))
    for key, value in sorted(
        values.items(),
        key=lambda pair: _KEY_ORDER.index(pair[0]) if "sources" in values and pair[0] in _KEY_ORDER else 0,
    ):
        if isinstance(value, dict):
            if _has_values(value):
                section[key] = _section(value, commented)
            continue
        item = tomlkit.item(value)
        if isinstance(value, list) and len(item.as_string()) > _WIDTH:
            item.multiline(True)
        section[key] = item
        if key in _COMMENTS and key not in commented:
            commented.append(key)
            item.comment(_COMMENTS[key])
    return section


def _has_values(table: dict[str, Any]) -> bool:
    return any(not isinstance(value, dict) or _has_values(value) for value in table.values())


def _inline(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update({key: _inline(value) if isinstance(value, dict) else value for key, value in values.items()})
    return table


@contextmanager
def applied(edits: Sequence[Edit]) -> Iterator[None]:
    """Makes them all, and takes them all back if one of them, or the block, fails."""
    done: dict[Path, bytes | None] = {}
    try:
        for edit in edits:
            path = Path(os.path.realpath(edit.path))
            before = path.read_bytes() if path.exists() else None
            _write(path, edit.content)
            done[path] = before
        yield
    except BaseException:
        for path, before in done.items():
            if before is None:
                path.unlink()
            else:
                _write(path, before)
        raise


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as draft:
        draft.write(content)
        if path.exists():
            shutil.copymode(path, draft.name)


def build_leftovers(packages: Sequence[Package]) -> Iterator[tuple[str, list[str]]]:
    """What an editable install leaves among the sources, as `with_ignores` takes it."""
    if any(package.uses_setuptools for package in packages):
        yield "a.egg-info/PKG-INFO", ["*.egg-info/"]
    names = (
        name for package in packages if package.buildable for _, _, names in walk(package.folder) for name in names
    )
    if any(name.endswith(_NATIVE) for name in names):
        yield "a.so", ["*.so", "*.pyd"]


def with_ignores(root: Path, wanted: Sequence[tuple[str, list[str]]]) -> Edit | None:
    """Keeps a run's outputs out of git. `wanted` pairs a path that a run makes with the lines that would ignore it."""
    path = root / ".gitignore"
    if git.ask(root, "rev-parse", "--git-dir") is None and not path.exists():
        return None
    own = GitIgnoreSpec.from_lines(text_of(path).splitlines())
    # By a file further up, or by the user's own excludes.
    ignored = git.ignored(root, (sample for sample, _ in wanted), tracked_too=True)
    missing = [line for sample, lines in wanted if not (own.match_file(sample) or sample in ignored) for line in lines]
    return appended(path, "\n".join(["# Left by test runs", *missing, ""])) if missing else None
