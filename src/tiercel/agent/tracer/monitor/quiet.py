"""Keeps the garbage collector out of monitoring callbacks.

No event is raised inside a callback, so a finalizer that ran there, such as the `finally` of an abandoned
generator, would go unmeasured. The interpreter collects garbage when a function starts, after a call of a C
function, and at a jump backwards. So a callback is `uninterrupted`, has no loop, and calls nothing except
through `without_gc`.
"""

from __future__ import annotations

from gc import disable, enable, isenabled
from sys import _getframe

from ..opcodes import RESUME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

_AFTER_YIELD_FROM = 2


class _Operators:
    """C functions behind operators, which the interpreter does not treat as calls."""

    __getitem__ = staticmethod(id)
    __bool__ = staticmethod(isenabled)


identity: Any = _Operators()
"""`identity[x]` is `id(x)`."""
_gc_is_enabled: Any = _Operators()


def uninterrupted(function: Function) -> Function:
    """Marks the function's start as a kind of resumption at which the interpreter runs no pending work."""
    code = bytearray(function.__code__.co_code)
    code[2 * code[::2].index(RESUME) + 1] = _AFTER_YIELD_FROM
    function.__code__ = function.__code__.replace(co_code=bytes(code))
    return function


def without_gc(function: Callable[..., object]) -> Callable[..., object]:
    @uninterrupted
    def call(*arguments: object) -> object:
        if not _gc_is_enabled:
            return function(*arguments)
        try:
            disable()
            return function(*arguments)
        finally:
            enable()

    return call


def event_frame() -> FrameType:
    """The frame that raised the event, for a function that the callback called through `without_gc`."""
    return _getframe(4)
