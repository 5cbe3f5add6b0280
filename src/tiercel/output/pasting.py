"""Paths and commands as they must be typed in the shell from which this process was started."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

_left: Path | None = None


def started_in(folder: Path | str) -> None:
    """For nox and doit, which leave the shell's folder for that of their file."""
    global _left
    _left = Path(folder)


class Shell:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._here = _left or Path.cwd()
        self._inside = self._here.is_relative_to(root)

    def path(self, path: Path) -> str:
        return os.path.relpath(path, self._here)

    def selector(self, target: str) -> str:
        """For a path or a node id that is relative to the workspace."""
        file, colons, case = target.partition("::")
        word = (self.path(self._root / file) if self._inside else file) + colons + case
        return f"./{word}" if word.startswith("-") else word

    def test(self, arguments: Sequence[str]) -> str:
        command = shlex.join([*_program(), "test", *arguments])
        return command if self._inside else f"(cd {shlex.quote(str(self._root))} && {command})"


@cache
def _program() -> tuple[str, ...]:
    # uv marks what it starts with UV, and gives it a PATH that the shell does not have.
    if "UV" not in os.environ and shutil.which("tiercel"):
        return ("tiercel",)
    script = shutil.which("tiercel", path=os.path.dirname(sys.executable))
    return (script,) if script else (sys.executable, "-m", "tiercel")
