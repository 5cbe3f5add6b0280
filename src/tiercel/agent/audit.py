"""One audit hook for the whole agent.

A hook cannot be removed, and Python calls it for every `id()`. So there is one, and it is a plain function:
a bound method costs six times as much.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Listener = Callable[[str, tuple[Any, ...]], None]

_listeners: dict[str, list[Listener]] = {}
_installed = False


def listen(events: Iterable[str], listener: Listener) -> None:
    global _installed
    for event in events:
        _listeners.setdefault(event, []).append(listener)
    if not _installed:
        _installed = True
        sys.addaudithook(_hook)


def forget(listener: Listener) -> None:
    for event, listeners in list(_listeners.items()):
        _listeners[event] = [other for other in listeners if other != listener]
        if not _listeners[event]:
            del _listeners[event]


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _listeners and event in _listeners:  # the last finalizers run when the globals are None
        for listener in _listeners.get(event, ()):
            listener(event, arguments)
