"""Every reason for a run to stop early: Ctrl+C or SIGTERM, an error, `--fail-fast`, and a batch's own limits."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from tiercel.agent import log
from tiercel.evidence.allowance import Allowance

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


class Interrupted(KeyboardInterrupt):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


class Signals:
    """Counts Ctrl+C and SIGTERM. The first winds a run down, and a second kills its tests."""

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


class Cancellation:
    """Whether a run goes on. The scheduler asks before it starts a task, and running tasks ask as they wait."""

    def __init__(self, signals: Signals, allowance: Allowance, *, fail_fast: bool = False) -> None:
        self.signals = signals
        self.fault: BaseException | None = None
        """The error that keeps the run from going on."""
        self._allowance = allowance
        self._fail_fast = fail_fast
        self._ended_groups: set[str] = set()

    def abort(self, error: BaseException) -> None:
        log.debug("the run cannot go on: %r", error)
        self.fault = self.fault or error

    def end_group(self, group: str) -> None:
        """Starts no more of one group's tasks."""
        self._ended_groups.add(group)

    @property
    def is_stopping(self) -> bool:
        """Whether running tests are to be interrupted, and nothing is merged."""
        return bool(self.signals.count or self.fault)

    @property
    def has_given_up(self) -> bool:
        """Whether no more tests start, because of `--fail-fast` or because the person quit the debugger."""
        return self._allowance.quit or (self._fail_fast and self._allowance.has_failure)

    def starts_nothing(self, group: str) -> bool:
        return self.is_stopping or self.has_given_up or group in self._ended_groups
