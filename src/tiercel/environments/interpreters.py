"""Finds the interpreter that a project asks for."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from tiercel.agent import log
from tiercel.config.model import Project
from tiercel.errors import TiercelError


def python_of(prefix: Path) -> Path:
    return prefix / "Scripts" / "python.exe" if sys.platform == "win32" else prefix / "bin" / "python"


def active() -> Path:
    """For `--env current`: the activated virtualenv or conda environment, else the one Tiercel runs in."""
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    found = prefix and shutil.which("python", path=os.pathsep.join([str(python_of(Path(prefix)).parent), prefix]))
    log.debug("the active interpreter is %s", found or sys.executable)
    return Path(found or sys.executable)


def check_cells(projects: Iterable[Project], python: Path) -> None:
    """With `--env current`, one interpreter must not pass for several cells, nor for another version."""
    taken: dict[str, Project] = {}
    for project in (project for project in projects if project.cell and not project.skipped):
        if (first := taken.setdefault(project.name, project)) is not project:
            raise TiercelError(
                f"--env current has one environment, so cannot run both {first.id} and {project.id}. "
                "Pick its cell with --python and --variant."
            )
    asked = {project.cell.python: project for project in taken.values() if project.cell and project.cell.python}
    for request, project in asked.items():
        wanted = re.search(r"\b\d\.\d+", request)
        if wanted and wanted[0] != (actual := asked_version(python)):
            raise TiercelError(f"{project.id} needs Python {wanted[0]}, but the active one, {python}, is {actual}.")


def asked_version(python: Path, parts: int = 2) -> str:
    """The version of any interpreter, which is started to tell it."""
    import subprocess

    code = f"import sys; print(*sys.version_info[:{parts}], sep='.')"
    return subprocess.run([python, "-IS", "-c", code], capture_output=True, text=True, check=False).stdout.strip()


def version(python: Path) -> tuple[int, ...]:
    """The version of a virtualenv's interpreter, without starting it; empty if it is in none."""
    try:
        settings = (python.parents[1] / "pyvenv.cfg").read_text(encoding="utf-8")
    except OSError:
        return ()
    found = re.search(r"^version(?:_info)? = (\d+)\.(\d+)", settings, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else ()


def find(request: str, root: Path, project: str) -> Path:
    """The interpreter for the version or the path in `env.python`."""
    if request == f"{sys.version_info.major}.{sys.version_info.minor}":
        return Path(sys.executable).resolve()
    if (found := look_for(request, root)) is None:
        is_path = "/" in request or os.sep in request
        advice = "Check the path" if is_path else f"Put it on PATH or run `uv python install {request}`"
        advice += ", or change env.python in pyproject.toml"
        raise TiercelError(f'{project} needs Python "{request}", which was not found. {advice}.')
    return found


def look_for(request: str, folder: Path, also_in: Iterable[Path] = ()) -> Path | None:
    """Asks uv, which looks among its own interpreters, on PATH, and then `also_in` these folders."""
    from tiercel.environments import uv

    path = os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, also_in)])
    arguments = ["python", "find", "--no-project", "--system", "--no-python-downloads", "--", request]
    done = uv.run(arguments, folder, {"PATH": path})
    return None if done.returncode else (folder / done.stdout.strip()).resolve()


def identity(python: Path) -> str:
    """Changes when the interpreter is upgraded, replaced or removed."""
    try:
        stat = python.stat()
    except OSError:
        return ""
    return f"{python.resolve()} {stat.st_size} {stat.st_mtime_ns}"
