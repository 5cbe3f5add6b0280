"""Which Python a package's own files ask for. Every run reads this, so it starts and imports nothing."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tiercel.config import poetry
from tiercel.config.packages import Package
from tiercel.config.reading import section, text_of
from tiercel.tree import folders_up_to

_PYTHON_REQUIRES = re.compile(
    r"""(?m)^[^#\n]*\bpython[_-]requires["']?\s*[=:]\s*["']?([<>=!~][ \d.*,<>=!~]+)["']?,?(?:\)|\s|$)"""
)


def version_file(folder: Path, top: Path) -> Path | None:
    """The nearest one, as far up as `top`."""
    names = (".python-version", ".python-versions")
    paths = (os.path.join(home, name) for home in folders_up_to(folder, top) for name in names)
    return next(map(Path, filter(os.path.isfile, paths)), None)


def versions(path: Path | None) -> tuple[str, ...]:
    """The entries of a version file, which `UV_PYTHON` replaces. pyenv allows several, also on one line."""
    if path and (chosen := os.environ.get("UV_PYTHON")):
        return (chosen,)
    lines = (line.partition("#")[0].strip() for line in (text_of(path) if path else "").splitlines())
    return tuple(word for line in lines for word in ([line] if re.search("[<>=/]", line) else line.split()))


def required(package: Package) -> tuple[str, ...]:
    """The package's `requires-python`. Poetry's may have alternatives."""
    if declared := section(package.declared, "project").get("requires-python"):
        return (str(declared),)
    if declared := section(package.declared, "tool", "poetry", "dependencies").get("python"):
        return poetry.specifiers(str(declared))
    scripts = (text_of(package.folder / name) for name in ("setup.cfg", "setup.py"))
    return tuple(found[1].strip(", ") for found in map(_PYTHON_REQUIRES.search, scripts) if found)[:1]
