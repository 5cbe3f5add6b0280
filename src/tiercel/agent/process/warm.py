"""Holds a configured pytest just before collection, and lets each job go on from there."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack
from importlib.util import find_spec
from os import _exit
from typing import TYPE_CHECKING, Any

import pytest

from .. import log
from ..children import Measurement
from ..plugin.main import SessionPlugin
from .fixture_sharing import FixtureSharing
from .fixture_trials import FixtureTrials
from .forking import Watch
from .jobs import Jobs, hold_interrupts

if TYPE_CHECKING:
    from ..protocol import Import, PytestJob

_BEFORE_IMPORT = {
    "pytest_collection", "pytest_collectstart", "pytest_collect_file", "pytest_pycollect_makemodule",
    "pytest_make_collect_report",
}  # fmt: skip


class Warm:
    """A pytest plugin that waits for jobs at the start of collection, and forks for each one where it may."""

    def __init__(self, jobs: Jobs, plugin: SessionPlugin, measurement: Measurement | None, watch: Watch | None) -> None:
        """With no `watch` it never forks: this process runs one job."""
        self._jobs = jobs
        self._plugin = plugin
        self._measurement = measurement
        self._watch = watch
        self._began = time.monotonic()
        self._asked = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        if self._watch:
            self._watch.allow_standard_streams()
            self._jobs.note_captures()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        if not self._asked:
            self._take_job(session.config)
        yield

    def finish(self) -> bool:
        """After pytest returned. Whether this process had a job: one that failed to start takes the blame."""
        if self._asked:
            return self._plugin.has_begun
        if self._watch:
            self._watch.stop()
        return self._take_job(None)

    def may_leave_abruptly(self) -> bool:
        """True for a fork that holds no file open, which only Python's own teardown would flush."""
        return self._jobs.is_fork and self._watch is not None and not self._watch.kept_open(self._plugin.descriptor)

    def _take_job(self, config: pytest.Config | None) -> bool:
        """Returns in the process that is to run a job, or when there will be none."""
        self._asked = True
        self._plugin.end_start_up()
        seconds = time.monotonic() - self._began
        objection = self._objection(config)
        for job in self._jobs:
            imports = job.get("preload", []) if job["kind"] == "run" else []
            if objection is None and config and self._preload(config, imports):
                objection = self._objection(config)
            if objection is None and self._watch and (code := self._jobs.fork(self._watch)) is not None:
                self._jobs.report(code)
                continue
            hold_interrupts(False)
            if self._measurement:
                self._measurement.announce("pytest")
            how = "in a fork" if objection is None else f"unforked ({objection or 'no fork was wanted'})"
            log.debug("running %s %s", job["name"], how)
            self._plugin.begin(job, config, seconds, objection)
            self._arrange_fixtures(job, config)
            return True
        if objection is None:
            _exit(0)
        return False

    def _arrange_fixtures(self, job: PytestJob, config: pytest.Config | None) -> None:
        watch, is_fork = self._watch, self._jobs.is_fork
        if config and watch and is_fork and job["kind"] == "run":
            if job.get("apart"):
                config.pluginmanager.register(FixtureSharing(self._jobs, watch, self._plugin, self._measurement))
                return
            if trials := job.get("trials"):
                config.pluginmanager.register(FixtureTrials(trials, self._jobs, watch, self._plugin))
        if watch:
            watch.stop()
        if is_fork:
            self._jobs.close()

    def _preload(self, config: pytest.Config, imports: list[Import]) -> bool:
        """Makes the imports that this job starts with, as all later ones do. Returns whether there were any."""
        before = len(sys.modules)
        wanted = [(name, member, top) for name, member, top in imports if not _is_imported(name, member)]
        if not wanted or not self._watch or self._watch.users_hook(config, _BEFORE_IMPORT):
            return False
        hold_interrupts(False)
        try:
            with ExitStack() as capturing:
                # A module may keep `sys.stderr`, which is pytest's own while that imports a test file.
                if capture := config.pluginmanager.get_plugin("capturemanager"):
                    capture.resume_global_capture()
                    capturing.callback(capture.read_global_capture)
                    capturing.callback(capture.suspend_global_capture)
                for name, member, top in wanted:
                    origin = getattr(find_spec(name.partition(".")[0]), "origin", None)
                    if not origin or (top and top not in (origin, os.path.dirname(origin))):
                        break  # only the path that pytest adds for the test leads to it
                    __import__(name, fromlist=[member] if member else ())
        except BaseException as error:
            log.debug("preloading %s failed: %r", name, error)
            _exit(1)  # half an import cannot be undone; the runner gives the job to a new process, without these
        return len(sys.modules) != before

    def _objection(self, config: pytest.Config | None) -> str | None:
        return self._watch.objection(config) if config and self._watch else ""


def _is_imported(module: str, member: str) -> bool:
    return module in sys.modules and (not member or member in getattr(sys.modules[module], "__dict__", ()))
