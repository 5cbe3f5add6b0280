"""Watches one batch's keepers, and stops them for memory, time or a signal."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from tiercel.agent import log
from tiercel.evidence.ledger import Ledger, Stop
from tiercel.graph.budget import size
from tiercel.process.context import Context

if TYPE_CHECKING:
    from tiercel.process.keeper import Keeper

POLL = 0.25
TEARDOWN_GRACE = 10.0
"""For fixtures to be torn down after Ctrl+C."""
TIMEOUT_GRACE = 2.0
LINGER = 30.0
"""How long a process may stay after pytest has ended in it."""


class Supervisor:
    """It polls from a thread of its own, from the first keeper that it is given until it is closed."""

    def __init__(self, context: Context, group: str, minutes: float | None, subject: str = "The batch") -> None:
        """`subject` begins each message about a limit."""
        self._subject = subject
        self._context = context
        self._cancellation = context.cancellation
        self._group = group
        self._minutes = minutes
        self._began = time.monotonic()
        self._kill_at: float | None = None
        self._closed = threading.Event()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._own_cpu_seconds = 0.0
        self.keepers: dict[Keeper, Ledger | None] = {}
        """Each keeper that was started, with the ledger of the session that it is running."""
        self.stop: Stop | None = None
        self.objection: Callable[[], Stop | None] = lambda: None
        """Asked at each poll, for a reason to stop that lies outside the batch."""
        self.patience: float | None = None
        """For how many seconds a session may record nothing."""
        self.stuck: dict[Ledger, Stop] = {}
        """The sessions that were ended while the batch went on."""
        self.peak_memory = 0

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def watch(self, keeper: Keeper) -> None:
        self.keepers[keeper] = None
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(target=self._poll, daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join()

    @property
    def cpu_seconds(self) -> float:
        """What supervision has cost, here and in the keepers."""
        return self._own_cpu_seconds + sum(keeper.own_cpu_seconds for keeper in self.keepers)

    @property
    def stopping(self) -> bool:
        return bool(self.stop) or self._cancellation.is_stopping

    @property
    def starts_nothing(self) -> bool:
        return self.stopping or self._cancellation.has_given_up

    def _poll(self) -> None:
        pause = POLL / 2
        while not self._closed.wait(pause):
            pause = POLL
            try:
                self._check()
            except Exception as error:
                self._cancellation.abort(error)
                self._halt(Stop("interrupted", ""), 0)
            if self._kill_at is not None and time.monotonic() >= self._kill_at:
                for keeper in list(self.keepers):
                    # A keeper that has not answered by now is stopped or stuck itself.
                    keeper.kill(keeper_too=time.monotonic() > self._kill_at + 2 * TIMEOUT_GRACE)
        self._own_cpu_seconds = time.thread_time()

    def _check(self) -> None:
        now, cancellation = time.monotonic(), self._cancellation
        if excess := self._memory_excess():
            self._halt(Stop("over-budget", excess), 0)
        if cancellation.is_stopping:
            self._halt(Stop("interrupted", ""), TEARDOWN_GRACE if cancellation.signals.count < 2 else 0)
        if stop := self.objection():
            self._halt(stop, TIMEOUT_GRACE)
        if cancellation.has_given_up:
            for keeper in list(self.keepers):
                keeper.halt()
        if self._minutes and now - self._began > self._minutes * 60 and not self.stop:
            self.stop = Stop("timeout", f"{self._subject} passed its limit of {self._minutes * 60:g} s")
            cancellation.end_group(self._group)
            self._dump_stacks(dict(self.keepers))
            self._halt(self.stop, TIMEOUT_GRACE)
        for keeper, ledger in list(self.keepers.items()):
            if ledger and ledger not in self.stuck and (cause := self._why_stuck(ledger, now)):
                self.stuck[ledger] = Stop("timeout", cause)
                self._dump_stacks({keeper: ledger})
                keeper.kill()

    def _why_stuck(self, ledger: Ledger, now: float) -> str | None:
        if ledger.ended_at:
            return f"The test process was still there {LINGER:g} s" if now - ledger.ended_at > LINGER else None
        is_silent = self.patience and now - ledger.grew_at > self.patience
        return f"Nothing happened for {self.patience:.0f} s" if is_silent else None

    def _halt(self, stop: Stop, grace: float) -> None:
        if not self.stop:
            log.debug("stopping %s as %s: %s", self._group, stop.status, stop.message)
        self.stop = self.stop or stop
        self._cancellation.end_group(self._group)
        if self._kill_at is None and grace:
            for keeper in list(self.keepers):
                keeper.interrupt()
        self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace)

    def _dump_stacks(self, keepers: dict[Keeper, Ledger | None]) -> None:
        for keeper, ledger in keepers.items():
            if ledger:
                ledger.freeze()
                keeper.ask_for_stacks(ledger.testers)
        time.sleep(0.1)

    def _memory_excess(self) -> str | None:
        from tiercel.process.process_tree import memory_of

        budget = self._context.budget
        tree = [process for keeper in list(self.keepers) for process in keeper.processes()]
        if not (budget.memory or budget.reserve or self._context.options.diagnose):
            return None
        # Resident sizes are cheap to read and an upper bound. The exact figure, with each shared page counted
        # once, costs a walk through page tables, so it is read only when it could matter.
        used = memory_of(tree, exact=False)
        if used > (budget.memory or used) or (self._context.options.diagnose and used > self.peak_memory):
            used = memory_of(tree, exact=True)
            self.peak_memory = max(self.peak_memory, used)
        if budget.memory and used > budget.memory:
            return f"{self._subject} was stopped at {size(used)}, over its share of {size(budget.memory)},"
        if budget.reserve and tree and (free := self._context.host.available()) < budget.reserve:
            self.peak_memory = max(self.peak_memory, used := memory_of(tree, exact=True))
            reserve = f"the host had {size(free)} free, under its reserve of {size(budget.reserve)},"
            return f"{self._subject} was stopped at {size(used)}, as {reserve}"
        return None
