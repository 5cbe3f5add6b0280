"""Which files are measured, and under what name."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Scope:
    """The innermost listed path decides: tests may lie inside a source, and a source inside a virtualenv."""

    def __init__(self, sources: Iterable[str], skip: Iterable[str]) -> None:
        self._verdicts = dict.fromkeys(skip, False) | dict.fromkeys(sources, True)

    def holds(self, path: str) -> bool:
        """Whether the file at this real, absolute path is measured."""
        while path not in self._verdicts:
            path, separator, _ = path.rpartition(os.sep)
            if not separator:
                return False
        return self._verdicts[path]
