"""Walks and compares the paths in a workspace. Comparisons are made on strings: pathlib is several times slower."""

from __future__ import annotations

import os
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

_FEW = 64
_NEVER_CODE = frozenset({"__pycache__", "node_modules", "site-packages"})


def is_never_code(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or some tool's."""
    return name.startswith(".") or name in _NEVER_CODE


def is_virtualenv(names: Collection[str]) -> bool:
    """Whether a folder that holds these names is a virtualenv or a conda environment."""
    return "pyvenv.cfg" in names or "conda-meta" in names


def walk(top: Path, skip: Collection[str] = ()) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, but sorted, and without hidden folders, virtualenvs and the paths in `skip`."""
    waiting = [str(top)]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError:
            continue
        if folder != str(top) and is_virtualenv(entries):
            continue
        folders, files = [], []
        for name in sorted(entries):
            entry = entries[name]
            # `is_dir` raises for a link that cannot be followed, which counts as a file.
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                files.append(name)
            elif not is_never_code(name) and entry.path not in skip:
                folders.append(name)
        yield folder, folders, files
        waiting += (entries[name].path for name in reversed(folders) if not entries[name].is_symlink())


def above(name: str, separator: str = "/") -> Iterator[str]:
    """The folders that hold a path, innermost first. For a relative path, the last is the empty name."""
    while name:
        yield (name := name.rpartition(separator)[0])


@cache
def folders_up_to(folder: Path, top: Path) -> tuple[Path, ...]:
    """A folder and its parents, as far as `top`."""
    return folder, *(parent for parent in folder.parents if within(parent, [top]))


def within(path: Path | str, tops: Collection[Path]) -> bool:
    """Whether `path` is one of `tops` or lies below one. To ask this about many paths, use `Subtrees`."""
    if len(tops) > _FEW:
        return (path := Path(path)) in tops or any(parent in tops for parent in path.parents)
    text = f"{path}{os.sep}"  # making a path's parents costs as much as comparing with this many
    return any(text.startswith(f"{top}{os.sep}") for top in tops)


class Subtrees:
    """Some folders and files with all that lies below them. A lookup costs the same however many there are."""

    def __init__(self, tops: Iterable[Path]) -> None:
        self._tops = {str(top): top for top in tops}
        self._sorted = sorted(f"{top}{os.sep}" for top in self._tops)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subtrees) and self._sorted == other._sorted

    def __hash__(self) -> int:
        return hash(tuple(self._sorted))

    def __contains__(self, path: Path | str) -> bool:
        return str(path) in self._tops or not self._tops.keys().isdisjoint(above(str(path), os.sep))

    def overlaps(self, path: Path | str) -> bool:
        """Whether a path lies in one of the tops, or holds one."""
        return bool(self._tops) and (path in self or bool(self.tops_in(path)))

    def tops_around(self, path: Path | str) -> list[Path]:
        """The tops that are this path or hold it, innermost first."""
        return [self._tops[name] for name in (str(path), *above(str(path), os.sep)) if name in self._tops]

    def tops_in(self, folder: Path | str) -> list[Path]:
        """The tops that are this folder or lie below it."""
        prefix = os.path.join(folder, "")
        start, end = (bisect_left(self._sorted, bound) for bound in (prefix, prefix + chr(sys.maxunicode)))
        return [self._tops[name[:-1]] for name in self._sorted[start:end]]


def outermost(paths: Collection[Path]) -> list[Path]:
    """Those of the paths that lie below none of the others, sorted."""
    if len(paths) < 2:
        return list(paths)
    found: list[Path] = []
    for path in sorted(paths):  # what lies below a path comes straight after it
        if not found or path.parts[: len(found[-1].parts)] != found[-1].parts:
            found.append(path)
    return found


def relative(path: Path | str, root: Path | str) -> str:
    """The path as seen from `root`, with forward slashes."""
    text, top = os.path.normpath(path), f"{root}{os.sep}"
    return (text[len(top) :] if text.startswith(top) else os.path.relpath(text, root)).replace(os.sep, "/")


def real_path(path: Path | str, root: Path) -> str:
    """Like `os.path.realpath`, for a normalised path. It takes `root` to be real already, and looks only below it."""
    name, top = str(path), str(root)
    while name != top:
        if len(name) <= len(top) or os.path.islink(name):
            return os.path.realpath(path)
        name = name.rpartition(os.sep)[0]
    return str(path)


def repository(folder: Path) -> Path:
    """The top of the checkout that holds a folder, or else the folder itself."""
    return next((top for top in (folder, *folder.parents) if os.path.lexists(top / ".git")), folder)
