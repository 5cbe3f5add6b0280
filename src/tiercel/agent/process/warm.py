"""Holds a configured pytest just before collection, and lets each job go on from there."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Generator
from importlib.util import find_spec
from os import _exit
from typing import TYPE_CHECKING, Any

import pytest

from .. import log
from ..channel import Channel
from ..children import Measurement
from ..plugin.main import SessionPlugin
from .forking import Watch

if TYPE_CHECKING:
    from ..protocol import Exited, Import, PytestJob

_SPILLED = 1 << 16
_BEFORE_IMPORT = {
    "pytest_collection", "pytest_collectstart", "pytest_collect_file", "pytest_pycollect_makemodule",
    "pytest_make_collect_report",
}  # fmt: skip


class Warm:
    """A pytest plugin that waits for jobs at the start of collection, and forks for each one where it may."""

    def __init__(
        self,
        channel: Channel[PytestJob, Exited],
        plugin: SessionPlugin,
        measurement: Measurement | None,
        watch: Watch | None,
    ) -> None:
        """With no `watch` it never forks: this process runs one job."""
        self._channel = channel
        self._plugin = plugin
        self._measurement = measurement
        self._watch = watch
        self._began = time.monotonic()
        self._asked = self._forked = False
        self._log = os.dup(2)
        self._captures: list[int] = []
        self.pid = os.getpid()

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        if self._watch:
            self._watch.allow_standard_streams()
            self._captures = [os.dup(fd) for fd in (1, 2) if not os.path.sameopenfile(fd, self._log)]

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        if not self._asked:
            self._take_job(session.config)
        yield

    def finish(self) -> bool:
        """After pytest returned. Whether this process had a job: one that failed to start takes the blame."""
        if self._asked:
            return self._plugin.has_begun
        self._stop_watching()
        return self._take_job(None)

    def may_leave_abruptly(self) -> bool:
        """True for a fork that holds no file open, which only Python's own teardown would flush."""
        return self._forked and self._watch is not None and not self._watch.kept_open(self._plugin.descriptor)

    def _take_job(self, config: pytest.Config | None) -> bool:
        """Returns in the process that is to run a job, or when there will be none."""
        self._asked = True
        seconds = time.monotonic() - self._began
        objection = self._objection(config)
        for job in self._channel:
            if objection is None and config and job["kind"] == "run" and self._preload(config, job["preload"]):
                objection = self._objection(config)
            if objection is None and self._watch and self._fork(self._watch):
                continue
            _hold_interrupts(False)
            self._stop_watching()
            self.pid = os.getpid()
            if self._measurement:
                self._measurement.announce("pytest")
            how = "in a fork" if objection is None else f"unforked ({objection or 'no fork was wanted'})"
            log.debug("running %s %s", job["name"], how)
            self._plugin.begin(job, config, seconds, objection)
            return True
        if objection is None:
            _exit(0)
        return False

    def _preload(self, config: pytest.Config, imports: list[Import]) -> bool:
        """Makes the imports that this job starts with, as all later ones do. Returns whether there were any."""
        before = len(sys.modules)
        wanted = [(name, top) for name, top in imports if name not in sys.modules]
        if not wanted or not self._watch or self._watch.users_hook(config, _BEFORE_IMPORT):
            return False
        _hold_interrupts(False)
        try:
            for name, top in wanted:
                origin = getattr(find_spec(name.partition(".")[0]), "origin", None)
                if not origin or (top and top not in (origin, os.path.dirname(origin))):
                    break  # only the path that pytest adds for the test leads to it
                __import__(name)
        except BaseException as error:
            log.debug("preloading %s failed: %r", name, error)
            _exit(1)  # half an import cannot be undone; the runner gives the job to a new process, without these
        return len(sys.modules) != before

    def _objection(self, config: pytest.Config | None) -> str | None:
        return self._watch.objection(config) if config and self._watch else ""

    def _fork(self, watch: Watch) -> bool:
        """False in the child. True here, once the child has ended and the keeper has been told."""
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if stream:
                stream.flush()
        # Ctrl+C reaches the whole group, and is for the child alone.
        _hold_interrupts(True)
        interrupted = signal.SIGINT in signal.sigpending()
        pid = -1 if interrupted else watch.fork()
        if pid == 0:
            self._forked = True
            self._channel.close()
            return False
        code = -signal.SIGINT if interrupted else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        self._spill_capture()
        self._channel.send({"kind": "exited", "code": code})
        return True

    def _spill_capture(self) -> None:
        """A child that died left its last output in the files that capture it. That belongs in the log."""
        for descriptor in self._captures:
            if size := os.fstat(descriptor).st_size:
                os.write(self._log, os.pread(descriptor, _SPILLED, max(0, size - _SPILLED)))
                os.ftruncate(descriptor, 0)
                os.lseek(descriptor, 0, os.SEEK_SET)

    def _stop_watching(self) -> None:
        if self._watch:
            self._watch.stop()


def _hold_interrupts(held: bool) -> None:
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, {signal.SIGINT})
