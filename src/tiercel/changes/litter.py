"""What tools leave in a checkout as they work. No test depends on it, and it is no change."""

from __future__ import annotations

from functools import lru_cache

from tiercel.agent.observer.look import CACHES
from tiercel.files import STAGING

_NAMES = CACHES | {".tiercel", ".nox", ".tox", ".coverage", ".DS_Store"}
_STARTS, _ENDS = (".doit.db", "pytest-cache-files-", STAGING), (".egg-info", ".swp")


def is_litter(name: str) -> bool:
    """For the name of one file or folder."""
    parallel_data = name.startswith(".coverage.") and name.count(".") > 2  # .coverage.HOST.PID.RANDOM
    return name in _NAMES or name.startswith(_STARTS) or name.endswith(_ENDS) or parallel_data


def lies_in_litter(path: str) -> bool:
    """For a path with slashes, relative to the workspace."""
    folder, _, name = path.rpartition("/")
    return is_litter(name) or (bool(folder) and _is_litters_folder(folder))


_is_litters_folder = lru_cache(4096)(lies_in_litter)
