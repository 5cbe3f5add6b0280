"""Writes a report to a path that the user chose, which need not be a plain file."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

from tiercel import files


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or a descriptor: these can be written once, and must not be replaced."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def delivering(path: Path) -> AbstractContextManager[IO[bytes]]:
    """A file is replaced whole, at the end of any link to it."""
    if is_stream(path):
        return path.open("ab")
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    return files.replacing(real)
