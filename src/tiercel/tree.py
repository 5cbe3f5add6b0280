"""Walking and comparing paths in a workspace."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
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
    """Like `os.walk`, in sorted order, but for hidden folders, virtualenvs and the paths in `skip`."""
    for folder, folders, files in os.walk(top):
        if folder != str(top) and is_virtualenv(files + folders):
            folders.clear()
            continue
        folders[:] = sorted(
            name for name in folders if not is_never_code(name) and os.path.join(folder, name) not in skip
        )
        yield folder, folders, sorted(files)


def above(name: str, separator: str = "/") -> Iterator[str]:
    """The folders that hold a path, innermost first. Of a relative one, the last is the empty name."""
    while name:
        yield (name := name.rpartition(separator)[0])


def within(path: Path | str, tops: Collection[Path]) -> bool:
    """Whether `path` is one of `tops` or lies below one."""
    if len(tops) > _FEW:
        return (path := Path(path)) in tops or any(parent in tops for parent in path.parents)
    text = f"{path}{os.sep}"  # making a path's parents costs as much as comparing with this many
    return any(text.startswith(f"{top}{os.sep}") for top in tops)


def outermost(paths: Collection[Path]) -> list[Path]:
    """Those of the paths that lie below none of the others, sorted."""
    every = set(paths)
    if len(every) < 2:
        return list(every)
    return sorted(path for path in every if every.isdisjoint(path.parents))


def relative(path: Path | str, root: Path | str) -> str:
    text, top = os.path.normpath(path), f"{root}{os.sep}"
    return (text[len(top) :] if text.startswith(top) else os.path.relpath(text, root)).replace(os.sep, "/")


def repository(folder: Path) -> Path:
    """The top of the checkout that holds a folder, or else the folder itself."""
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), folder)
