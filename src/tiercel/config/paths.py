"""Paths in the table: relative to the workspace, inside it, and present."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from tiercel.config import globs
from tiercel.config.outputs import is_artifact
from tiercel.config.reading import TableError
from tiercel.errors import did_you_mean
from tiercel.tree import outermost, relative, within


def inside(root: Path, text: str, key: str) -> Path:
    path = Path(os.path.normpath(root / text))
    if os.path.isabs(text) or not within(os.path.realpath(path), [root]):
        raise TableError(key, f'names "{text}". Every path is relative to the workspace and inside it.')
    return path


def existing(root: Path, text: str, key: str) -> Path:
    path = inside(root, text, key)
    if not os.path.exists(path):
        raise TableError(key, f'names "{text}", which does not exist.{_nearest(root, path)}')
    return path


def folder(root: Path, text: str, key: str) -> Path:
    path = existing(root, text, key)
    if not path.is_dir():
        raise TableError(key, f'names "{text}", which is not a folder.')
    return path


def expand(root: Path, patterns: Iterable[str], key: str) -> tuple[Path, ...]:
    """What the paths and globs name. One that names nothing is an error."""
    found: list[Path] = []
    for pattern in patterns:
        if not glob.has_magic(pattern) or os.path.exists(root / pattern):
            found.append(existing(root, pattern, key))
        elif matches := [one for one in globs.find(root, pattern) if _is_own(root, one)]:
            found += [inside(root, match, key) for match in matches]
        else:
            raise TableError(key, f'has the pattern "{pattern}", which matches nothing.')
    return tuple(outermost(found))


def tests_folder(root: Path) -> Path | None:
    return next((root / name for name in ("tests", "test") if (root / name).is_dir()), None)


def _is_own(root: Path, match: str) -> bool:
    """A `**` also reaches into virtualenvs and built artifacts, which hold copies and strangers' tests."""
    parts = Path(match).parts
    foreign = not {"site-packages", "node_modules", "__pycache__"}.isdisjoint(parts)
    foreign = foreign or (parts[0] == "dist" and is_artifact(root.joinpath(*parts[:2])))
    return not foreign and os.path.exists(root / match)


def _nearest(root: Path, path: Path) -> str:
    missing = next(part for part in (path, *path.parents) if os.path.isdir(part.parent))
    rest = path.relative_to(missing)
    siblings = [entry / rest for entry in missing.parent.iterdir()]
    return did_you_mean(relative(path, root), [relative(one, root) for one in siblings if os.path.exists(one)])
