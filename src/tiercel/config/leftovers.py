"""What a rename or a deletion leaves behind. git removes the files that it tracks, not what tools put beside them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tiercel.config.reading import text_of
from tiercel.tree import relative, walk


def content(folder: Path) -> Iterator[str]:
    """The names of the files and links in it, except hidden ones, caches and installed packages."""
    for here, folders, files in walk(folder):
        folders[:] = [name for name in folders if not name.endswith(".egg-info")]
        yield from (name for name in files if not name.startswith("."))
        yield from (name for name in folders if os.path.islink(os.path.join(here, name)))


def is_absent(path: Path) -> bool:
    """Whether there is nothing at this path, or a folder without content."""
    return not any(content(path)) if os.path.isdir(path) else not os.path.lexists(path)


def remains(root: Path, path: Path) -> str | None:
    """For a folder that only seems to be there, what it is, as the end of a sentence.

    One that is empty, or that a file such as `.gitkeep` holds open, is there.
    """
    if not (os.path.isdir(path) and is_absent(path)):
        return None
    if _is_submodule(root, path):
        return "is a git submodule that is not checked out"
    litter = None
    for here, folders, files in os.walk(path):
        if set(files) - {".DS_Store", ".coverage"}:
            return None
        made = [name for name in folders if name in ("__pycache__", "node_modules") or "." in name]
        litter = litter or next((relative(Path(here, name), path) for name in made), None)
        folders[:] = set(folders).difference(made)
    return litter and f"holds only leftovers, such as {litter}"


def _is_submodule(root: Path, path: Path) -> bool:
    home = next((folder for folder in (root, *root.parents) if (folder / ".gitmodules").is_file()), None)
    if home is None:
        return False
    return relative(path, home) in re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', text_of(home / ".gitmodules"))
