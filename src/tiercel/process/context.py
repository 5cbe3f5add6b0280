"""What the processes of one run share: its limits, its folder, and the keepers that wait for a next project."""

from __future__ import annotations

import threading
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.evidence.allowance import Allowance
from tiercel.graph.budget import Budget, Host
from tiercel.graph.cancellation import Cancellation
from tiercel.graph.run_folder import RunFolder

if TYPE_CHECKING:
    from tiercel.process.keeper import Keeper


class IdleKeeper(NamedTuple):
    started_with: object
    """All that it was started with, except what `Keeper.wake` tells it."""
    keeper: Keeper
    temp: TemporaryDirectory[str]


class IdleKeepers:
    """Keepers that wait between projects, since starting Python and importing pytest is a third of a small one's time.

    There is at most one for each worker number. A keeper has run none of the user's code, so no test can tell.
    """

    def __init__(self) -> None:
        self._by_number: dict[int, IdleKeeper] = {}
        self._lock = threading.Lock()

    def add(self, number: int, idle: IdleKeeper) -> None:
        with self._lock:
            self._by_number[number] = idle

    def take(self, number: int, started_with: object) -> IdleKeeper | None:
        """One that does not fit is ended, since the keeper that takes its number would mistake it for an orphan."""
        with self._lock:
            idle = self._by_number.pop(number, None)
        if idle and (idle.started_with != started_with or not idle.keeper.is_alive):
            idle.keeper.close()
            idle.temp.cleanup()
            return None
        return idle

    def close(self) -> None:
        for number in list(self._by_number):
            self.take(number, None)


class Context(Struct):
    workspace: Workspace
    options: Options
    budget: Budget
    folder: RunFolder
    host: Host
    cancellation: Cancellation
    allowance: Allowance
    idle_keepers: IdleKeepers = field(default_factory=IdleKeepers)
    ports: set[int] = set()
    """Those that services were given."""
