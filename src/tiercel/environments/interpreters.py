"""Finds the interpreter that a project asks for."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from tiercel.environments import uv
from tiercel.errors import TiercelError


def python_of(prefix: Path) -> Path:
    return prefix / "Scripts" / "python.exe" if sys.platform == "win32" else prefix / "bin" / "python"


def active() -> Path:
    """For `--env current`: the activated virtualenv or conda environment, else the one Tiercel runs in."""
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    found = prefix and shutil.which("python", path=os.pathsep.join([str(python_of(Path(prefix)).parent), prefix]))
    return Path(found or sys.executable)


def is_path(request: str) -> bool:
    return "/" in request or os.sep in request


def find(request: str | None, root: Path, project: str) -> Path:
    if request is None or request == f"{sys.version_info.major}.{sys.version_info.minor}":
        return Path(sys.executable).resolve()
    done = uv.run(["python", "find", "--no-project", "--system", "--no-python-downloads", "--", request], root)
    if done.returncode:
        mend = "Check the path" if is_path(request) else f"Put it on PATH or run `uv python install {request}`"
        raise TiercelError(
            f'{project} needs Python "{request}", which was not found. {mend}, or change env.python in pyproject.toml.'
        )
    return (root / done.stdout.strip()).resolve()


def identity(python: Path) -> str:
    """Changes when the interpreter is upgraded, replaced or removed."""
    try:
        stat = python.stat()
    except OSError:
        return ""
    return f"{python.resolve()} {stat.st_size} {stat.st_mtime_ns}"
