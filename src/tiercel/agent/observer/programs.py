"""The children that a process starts, as its audit events show them."""

from __future__ import annotations

from .untouched import os

SPAWNS = frozenset({"subprocess.Popen", "os.posix_spawn", "os.exec"})
"""Each has the program first among its arguments, then the command line, and the environment last."""


def is_python(program: object) -> bool:
    if not isinstance(program, str | bytes | os.PathLike):
        return False
    return os.path.basename(os.fsdecode(program)).removesuffix(".exe").rstrip("0123456789.t") in ("python", "pypy")
