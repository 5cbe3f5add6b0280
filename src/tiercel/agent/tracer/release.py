"""Which release of coverage.py this interpreter has."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

from ..process.oldest import COVERAGE, spelt


def installed() -> tuple[int, ...] | None:
    """Its first two numbers, read from its source, as importing it takes longer than a small test file."""
    found = PathFinder.find_spec("coverage")
    if not found or not found.origin:
        return None
    try:
        with open(os.path.join(os.path.dirname(found.origin), "version.py"), "rb") as file:
            return tuple(map(int, file.read().partition(b"\nversion_info = (")[2].split(b",")[:2]))
    except (OSError, ValueError):
        return None


def objection(release: tuple[int, ...] | None) -> str:
    """Why Tiercel cannot work with it. Empty if it can."""
    if release and release >= COVERAGE:
        return ""
    oldest, found = spelt(COVERAGE), spelt(release) if release else "none"
    return (
        f"Tiercel needs coverage.py {oldest} or later where the tests run, but {sys.executable} has {found}. "
        f'Require "coverage>={oldest}", or pass --no-coverage.'
    )
