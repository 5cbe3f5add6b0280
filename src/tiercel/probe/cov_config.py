"""The file that holds a root's coverage.py settings, where the user has named one."""

from __future__ import annotations

import os

_PYTEST_FILES = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def named_rcfile(root: str) -> str | None:
    """From `--cov-config` in pytest's `addopts`, else COVERAGE_RCFILE. It is needed before pytest can be asked."""
    for name in _PYTEST_FILES:
        try:
            with open(os.path.join(root, name), encoding="utf-8", errors="replace") as file:
                text = file.read()
        except OSError:
            continue
        if "--cov-config" in text and (named := _in_addopts(text)):
            # pytest-cov takes its default to mean "wherever coverage.py looks".
            return None if named == ".coveragerc" else os.path.join(root, named)
    named = os.environ.get("COVERAGE_RCFILE")
    return os.path.join(root, named) if named else None


def _in_addopts(text: str) -> str | None:
    import re

    # In INI and in TOML alike, the value goes on until a line starts another key or a section.
    addopts = re.search(r"^addopts\b.*?(?=^\[|^[\w.]+\s*=|\Z)", text, re.MULTILINE | re.DOTALL)
    value = re.sub(r"(?m)(^|\s)[#;].*", "", addopts[0]) if addopts else ""
    option = re.search(r"--cov-config[=\s\"',]+([^\s\"',\]]+)", value)
    return option[1] if option else None
