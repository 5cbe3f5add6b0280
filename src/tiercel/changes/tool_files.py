"""The files that tools leave in a checkout as they work. No test depends on them, and they count as no change."""

from __future__ import annotations

from functools import lru_cache

from tiercel.agent.observer.look import CACHES
from tiercel.files import STAGING

_NAMES = CACHES | {".tiercel", ".nox", ".tox", ".coverage", ".DS_Store"}
_PREFIXES = (".doit.db", "pytest-cache-files-", STAGING)
_SUFFIXES = (".egg-info", ".swp")


def is_tool_file(name: str) -> bool:
    """Whether a file or folder of this name is a tool's."""
    is_parallel_data = name.startswith(".coverage.") and name.count(".") > 2  # .coverage.HOST.PID.RANDOM
    return name in _NAMES or name.startswith(_PREFIXES) or name.endswith(_SUFFIXES) or is_parallel_data


def is_tool_path(path: str) -> bool:
    """Whether a path, relative to the workspace, is a tool's file or lies in a tool's folder."""
    folder, _, name = path.rpartition("/")
    return is_tool_file(name) or (bool(folder) and _is_tool_folder(folder))


_is_tool_folder = lru_cache(4096)(is_tool_path)
