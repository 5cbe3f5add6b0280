"""The pod's side: the folder in which a run leaves its parcel, until the caller has fetched it."""

from __future__ import annotations

import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tiercel.errors import TiercelError
from tiercel.locks import Lock, is_held

HOLD_SECONDS = 900


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.parcel = folder / "tiercel.parcel"
        self._running = folder / "tiercel.running"
        self._released = folder / "tiercel.released"

    @contextmanager
    def filling(self) -> Iterator[None]:
        try:
            with Lock(self._running):
                yield
        finally:
            self._running.unlink(missing_ok=True)

    def hold(self, seconds: float = HOLD_SECONDS) -> None:
        """Keeps a container alive until `release`; or, if nobody comes, for `seconds` after the tests have ended."""
        # The first process of a container ignores a signal for which it has no handler.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        deadline = time.monotonic() + seconds
        while not self._released.exists() and time.monotonic() < deadline:
            if is_held(self._running):
                deadline = time.monotonic() + seconds
            time.sleep(0.25)
        # The end of this process kills the container's others, and one of them has just asked for it.
        time.sleep(0.5)

    def send(self, stream: IO[bytes]) -> None:
        """Nothing, if the run left no parcel."""
        with suppress(FileNotFoundError), self.parcel.open("rb") as file:
            shutil.copyfileobj(file, stream)
        stream.flush()

    def release(self) -> None:
        self._released.touch()

    def remove(self) -> None:
        self.parcel.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self._folder.rmdir()


def end_with_input() -> None:
    """Ending `kubectl exec` does not end its command, but does close its input. That winds this process down."""
    try:
        tether = os.dup(0)
    except OSError:
        raise TiercelError("--tethered needs an open standard input.") from None
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        with suppress(OSError):
            while os.read(tether, 4096):
                pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
