"""The table's patterns, in one dialect, that of the `glob` module: on the disk, and against a changed path."""

from __future__ import annotations

import glob
import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path


def find(root: Path | str, pattern: str, *, hidden: bool = False) -> Iterable[str]:
    """Relative to `root`. A path that exists is no glob, though it may look like one, as `app/[id]` does."""
    if os.path.exists(os.path.join(root, pattern)):
        return [pattern]
    return glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=hidden)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether `find` would give a path, or a folder that holds it. The path may be hidden, or gone."""
    normal = [posixpath.normpath(pattern) for pattern in patterns]
    plain = tuple("" if one == "." else f"{one}/" for one in normal)
    globs = [one.split("/") for one in normal if glob.has_magic(one)]
    return lambda name: f"{name}/".startswith(plain) or any(_leads(parts, name.split("/")) for parts in globs)


def _leads(pattern: Sequence[str], path: Sequence[str]) -> bool:
    for at, part in enumerate(pattern):
        if part == "**":
            return any(_leads(pattern[at + 1 :], path[start:]) for start in range(at, len(path)))
        if at == len(path) or not fnmatchcase(path[at], part):
            return False
    return True
