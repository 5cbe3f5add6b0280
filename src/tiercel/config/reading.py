"""Reads TOML and INI files: the workspace's own, and those of other tools."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import tomllib

from tiercel.agent import log
from tiercel.errors import TiercelError

# Several readers want the workspace's pyproject.toml. The key is its text, so no answer can be stale.
_parse_toml = lru_cache(maxsize=256)(tomllib.loads)


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables. All callers share them, so none may change them."""
    try:
        return _parse_toml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise TiercelError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TiercelError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise TiercelError(f"{path} cannot be read: {error.strerror}.") from None


def section(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    """A table of another tool's. It is empty if it is missing or malformed: that tool complains itself."""
    for key in keys:
        found = document.get(key)
        document = found if isinstance(found, dict) else {}
    return document


def subtables(table: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each key with its table, or with each table in its list, as in `[tool.uv.sources]`."""
    for name, value in table.items():
        listed = value if isinstance(value, list) else [value]
        yield from ((name, entry) for entry in listed if isinstance(entry, dict))


def read_section(path: Path, *keys: str) -> dict[str, Any]:
    """A table of a TOML file that need not exist."""
    return section(read_toml(path), *keys) if path.is_file() else {}


def has_bom(path: Path) -> bool:
    """Whether the file starts with a byte-order mark."""
    try:
        with path.open("rb") as file:
            return file.read(3) == b"\xef\xbb\xbf"
    except OSError:
        return False


def text_of(path: Path) -> str:
    """The text of another tool's file; empty if there is none."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    return parse_ini(text_of(path))


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    """The sections of another tool's file, as far as it is well formed: that tool complains itself."""
    if not text:
        return {}
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with log.suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def lines(value: object) -> list[str]:
    """The entries of a list, or of a text that has one on each line, without comments."""
    entries = value.splitlines() if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
    bare = (f" {entry}".partition(" #")[0].strip() for entry in entries if isinstance(entry, str))
    return [entry for entry in bare if entry]


def words(value: object) -> list[str]:
    """The entries of a list, or the words of a text as a shell would split it."""
    with log.suppress(ValueError):
        return shlex.split(value) if isinstance(value, str) else lines(value)
    return []
