"""pytest's settings files and its rules for names, for what has to be known without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatch, translate
from pathlib import Path
from typing import Any

from tiercel.agent.plugin import DOTTED_TEST_FILES
from tiercel.config.reading import read_ini, read_toml, section

PYTHON_FILES = ("test_*.py", "*_test.py")
UNITTEST_FILES = "test*.py"
NORECURSEDIRS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
SETTINGS_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_TEST_NAME = re.compile("|".join(map(translate, (*PYTHON_FILES, *DOTTED_TEST_FILES))))


def settings_file(folder: Path) -> Path | None:
    """The file in `folder` that pytest would take."""
    return next(
        (path for name in SETTINGS_FILES if (path := folder / name).is_file() and _read(path) is not None), None
    )


def pytest_settings(folder: Path) -> dict[str, Any] | None:
    path = settings_file(folder)
    return _read(path) if path else None


def has_test_name(path: str) -> bool:
    """Whether a file is named as a test, by pytest's default `python_files` and the names that Tiercel adds."""
    return bool(_TEST_NAME.match(os.path.normcase(os.path.basename(path))))


def singles_out(python_files: Iterable[str], path: Path) -> bool:
    """Whether one of pytest's patterns tells by this file's name that it is a test.

    `check_*.py` and `tests.py` do. `*.py`, `src/*.py` and `cart.py` look for tests inside the code.
    """
    for pattern in python_files:
        stem = os.path.basename(pattern).removesuffix(".py")
        fixed = re.sub(r"\[[^]]*]|[*?]", "", stem)
        is_telling = "test" in pattern.lower().rpartition("/")[2] or (fixed != stem and any(map(str.isalpha, fixed)))
        if is_telling and matches(path, [pattern]):
            return True
    return False


def matches(path: Path, patterns: Iterable[str]) -> bool:
    """Matches as pytest does: a pattern with a slash is for the end of the path, any other for its name."""
    return any(fnmatch(str(path), f"*/{glob}") if "/" in glob else fnmatch(path.name, glob) for glob in patterns)


def _read(path: Path) -> dict[str, Any] | None:
    """A file that is named after pytest counts even if it is empty."""
    if path.name == "pyproject.toml":
        table = section(read_toml(path), "tool", "pytest")
        return section(table, "ini_options") if "ini_options" in table else table or None
    if path.suffix == ".toml":
        return section(read_toml(path), "pytest")
    heading = "tool:pytest" if path.suffix == ".cfg" else "pytest"
    return read_ini(path).get(heading, {} if "pytest" in path.name else None)
