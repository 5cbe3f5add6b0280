"""coverage.py's file patterns, as `omit`, `include` and `[paths]` use them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


class Patterns:
    """Matches real, absolute paths. Raises `ValueError` or `re.error` for a pattern that is not valid."""

    def __init__(self, patterns: Iterable[str], folder: str, workspace: str) -> None:
        """A pattern that does not start with a wildcard is also tried as a path from `folder`."""
        choices = []
        for pattern in patterns:
            choices.append(_translate(pattern))
            if not pattern.startswith(("*", "?")):
                choices.append(_anchor(os.path.realpath(os.path.join(folder, pattern)), workspace))
        self._regex = re.compile("|".join(choices), re.IGNORECASE if os.name == "nt" else 0) if choices else None

    def match(self, path: str) -> bool:
        return bool(self._regex and self._regex.fullmatch(_with_slashes(path)))


class Alias(NamedTuple):
    """An entry of `[paths]`: files below what `regex` matches are copies of those in `folder`."""

    regex: re.Pattern[str]
    folder: str

    @classmethod
    def parse(cls, pattern: str, folder: str, root: str, workspace: str) -> Alias:
        prefix = _with_slashes(pattern).rstrip("/")
        if prefix.endswith("*"):
            raise ValueError(f"[paths] has {pattern}: Pattern must not end with wildcards.")
        if not prefix.startswith("*"):
            prefix = os.path.realpath(os.path.join(root, pattern)).rstrip(os.sep)
        return cls(re.compile(_anchor(prefix + os.sep, workspace), re.IGNORECASE), os.path.join(root, folder))

    def original(self, path: str) -> str | None:
        """The file of which `path` is a copy, if there is one."""
        found = self.regex.match(_with_slashes(path))
        original = found and os.path.realpath(os.path.join(self.folder, path[found.end() :]))
        return original if original and os.path.exists(original) else None


def _anchor(pattern: str, workspace: str) -> str:
    """Like `_translate`, except that nothing in the workspace's own path is a wildcard."""
    if pattern.startswith(workspace + os.sep):
        return re.escape(_with_slashes(workspace)) + _translate(pattern.removeprefix(workspace))
    return _translate(pattern)


def _translate(pattern: str) -> str:
    """The regular expression for a pattern. One without a slash matches a file name in any folder."""
    *folders, name = _with_slashes(pattern).split("/")
    if not folders:
        folders = ["**"]
    elif folders[0] == "*":
        folders[0] = "**"
    parts = ["(?:.*/)?" if folder == "**" else f"{_translate_name(folder)}/" for folder in folders]
    return "".join(parts) + (".*" if name in ("*", "**") else _translate_name(name))


def _translate_name(name: str) -> str:
    parts = re.findall(r"\[.*?\]|\*\*|.", name, re.DOTALL)
    if wrong := next((part for part in parts if part in ("**", "[", "]")), None):
        raise ValueError(f"File pattern can't include {wrong!r}, as {name!r} does")
    return "".join(part if part.startswith("[") else _WILDCARDS.get(part) or re.escape(part) for part in parts)


def _with_slashes(path: str) -> str:
    return path.replace("\\", "/")
