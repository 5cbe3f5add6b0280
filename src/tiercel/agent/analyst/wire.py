"""Calls between the runner and the merge's processes, over their standard input and output.

The two ends may be different Python versions, so messages hold only built-in types.
"""

from __future__ import annotations

import os
import pickle
import select
import signal
import sys
from typing import IO, Any

DONE, UNUSABLE, UNTRUSTED = "done", "unusable", "untrusted"
_WATCH_SECONDS = 0.25


class Refusal(Exception):
    """An expected failure, for the runner to show as it is."""

    def __init__(self, message: str, kind: str = UNTRUSTED) -> None:
        super().__init__(message)
        self.kind = kind


def pack(value: object) -> bytes:
    return pickle.dumps(value, protocol=5)


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pack(message))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError if the other end has gone, also in the middle of one."""
    try:
        return pickle.load(stream)
    except pickle.UnpicklingError as error:
        raise EOFError from error


def serve(service: object) -> int:
    """Answers calls of the service's methods until the runner closes the pipe or dies."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    # Plugins may print or read, which must not disturb the conversation.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def end_if_orphaned(*_: object) -> None:
        # The runner is silent while it waits for a reply, so a readable pipe is a closed one.
        if select.select([requests], [], [], 0)[0]:
            os._exit(1)

    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, end_if_orphaned)
        os.register_at_fork(after_in_child=lambda: _watch(_WATCH_SECONDS))
    try:
        while True:
            method, args = receive(requests)
            _watch(_WATCH_SECONDS)
            reply = attempt(getattr(service, method), *args)
            _watch(0)
            send(replies, reply)
    except (EOFError, BrokenPipeError):
        os._exit(0)  # nothing is left to flush, and freeing every object takes a while


def attempt(function: Any, *args: object) -> tuple[str, Any]:
    """The outcome of a call as a reply: its kind, and the value or a message."""
    try:
        return DONE, function(*args)
    except Refusal as refusal:
        return refusal.kind, str(refusal)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return UNTRUSTED, f"The coverage merge failed: {where}{error.strerror or error}."
    except (Exception, SystemExit) as error:
        import traceback

        traceback.print_exc()
        return UNTRUSTED, f"The coverage merge failed: {error!r}. Its log has the traceback."


def _watch(seconds: float) -> None:
    # A timer, because a thread would make it unsafe to fork.
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
