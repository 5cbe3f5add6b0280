"""A queue of jobs for analysts, run on a bounded number of processes however many interpreters there are."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from tiercel import agent
from tiercel.coverage.child import STOPPED, Child
from tiercel.errors import EvidenceError

Job = Callable[[Child], None]

_MOST_IDLE = 3
_JOBS_WORTH_A_START = 4


class Analysts:
    """One job runs at a time while the tests need the cores; `drain` uses them all.

    They keep the runner's priority. A lower one could not be raised again, and on a busy host would starve
    the very work that the run is waiting for.
    """

    def __init__(self, environ: Mapping[str, str], log: Path) -> None:
        self._environ = environ
        self._log = log
        self._changed = threading.Condition()
        self._jobs: deque[tuple[Path, Job]] = deque()
        self._idle: deque[tuple[Path, Child]] = deque()
        self._alive: set[Child] = set()
        self._workers = 0
        self._most_workers = 1
        self._draining = False
        self._failure: BaseException | None = None

    def submit(self, python: Path, job: Job, *, first: bool = False) -> None:
        with self._changed:
            (self._jobs.appendleft if first else self._jobs.append)((python, job))
            self._hire()
            self._changed.notify_all()

    def drain(self, cores: int) -> None:
        """Waits for every job, and raises what the first failed one raised."""
        with self._changed:
            self._most_workers, self._draining = cores, True
            self._hire()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._failure or not self._workers)
            if self._failure:
                raise self._failure

    def wait_for(self, done: Callable[[], bool]) -> None:
        """Until a job has made it true, or one has failed. That is left for `drain` to raise."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or done())

    def release(self) -> None:
        """After `drain`, ends the processes. A later job starts a new one."""
        self._retire(keep=0)

    def fail(self, error: BaseException) -> None:
        """No other job starts, and `drain` raises the first such error."""
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def close(self) -> None:
        self.fail(EvidenceError(STOPPED))
        with self._changed:
            alive = list(self._alive)
        for analyst in alive:
            analyst.close()

    def _hire(self) -> None:
        wanted = min(self._most_workers, 1 + len(self._jobs) // _JOBS_WORTH_A_START)
        while self._jobs and self._workers < wanted:
            threading.Thread(target=self._work, name="tiercel-merge", daemon=True).start()
            self._workers += 1

    def _work(self) -> None:
        while True:
            with self._changed:
                # Until the tests are over it waits for the next piece: a thread for each would cost more.
                self._changed.wait_for(lambda: self._jobs or self._draining or self._failure)
                if self._failure or not self._jobs:
                    self._workers -= 1
                    self._changed.notify_all()
                    return
                python, job = self._jobs.popleft()
            try:
                analyst = self._take(python)
                job(analyst)
                with self._changed:
                    self._idle.append((python, analyst))
                    self._changed.notify_all()
                self._retire(keep=_MOST_IDLE)
            except BaseException as error:
                self.fail(error)

    def _take(self, python: Path) -> Child:
        with self._changed:
            if self._failure:
                raise self._failure
            for entry in self._idle:
                if entry[0] == python:
                    self._idle.remove(entry)
                    return entry[1]
            analyst = Child(f"the analyst on {python}", [str(python), agent.BOOT, "analyst"], self._environ, self._log)
            self._alive.add(analyst)
            return analyst

    def _retire(self, keep: int) -> None:
        while True:
            with self._changed:
                if len(self._idle) <= keep:
                    return
                _, analyst = self._idle.popleft()
            analyst.close()
            with self._changed:
                self._alive.remove(analyst)
