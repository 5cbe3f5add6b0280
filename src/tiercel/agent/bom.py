"""Lets pytest and coverage.py read a pyproject.toml that starts with a byte-order mark, which their parser refuses."""

from __future__ import annotations

import sys

from .compat.pytest_frames import is_pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def tolerate() -> None:
    """Patches the parser for those two. To any other caller, such as the code under test, it stays as strict."""
    for name in ("tomllib", "tomli"):  # pytest 7.0 takes tomli on every Python
        try:
            parser = __import__(name)
        except ImportError:
            continue
        vars(parser)["loads"] = _tolerant(parser.loads)


def _tolerant(strict: Callable[..., Any]) -> Callable[..., Any]:
    def loads(text: str, /, **options: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if is_pytest(caller) or caller.partition(".")[0] == "coverage":
            text = text.removeprefix("\ufeff")
        return strict(text, **options)

    return loads
