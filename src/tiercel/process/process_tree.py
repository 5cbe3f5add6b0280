"""A keeper's processes, as the runner finds them. psutil signals none of them once its id has gone to another."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

from tiercel.agent import log
from tiercel.agent.processes import Descendants

_IDENTITY = ("TIERCEL_RUN", "TIERCEL_WORKER")


class ProcessTree:
    def __init__(self, keeper: int, environ: Mapping[str, str]) -> None:
        self._keeper = keeper
        self._identity = {name: environ[name] for name in _IDENTITY}
        self._below = Descendants(keeper)
        self._seen: dict[int, psutil.Process] = {}

    def look(self, *, rooted: bool) -> list[psutil.Process]:
        """The keeper, then all below it. Once the keeper is dead, what was seen before is all there is to go by."""
        seen, self._seen = self._seen, {}
        with log.suppress(psutil.Error):
            keeper = seen.get(self._keeper) or psutil.Process(self._keeper)
            self._seen[keeper.pid] = keeper
            below = self._below.parents() if sys.platform == "linux" else [p.pid for p in keeper.children(True)]
            for pid in below:
                with suppress(psutil.Error):
                    self._seen[pid] = seen.get(pid) or psutil.Process(pid)
        if not rooted:
            self._seen = seen | self._seen
        return list(self._seen.values())

    def children(self, tree: list[psutil.Process]) -> list[psutil.Process]:
        """Those of these processes that the keeper started itself."""
        with log.suppress(psutil.Error):
            return [process for process in tree[1:] if process.ppid() == self._keeper]
        return []

    def send(self, signal: int, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            with log.suppress(psutil.Error):
                process.send_signal(signal)

    def kill(self, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            with log.suppress(psutil.Error):
                process.kill()

    def end_orphans(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (orphans := self._orphans()) and time.monotonic() < deadline:
            self.kill(orphans)

    def _orphans(self) -> list[psutil.Process]:
        """What a dead keeper leaves: processes of its session, and those that carry its worker's variables."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid == self._keeper or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                ours = sys.platform != "win32" and os.getsid(process.pid) == self._keeper
                if ours or self._identity.items() <= process.environ().items():
                    found.append(process)
        return found


def memory_of(tree: list[psutil.Process], *, exact: bool) -> int:
    """The bytes that these processes hold. Only the `exact` figure counts each shared page once."""
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            resident = process.memory_info().rss
            if exact:
                with suppress(psutil.AccessDenied):
                    full = process.memory_full_info()
                    resident = getattr(full, "pss", full.uss)
            total += resident
    return total
