"""Requirements files, read as far as Tiercel has to know them. uv is what installs them."""

from __future__ import annotations

import fnmatch
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

TEST_NAMES = ("test", "tests", "testing")
"""What a group, an extra or an environment that is meant for tests is usually called."""
TEST_REQUIREMENTS = (
    "requirements/test*.txt", "requirements[-_]test*.txt", "test[-_]requirements.txt", "tests/requirements.txt",
    "test/requirements.txt", "requirements.test*.txt", "tests/requirements[-_]test*.txt",
)  # fmt: skip
DEV_REQUIREMENTS = ("requirements/dev*.txt", "requirements[-_.]dev*.txt", "dev[-_]requirements.txt")
OF_BUILDS = ("*requirements*.txt", "*requirements*.in", "requirements/*")
"""The files from which a build may take its dependencies."""
_OPTION = re.compile(r"\s*(-[rce]|--requirements?|--constraints?|--editable)[\s=]*(\S.*?)\s*")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_HASHES = re.compile(r"(?:^|\s+)--hash.*")


def find_files(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """The files that match, pattern by pattern. Each pattern has the word "requirements", and globs only in its name.

    Most folders have none, and `Path.glob` would compile every pattern to learn that.
    """
    for pattern in patterns:
        below, name = os.path.split(pattern)
        try:
            entries = os.listdir(os.path.join(folder, below))
        except OSError:
            continue
        if candidates := [entry for entry in entries if "requirements" in (below + entry).lower()]:
            yield from (folder / below / match for match in sorted(fnmatch.filter(candidates, name)))


def option(line: str) -> tuple[str, str]:
    """`-r`, `-c` or `-e`, however it is spelt, and what it names. For any other line, nothing and the line."""
    found = _OPTION.fullmatch(line)
    return (f"-{found[1].lstrip('-')[0]}", found[2].strip("\"'")) if found else ("", line)


def included(line: str, folder: Path, flags: tuple[str, ...] = ("-r", "-c")) -> dict[Path, list[str]]:
    """The file that the line names and those that it names in turn, each with its lines."""
    found: dict[Path, list[str]] = {}
    waiting = [(line, folder)]
    for entry, home in waiting:
        flag, name = option(entry)
        if flag in flags and (path := (home / os.path.expandvars(name)).resolve()) not in found and path.is_file():
            found[path] = list(_lines(path))
            waiting += ((inner, (home / os.path.expandvars(name)).parent) for inner in found[path])
    return found


def with_included(line: str, folder: Path) -> list[str]:
    """The line, and those of the files that it names."""
    return [line, *(inner for listed in included(line, folder).values() for inner in listed)]


def remote(lines: Iterable[str]) -> list[str]:
    """The URLs of the files on the web that these lines name."""
    return [name for flag, name in map(option, lines) if flag in ("-r", "-c") and re.match("https?://", name)]


def flattened(line: str, folder: Path, within: tuple[Path, ...] = ()) -> tuple[list[str], list[str]]:
    """The requirements and the constraints in the file that the line names and in those below it, with their hashes."""
    flag, name = option(line)
    path = folder / os.path.expandvars(name)
    if flag not in ("-r", "-c") or not path.is_file():
        return [line] if within else [], []
    required, constraints = [], []
    for inner in entries(_text(path)) if path.resolve() not in within else ():
        more = flattened(inner, path.parent, (*within, path.resolve()))
        required += more[0]
        constraints += more[1]
    return (required, constraints) if flag == "-r" else ([], required + constraints)


def without_hashes(line: str) -> str:
    return _HASHES.sub("", line)


def _lines(path: Path) -> Iterator[str]:
    return filter(None, map(without_hashes, entries(_text(path))))


def _text(path: Path) -> str:
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), "replace")  # PowerShell writes UTF-16, which pip and uv read


def entries(text: str) -> Iterator[str]:
    """The lines of a requirements file, joined where they are continued, and without comments."""
    return filter(None, (_COMMENT.sub("", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines()))
