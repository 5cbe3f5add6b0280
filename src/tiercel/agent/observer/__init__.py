"""Notes what a process depends on, so that the runner can tell when its piece need not run again.

It starts before the collector and pytest do, and a fork inherits all that its parent saw.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .seen import Seen

TESTED = ((3, 10), (3, 11), (3, 12), (3, 13), (3, 14))
"""The releases of CPython on which the observer's tests run. It depends on private parts that any other may change."""


def start(spec: dict[str, Any]) -> Seen:
    """`spec` holds `workspace`, `temp`, Tiercel's `own` folder for this run, and its `outputs`."""
    from .seen import Seen

    seen = Seen(spec)
    if why := _why_not():
        seen.note("off", why)
        return seen
    from . import code, dates, effects, files, imports, native, variables

    for watcher in (files, imports, variables, effects, native, code, dates):
        watcher.watch(seen)
    return seen


def _why_not() -> str | None:
    if sys.platform == "win32":
        return "on Windows, Python looks at files in ways that cannot be observed"
    major, minor, _, level, _ = sys.version_info
    name, is_free_threaded = sys.implementation.name, "t" in sys.abiflags
    if name == "cpython" and (major, minor) in TESTED and level == "final" and not is_free_threaded:
        return None
    python = f"{'CPython' if name == 'cpython' else name} {major}.{minor}" + ("" if level == "final" else f" {level}")
    return f"Tiercel's observer was not tested on {'free-threaded ' if is_free_threaded else ''}{python}"
