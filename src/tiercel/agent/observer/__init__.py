"""Notes what a process depends on, so that the runner can tell when its tests need not run again.

It starts before the tracer and pytest do, and a fork inherits all that its parent saw.
"""

from __future__ import annotations

import sys

from ..compat import cpython, pytest_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import ObserverConfig
    from .seen import Seen


def start(config: ObserverConfig) -> Seen:
    """Starts observing. Where that cannot be done, what it returns says why."""
    from .seen import Seen

    seen = Seen(config)
    if obstacle := _obstacle():
        seen.note("off", obstacle)
        return seen
    from . import dates, effects, files, imports, introspection, native, variables

    for watcher in (files, imports, variables, effects, native, introspection, dates):
        watcher.watch(seen)

    def check_pytest() -> None:
        if not pytest_frames.are_known():
            seen.note("unseen", "Tiercel does not know the internals of this pytest")

    seen.before_saving.append(check_pytest)
    return seen


def _obstacle() -> str | None:
    if sys.platform == "win32":
        return "on Windows, Python looks at files in ways that cannot be observed"
    if python := cpython.untested():
        return f"Tiercel's observer was not tested on {python}"
    return None if cpython.can_be_observed() else "Tiercel's observer does not know the internals of this Python"
