"""The `ctrace` and `sysmon` drivers: coverage.py's own cores, kept from writing files or patching things.

This and `settings` are the only modules of the collectors that use coverage.py's internals while
measuring. Its public API can save only through SQLite, which costs more than a small test file does.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from copy import copy
from types import SimpleNamespace
from typing import Any

from ..cov_config import Layers
from . import Collector, record, settings
from .monitor.base import monitoring, mute, unmute
from .scope import Scope


class StockCollector(Collector):
    def __init__(self, core: str, layers: Layers, scope: Scope) -> None:
        measurement: Any = settings.load(layers)
        _confine(measurement, core)
        measurement._inited_for_start = True
        measurement._init_for_start()
        measurement._inorout.check_include_omit_etc = lambda path, _: None if scope.holds(path) else "outside"
        measurement._warn = self._note_warning
        self._collector = measurement._collector
        self._collector.warn = self._note_warning
        self._traces = core != "sysmon"
        self._doubt: str | None = None
        self._muted: dict[int, Any] = {}
        self._paused = False
        self._thread = get_ident()
        measurement.start()
        if self._traces:
            self._notice_nested_measurements()
        else:
            # Monitoring tools work side by side, so a nested coverage.py has no need to pause this one.
            self._collector._collectors.remove(self._collector)
            measurement._started = False

    def save(self, path: str) -> None:
        # How the tracer packs arcs differs between releases, so coverage.py unpacks them, from a copy.
        twin = copy(self._collector)
        flushed: dict[str, Any] = {}
        twin.data = {name: seen.copy() for name, seen in self._collector.data.copy().items() if seen}
        twin.file_tracers, twin.tracers = {}, []
        twin._activity, twin.mapped_file_dict = lambda: True, dict
        twin.covdata = SimpleNamespace(add_arcs=flushed.update, add_file_tracers=len)
        twin._clear_data = lambda: None
        twin.flush_data()
        record.write(path, "arcs", (flushed, self._collector.file_tracers.copy()))

    def pause(self) -> None:
        self._doubt = self.doubt()  # `resume` starts a new tracer, which would hide that the old one was lost
        self._paused = True
        if self._traces:
            self._collector.stop()
        else:
            events = monitoring.events
            recorded = events.LINE | events.BRANCH_LEFT | events.BRANCH_RIGHT | events.PY_RETURN
            self._muted = mute(self._collector.tracers[0].myid, recorded)

    def resume(self) -> None:
        if self._traces:
            self._collector.start()
        else:
            unmute(self._collector.tracers[0].myid, self._muted)
        self._paused = False

    def doubt(self) -> str | None:
        if self._traces and not self._paused and self._thread == get_ident() and not self._is_tracing():
            return self._doubt or "a test replaced coverage.py's trace function and did not put it back"
        return self._doubt

    def _is_tracing(self) -> bool:
        current = sys.gettrace()
        owner = getattr(current, "__self__", current)
        return any(owner is tracer for tracer in self._collector.tracers)

    def _note_warning(self, message: str, slug: str | None = None, once: bool = False) -> None:
        if message.startswith("Disabling plug-in"):
            self._doubt = f"coverage.py gave up on a plugin: {message.splitlines()[0].rstrip(':')}"

    def _notice_nested_measurements(self) -> None:
        collector, resume = self._collector, self._collector.resume

        def resume_in_doubt() -> None:
            self._doubt = "a test ran coverage.py itself, which paused the measurement"
            resume()

        def adopt() -> None:
            # A nested coverage.py drops, and never resumes, the collectors of other processes.
            collector.pid = os.getpid()
            self._thread = get_ident()

        collector.resume = resume_in_doubt
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=adopt)


def _confine(measurement: Any, core: str) -> None:
    """Leaves, of the user's settings, only those that say how to trace."""
    config = measurement.config
    if getattr(config, "core", None) != "pytrace":
        config.core = core
    config.branch = True
    config.parallel = config.sigterm = False
    config.source, config.source_pkgs, config.source_dirs = None, [], []
    config.run_include, config.run_omit, config.patch = [], [], []
    # Without "thread" coverage.py would leave threads unmeasured.
    config.concurrency = sorted({*config.concurrency, "thread"} - {"multiprocessing"})
    # A switch of context would move the data into SQLite, and the merge keeps no contexts.
    config.dynamic_context = None
    measurement._plugins.context_switchers = []
    # coverage.py makes the data file's folder even when it is told to keep the data in memory.
    config.data_file = ".coverage"
