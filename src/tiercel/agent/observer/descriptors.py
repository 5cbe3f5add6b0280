"""The path of an open descriptor, which `shutil.rmtree` and others pass in place of a folder's name."""

from __future__ import annotations

from .untouched import os

_LINKS = "/proc/self/fd"
_RECENT = 64


class Descriptors:
    """Linux tells the path. Elsewhere, as on macOS, it is found by its inode among the paths that were opened."""

    def __init__(self) -> None:
        self._has_links = os.path.isdir(_LINKS)
        self._recent: list[str] = []
        self._found: dict[tuple[int, int], str] = {}

    def opening(self, given: str | bytes) -> None:
        if not self._has_links:
            path = os.fsdecode(given)
            self._recent.append(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
            del self._recent[:-_RECENT]

    def path(self, descriptor: int) -> str:
        """Raises if it is unknown, so that the piece is not stored."""
        if self._has_links:
            return os.readlink(f"{_LINKS}/{descriptor}")
        wanted = _inode(descriptor)
        for path in (self._found.get(wanted or (0, 0), ""), *reversed(self._recent)):
            if wanted and _inode(path) == wanted:
                found = self._found[wanted] = os.path.realpath(path)
                return found
        raise LookupError(descriptor)


def _inode(file: str | int) -> tuple[int, int] | None:
    try:
        info = os.stat(file)
    except (OSError, ValueError):
        return None
    return info.st_dev, info.st_ino
