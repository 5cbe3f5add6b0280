"""Worker numbers: small, and unique among the running workers of every run in the workspace."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tiercel.locks import Lock


class Slots:
    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._room = threading.Semaphore(size)

    @contextmanager
    def take(self, worth_waiting: Callable[[], bool]) -> Iterator[int | None]:
        """A number, or None if there was no room for as long as it was worth waiting."""
        while not self._room.acquire(timeout=0.02 if (waiting := worth_waiting()) else 0):
            if not waiting:
                yield None
                return
        try:
            locks = ((number, Lock(self._folder / str(number))) for number in count())
            number, lock = next(pair for pair in locks if pair[1].acquire(wait=False))
            try:
                yield number
            finally:
                lock.release()
        finally:
            self._room.release()
