"""The debug log, which `TIERCEL_LOG=debug` turns on: each decision, and each error that was suppressed.

It is here because the runner and the agent share it. It does without `logging`, which the tests may configure.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from types import TracebackType

_ENABLED = os.environ.get("TIERCEL_LOG") == "debug"


def debug(message: str, *arguments: object) -> None:
    """Logs `message % arguments`, under the name of the calling module."""
    if _ENABLED:
        _write(message % arguments if arguments else message)


class suppress(contextlib.suppress):
    """Like `contextlib.suppress`, and logs the error that it suppresses."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        is_suppressed = bool(super().__exit__(kind, error, traceback))
        if _ENABLED and is_suppressed and kind:
            _write(f"suppressed {kind.__name__}: {error}")
        return is_suppressed


def _write(text: str) -> None:
    module = sys._getframe(2).f_globals["__name__"].partition(".")[2]
    print(f"{time.strftime('%H:%M:%S')} debug {module}: {text}", file=sys.stderr)
