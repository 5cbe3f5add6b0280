"""The warnings that pytest caught in one process, grouped by their text and place."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any
from warnings import WarningMessage

from ..record import clip
from .cases import Cases

MOST_GROUPS = 50
_LONGEST_MESSAGE = 500


class Warned:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._groups: dict[tuple[str, str, str, int], dict[str, Any]] = {}

    def pytest_warning_recorded(self, warning_message: WarningMessage, nodeid: str) -> None:
        warning = warning_message
        key = (
            warning.category.__name__,
            clip(str(warning.message), _LONGEST_MESSAGE),
            warning.filename,
            warning.lineno,
        )
        if key not in self._groups and len(self._groups) >= MOST_GROUPS:
            key, nodeid = ("", "other warnings; see the log", "", 0), ""
        if key not in self._groups:
            category, message, file, line = key
            self._groups[key] = {
                "category": category,
                "message": message,
                "file": _short(file, self._cases.relative),
                "line": line or 0,
                "case": self._cases.known_id(nodeid),
                "count": 0,
            }
        self._groups[key]["count"] += 1

    @property
    def groups(self) -> list[dict[str, Any]]:
        return list(self._groups.values())


def _short(file: str, relative: Callable[[str], str]) -> str:
    """An installed package's file from its own top, and the workspace's from the workspace."""
    _, installed, rest = file.rpartition(f"site-packages{os.sep}")
    if installed or not os.path.isabs(file):
        return rest
    return file if relative(file).startswith("../") else relative(file)
