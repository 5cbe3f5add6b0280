"""Python trusts a `.pyc` while its source has the same size and whole second, which an edit can keep."""

from __future__ import annotations

from .untouched import os

_CLEARLY_NS = 2 * 10**9
"""The coarsest clock of any file system."""


def drop_if_stale(source: str, bytecode: str) -> None:
    """An edit cannot keep the inode's change time, so bytecode that is not clearly younger than that is removed."""
    try:
        if bytecode.endswith(".pyc") and os.stat(bytecode).st_mtime_ns < os.stat(source).st_ctime_ns + _CLEARLY_NS:
            os.unlink(bytecode)
    except OSError:
        pass
