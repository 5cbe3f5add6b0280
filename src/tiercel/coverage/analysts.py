"""A queue of jobs for analysts, run on a bounded number of processes however many interpreters there are."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from tiercel import probe
from tiercel.coverage.child import STOPPED, Child
from tiercel.errors import EvidenceError

Job = Callable[[Child], None]

_BOOT = Path(probe.__file__).with_name("boot.py")
_MOST_IDLE = 3
_JOBS_WORTH_A_START = 4


class Analysts:
    """One job runs at a time while the tests need the cores; `drain` uses them all."""

    def __init__(self, environ: Mapping[str, str], log: Path) -> None:
        self._environ = environ
        self._log = log
        self._changed = threading.Condition()
        self._jobs: deque[tuple[Path, Job]] = deque()
        self._idle: deque[tuple[Path, Child]] = deque()
        self._busy: set[Child] = set()
        self._workers = 0
        self._most_workers = 1
        self._failure: BaseException | None = None

    def submit(self, python: Path, job: Job, *, first: bool = False) -> None:
        with self._changed:
            (self._jobs.appendleft if first else self._jobs.append)((python, job))
            self._hire()

    def drain(self, cores: int) -> None:
        """Waits for every job, and raises what the first failed one raised."""
        with self._changed:
            self._most_workers = cores
            self._hire()
            self._changed.wait_for(lambda: self._failure or not self._workers)
            if self._failure:
                raise self._failure

    def release(self) -> None:
        """Ends the idle processes, to give their memory back."""
        with self._changed:
            idle, self._idle = self._idle, deque()
        for _, analyst in idle:
            analyst.close()

    def close(self) -> None:
        self._fail(EvidenceError(STOPPED))
        with self._changed:
            busy = list(self._busy)
        for analyst in busy:
            analyst.close()
        self.release()

    def _hire(self) -> None:
        wanted = min(self._most_workers, 1 + len(self._jobs) // _JOBS_WORTH_A_START)
        while self._jobs and self._workers < wanted:
            threading.Thread(target=self._work, name="tiercel-merge", daemon=True).start()
            self._workers += 1

    def _work(self) -> None:
        while True:
            with self._changed:
                if self._failure or not self._jobs:
                    self._workers -= 1
                    self._changed.notify_all()
                    return
                python, job = self._jobs.popleft()
            try:
                analyst = self._take(python)
                job(analyst)
                self._give_back(python, analyst)
            except BaseException as error:
                self._fail(error)

    def _take(self, python: Path) -> Child:
        with self._changed:
            if self._failure:
                raise self._failure
            waiting = next((entry for entry in self._idle if entry[0] == python), None)
            if waiting:
                self._idle.remove(waiting)
                analyst = waiting[1]
            else:
                command = [str(python), str(_BOOT), "analyst"]
                analyst = Child(f"the analyst on {python}", command, self._environ, self._log)
            self._busy.add(analyst)
            return analyst

    def _give_back(self, python: Path, analyst: Child) -> None:
        with self._changed:
            self._busy.remove(analyst)
            self._idle.append((python, analyst))
            if len(self._idle) > _MOST_IDLE:
                self._idle.popleft()[1].close()

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()
