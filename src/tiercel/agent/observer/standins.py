"""Stand-ins for the functions of `os` of which no audit event tells enough."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def stand_in(name: str, tell: Callable[..., None]) -> None:
    """Before each call `tell` gets the function's name, its positional arguments and its named ones."""
    original = getattr(os, name)
    setattr(os, name, _StandIn(original, tell))
    # Python 3.10 and 3.13 keep copies, in modules that a `.pth` file may have imported already.
    for module, holder in (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber")):
        if getattr(owner := getattr(sys.modules.get(module), holder, None), name, None) is original:
            setattr(owner, name, getattr(os, name))


class _StandIn:
    """As like a built-in function as can be: it does not bind as a method, and equals the one it stands for."""

    def __init__(self, original: Any, tell: Callable[..., None]) -> None:
        self.__wrapped__, self._tell = original, tell
        self.__doc__, self.__module__ = original.__doc__, original.__module__

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        self._tell(self.__wrapped__.__name__, arguments, named)
        return self.__wrapped__(*arguments, **named)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(len)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        from pkgutil import resolve_name

        return resolve_name, (f"os.{self.__name__}",)
