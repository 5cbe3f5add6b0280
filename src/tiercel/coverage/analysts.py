"""The analysts as the runner sees them: a queue of jobs, run on a few processes however many interpreters there are."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar, cast

from msgspec import Struct

from tiercel import agent
from tiercel.agent import log
from tiercel.agent.analyst.values import Request
from tiercel.errors import EvidenceError, TiercelError
from tiercel.processes import Helper, HelperEnded

Value = TypeVar("Value")

STOPPED = "The coverage merge was stopped."
_MOST_IDLE = 3
_JOBS_WORTH_A_START = 4


class _Reply(Struct, Generic[Value]):
    value: Value | None = None
    error: str = ""
    is_usage: bool = False


class Analyst:
    """A process that runs `agent.analyst` in one of the tests' interpreters."""

    def __init__(self, python: Path, environ: Mapping[str, str], output: Path) -> None:
        self.python = python
        self._output = output
        log.debug("starting an analyst on %s", python)
        # These would make coverage.py measure the process, into the user's tree.
        environ = {name: value for name, value in environ.items() if not name.startswith("COVERAGE_PROCESS_")}
        try:
            self._helper = Helper([str(python), agent.BOOT, "analyst"], environ, output)
        except OSError as error:
            raise EvidenceError(f"Cannot start the analyst on {python}: {error}") from None

    def ask(self, request: Request, reply_type: type[Value]) -> Value:
        try:
            reply = self._helper.ask(request, _Reply[reply_type])  # type: ignore[valid-type]
        except HelperEnded as how:
            raise EvidenceError(
                f"The coverage merge failed: the analyst on {self.python} {how}. See {self._output}"
            ) from None
        if reply.error:
            raise (TiercelError if reply.is_usage else EvidenceError)(reply.error)
        return cast(Value, reply.value)

    def close(self) -> None:
        self._helper.close()


Job = Callable[[Analyst], None]


class Analysts:
    """Runs jobs in the background: one at a time while the tests need the cores, and on all of them in `drain`.

    The processes keep the runner's priority. A lower one could not be raised again, and on a busy host would
    starve the work that the run is waiting for.
    """

    def __init__(self, environ: Mapping[str, str], output: Path) -> None:
        self._environ = environ
        self._output = output
        self._changed = threading.Condition()
        self._jobs: deque[tuple[Path, Job]] = deque()
        self._idle: deque[Analyst] = deque()
        self._alive: set[Analyst] = set()
        self._threads = 0
        self._most_threads = 1
        self._draining = False
        self._failure: BaseException | None = None

    def submit(self, python: Path, job: Job, *, first: bool = False) -> None:
        with self._changed:
            (self._jobs.appendleft if first else self._jobs.append)((python, job))
            self._start_threads()
            self._changed.notify_all()

    def drain(self, cores: int) -> None:
        """Waits for every job, and raises what the first failed one raised."""
        with self._changed:
            self._most_threads, self._draining = cores, True
            self._start_threads()
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._failure or not self._threads)
            if self._failure:
                raise self._failure

    def wait_for(self, done: Callable[[], bool]) -> None:
        """Waits until a job has made `done` true, or has failed. A failure is left for `drain` to raise."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or done())

    def release(self) -> None:
        """After `drain`, ends the processes. A later job starts a new one."""
        self._close_idle(keep=0)

    def fail(self, error: BaseException) -> None:
        """Keeps any other job from starting. `drain` raises the first such error."""
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def close(self) -> None:
        self.fail(EvidenceError(STOPPED))
        with self._changed:
            alive = list(self._alive)
        for analyst in alive:
            analyst.close()

    def _start_threads(self) -> None:
        wanted = min(self._most_threads, 1 + len(self._jobs) // _JOBS_WORTH_A_START)
        while self._jobs and self._threads < wanted:
            threading.Thread(target=self._work, name="tiercel-merge", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        while True:
            with self._changed:
                # Until the tests are over it waits for the next job: a thread for each would cost more.
                self._changed.wait_for(lambda: self._jobs or self._draining or self._failure)
                if self._failure or not self._jobs:
                    self._threads -= 1
                    self._changed.notify_all()
                    return
                python, job = self._jobs.popleft()
            try:
                analyst = self._take(python)
                job(analyst)
                with self._changed:
                    self._idle.append(analyst)
                    self._changed.notify_all()
                self._close_idle(keep=_MOST_IDLE)
            except BaseException as error:
                self.fail(error)

    def _take(self, python: Path) -> Analyst:
        with self._changed:
            if self._failure:
                raise self._failure
            for analyst in self._idle:
                if analyst.python == python:
                    self._idle.remove(analyst)
                    return analyst
            analyst = Analyst(python, self._environ, self._output)
            self._alive.add(analyst)
            return analyst

    def _close_idle(self, keep: int) -> None:
        while True:
            with self._changed:
                if len(self._idle) <= keep:
                    return
                analyst = self._idle.popleft()
            analyst.close()
            with self._changed:
                self._alive.remove(analyst)
