"""Ctrl+C and SIGTERM. The first winds a run down; a second kills it."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


class Signals:
    """The handler only counts. Supervisors look at the count as they poll."""

    def __init__(self) -> None:
        self.first: int | None = None
        self.count = 0
        self._raises = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        before = {}
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                # `nohup` asks for a run that outlives its terminal.
                if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
                    before[number] = signal.signal(number, self._receive)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def raising(self) -> Iterator[None]:
        """For work with nothing to wind down: a signal ends it at once, with `Interrupted`."""
        self._raises = True
        try:
            if self.first is not None:
                raise Interrupted(self.first)
            yield
        finally:
            self._raises = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.first = self.first or number
        self.count += 1
        if self._raises:
            self._raises = False
            raise Interrupted(number)
