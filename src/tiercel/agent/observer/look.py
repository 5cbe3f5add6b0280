"""The state of a path, as far as each way of looking at it shows. The observer and the runner both ask here."""

from __future__ import annotations

from .. import log
from .real_os import os, stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from os import DirEntry, PathLike, stat_result

CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache", ".import_linter_cache", ".benchmarks"}
)
"""Folders that tools keep for themselves."""
CACHE_TAG = "CACHEDIR.TAG"
"""Marks a folder as a cache: https://bford.info/cachedir/"""
_UNLISTED = CACHES | {".tiercel"}
_STAGING = ".tiercel-staging-"
"""Begins the name of a folder in which a report is being made."""
SETTLED_NS = 2 * 10**9
"""Within this time of a write, a second one could leave a file's times as they were."""
CONTENT = ("read", "load")
"""For these ways the observer notes only a `signature`, and the runner reads the file."""
SITES = (f"{os.sep}site-packages", f"{os.sep}dist-packages")
_AGENT = os.path.dirname(os.path.dirname(__file__))
_IN_SITE, _IN_DIST = (site + os.sep for site in SITES)


def content_of(path: str | PathLike[str]) -> bytes:
    """For a search in a file's text. Empty if it cannot be read."""
    with log.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def is_users(file: str, workspace: str) -> bool:
    """Whether this is the workspace's own code."""
    return file.startswith(workspace + os.sep) and not is_installed(file) and not file.startswith(_AGENT)


def is_installed(path: str) -> bool:
    """Whether it lies inside an environment's folder of packages."""
    return _IN_SITE in path or _IN_DIST in path


def signature(path: str) -> str:
    """A text that differs after any write: the size, the modification time, the inode and the change time."""
    try:
        return signature_of(os.stat(path))
    except (OSError, ValueError):
        return ""


def signature_of(info: stat_result) -> str:
    if not stat.S_ISREG(info.st_mode):
        return "folder" if stat.S_ISDIR(info.st_mode) else "device"
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ino} {info.st_ctime_ns}"


def look(how: str, path: str, outputs: Collection[str]) -> str:
    """What this way of looking shows of a path: empty if it is absent. No listing shows Tiercel's `outputs`."""
    if how in CONTENT:
        return signature(path)
    if how in ("kind", "stat"):
        return _kind(path, how == "stat")
    found = entries(path, outputs)
    if found is None:
        return ""
    if how == "packages":
        names = [entry.name for entry in found if entry.name.lower().endswith((".dist-info", ".egg-info", ".egg-link"))]
    elif how == "conftests":
        names = [
            entry.name for entry in found if entry.name.startswith("test") and signature(f"{entry.path}/conftest.py")
        ]
    elif how == "sizes":
        names = [f"{entry.name} ({_kind(entry.path, True)})" for entry in found]
    else:
        names = [
            f"{entry.name} ({_kind(entry.path, False)})" if entry.is_symlink() else _marked(entry) for entry in found
        ]
    return "\n".join(["listed", *sorted(names)]).encode(errors="backslashreplace").decode()


def entries(folder: str, outputs: Collection[str]) -> list[DirEntry[str]] | None:
    try:
        with os.scandir(folder) as found:
            listed = (entry for entry in found if entry.name not in _UNLISTED and not entry.name.startswith(_STAGING))
            return [entry for entry in listed if entry.path not in outputs]
    except (OSError, ValueError):
        return None


def _marked(entry: DirEntry[str]) -> str:
    return f"{entry.name}/" if entry.is_dir() else entry.name


def _kind(path: str, in_full: bool) -> str:
    link = ""
    try:
        info = os.lstat(path)
        if stat.S_ISLNK(info.st_mode):
            link = f"link to {os.readlink(path)}, "
            info = os.stat(path)
    except (OSError, ValueError):
        return link
    if stat.S_ISDIR(info.st_mode):
        return f"{link}folder"
    kind = "file" if stat.S_ISREG(info.st_mode) else "device"
    # Only the owner's permissions: the others' follow the umask of whoever made the checkout.
    return f"{link}{kind} {info.st_size} {info.st_mode & 0o700:o}" if in_full else f"{link}{kind}"
