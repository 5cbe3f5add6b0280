"""Who reads a run: a person, or a program that takes one line of JSON from stdout."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tiercel.output.terminal import Terminal

_MARKERS = {"CLAUDECODE": "claude", "CODEX_THREAD_ID": "codex", "GEMINI_CLI": "gemini"}


def agent() -> str | None:
    """The coding agent whose marker is set."""
    return os.environ.get("AI_AGENT") or next((name for key, name in _MARKERS.items() if os.environ.get(key)), None)


def wants_json(asked: bool = False) -> bool:
    return asked or agent() is not None


def for_people(as_json: bool = False) -> Terminal:
    return Terminal(sys.stderr if wants_json(as_json) else sys.stdout)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Meanwhile, whatever this process or one that it starts writes to stdout goes to stderr."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
