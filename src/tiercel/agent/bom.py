"""Lets pytest and coverage.py read a pyproject.toml that starts with a byte-order mark, which their parser refuses."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def tolerate() -> None:
    """To any other caller, as to the code under test, the parser stays as strict as it was."""
    for name in ("tomllib", "tomli"):  # pytest 7.0 takes tomli on every Python
        try:
            parser = __import__(name)
        except ImportError:
            continue
        vars(parser)["loads"] = _tolerant(parser.loads)


def _tolerant(strict: Callable[..., Any]) -> Callable[..., Any]:
    def loads(text: str, /, **options: Any) -> Any:
        ours = sys._getframe(1).f_globals.get("__name__") in ("_pytest.config.findpaths", "coverage.tomlconfig")
        return strict(text.removeprefix("\ufeff") if ours else text, **options)

    return loads
