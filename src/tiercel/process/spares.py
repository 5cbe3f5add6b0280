"""Keepers that rest between batches. Starting Python and importing pytest is a third of a small project's time."""

from __future__ import annotations

import threading
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tiercel.process.worker import Worker


class Spare(NamedTuple):
    made_for: object
    """All that a keeper is started with, but for what `Worker.wake` tells it."""
    worker: Worker
    temp: TemporaryDirectory[str]

    def close(self) -> None:
        self.worker.close()
        self.temp.cleanup()


class Spares:
    """At most one for each worker number. A keeper has run none of the user's code, so no batch can tell."""

    def __init__(self) -> None:
        self._resting: dict[int, Spare] = {}
        self._lock = threading.Lock()

    def keep(self, slot: int, spare: Spare) -> None:
        with self._lock:
            self._resting[slot] = spare

    def take(self, slot: int, made_for: object) -> Spare | None:
        """One that does not fit is ended, since the keeper that takes its number would take it for an orphan."""
        with self._lock:
            spare = self._resting.pop(slot, None)
        if spare and (spare.made_for != made_for or not spare.worker.is_alive):
            spare.close()
            return None
        return spare

    def close(self) -> None:
        for slot in list(self._resting):
            self.take(slot, None)
