"""The table's keys that bear on reuse."""

from __future__ import annotations

import glob
import re
from itertools import takewhile
from pathlib import Path, PurePosixPath

from tiercel.config import paths, schema
from tiercel.config.footprints import size_in_bytes
from tiercel.config.reading import TableError, subkey

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def check_caching(root: Path, table: schema.Table) -> None:
    max_age(table)
    max_size(table)
    for id, project in table.projects.items():
        key = f"{subkey('projects', id)}.inputs"
        for pattern in project.inputs:
            # A pattern may match nothing today, but a typo in its folder would never match.
            paths.inside(root, pattern, key)
            fixed = takewhile(lambda part: not glob.has_magic(part), PurePosixPath(pattern).parts)
            paths.existing(root, "/".join(fixed) or ".", key)


def max_age(table: schema.Table) -> float | None:
    """In seconds; None if it is not set."""
    if table.cache_max_age is None:
        return None
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", table.cache_max_age.strip().lower()):
        return float(found[1]) * _SECONDS[found[2]]
    raise TableError("cache-max-age", f'must be a time such as "90m", "12h" or "7d", not "{table.cache_max_age}".')


def max_size(table: schema.Table) -> int:
    if size := size_in_bytes(table.cache_max_size):
        return size
    raise TableError("cache-max-size", f'must be a size such as "500MiB", not "{table.cache_max_size}".')
