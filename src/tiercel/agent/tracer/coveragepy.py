"""The `ctrace` and `sysmon` drivers: coverage.py's own cores, kept from writing files or patching things.

All of it works through coverage.py's public API. `compat.coverage_tracing` makes it faster and quieter.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from functools import wraps
from typing import TYPE_CHECKING, Any

from .. import cov_config
from ..compat import coverage_tracing
from .base import Inexact, Tracer, write_file
from .monitor.base import monitoring, mute, unmute
from .scope import Scope

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from coverage import Coverage

    from .packing import Arc

# Tiercel decides what is measured, saves the data and follows children. The merge keeps no contexts.
_OVERRIDES: dict[str, Any] = {
    "run:branch": True,
    "run:data_file": ".coverage",  # its folder is made even when the data stays in memory
    "run:debug": [],
    "run:disable_warnings": ["no-data-collected", "no-sysmon", "no-ctracer", "trace-changed"],
    "run:dynamic_context": None,
    "run:include": ["*"],
    "run:omit": [],
    "run:parallel": False,
    "run:patch": [],
    "run:sigterm": False,
    "run:source": None,
    "run:source_dirs": [],
    "run:source_pkgs": [],
}


def configured(layers: cov_config.Layers) -> Coverage:
    """A `Coverage` that writes no file, with the user's settings read and its plugins loaded."""
    try:
        from coverage import Coverage
    except ImportError as error:
        raise Inexact(f"coverage.py cannot be imported in the tests' environment: {error}.") from error
    try:
        coverage = Coverage(data_file=None, config_file=False)
        origins = cov_config.apply(coverage, layers)
        coverage.set_option("run:branch", True)
        coverage.set_option("run:debug", [])
        coverage.set_option("run:relative_files", False)
        cov_config.load_plugins(coverage, origins)
    except Exception as error:  # A plugin can raise anything.
        reason = " ".join(str(error).split()).rstrip(".")
        raise Inexact(f"The coverage.py settings in {layers[0][0]} cannot be used: {reason}.") from error
    return coverage


class _Data:
    """All that was flushed so far. It has the methods of `CoverageData` that coverage.py calls while it measures."""

    def __init__(self) -> None:
        self.arcs: dict[str, set[Arc]] = {}
        self.file_tracers: dict[str, str] = {}

    def add_arcs(self, arcs: Mapping[str, Iterable[Arc]]) -> None:
        for name, new in arcs.items():
            self.arcs.setdefault(name, set()).update(new)

    def add_file_tracers(self, file_tracers: Mapping[str, str]) -> None:
        self.file_tracers.update(file_tracers)

    def set_context(self, context: str | None) -> None:
        pass


class CoveragePyTracer(Tracer):
    def __init__(self, core: str, layers: cov_config.Layers, scope: Scope) -> None:
        self._coverage = coverage = configured(layers)
        self._scope = scope
        self._data = _Data()
        self._doubt: str | None = None
        self._muted: dict[int, Any] = {}
        self._paused = False
        self._thread = get_ident()
        _override_settings(coverage, core)
        coverage_tracing.divert_warnings(coverage, self._note_warning)
        tools_before = _tools_in_use()
        coverage.start()
        coverage_tracing.trace_only(coverage, scope.holds)
        self._flush = coverage_tracing.flush_to(coverage, self._data) or self._flush_through_sqlite
        self._tool = min(_tools_in_use() - tools_before, default=None)
        """The sysmon core's `sys.monitoring` id. None under a core that has a trace function."""
        self._tracer_type = _type_of_tracer()
        # Monitoring tools work side by side, so a nested coverage.py has no need to pause this one.
        if self._tool is not None and coverage_tracing.hide_from_nested(coverage):
            vars(coverage)["stop"] = lambda: None  # which it calls at exit
        else:
            self._notice_nested_measurements()

    def save(self, path: str) -> None:
        exec("")  # Before 7.18 a core flushes only if it has seen code start since the last time.
        self._flush()
        arcs = {name: arcs.copy() for name, arcs in self._data.arcs.copy().items() if self._scope.holds(name)}
        write_file(path, "arcs", (arcs, self._data.file_tracers.copy()))

    def pause(self) -> None:
        self._doubt = self.doubt()  # `resume` starts a new tracer, which would hide that the old one was lost
        self._paused = True
        if self._tool is None:
            self._coverage.stop()
        else:
            self._muted = mute(self._tool, "LINE", "BRANCH_LEFT", "BRANCH_RIGHT", "PY_RETURN")

    def resume(self) -> None:
        if self._tool is None:
            self._coverage.start()
        else:
            unmute(self._tool, self._muted)
        self._paused = False

    def doubt(self) -> str | None:
        should_trace = self._tool is None and not self._paused and self._thread == get_ident()
        if should_trace and _type_of_tracer() is not self._tracer_type:
            return self._doubt or "a test replaced coverage.py's trace function and did not put it back"
        return self._doubt

    def _flush_through_sqlite(self) -> None:
        data = self._coverage.get_data()
        names = list(filter(self._scope.holds, data.measured_files()))
        self._data.add_arcs({name: data.arcs(name) or () for name in names})
        self._data.add_file_tracers({name: plugin for name in names if (plugin := data.file_tracer(name))})

    def _note_warning(self, message: str) -> None:
        if message.startswith("Disabling plug-in"):
            self._doubt = f"coverage.py gave up on a plugin: {message.splitlines()[0].rstrip(':')}"

    def _notice_nested_measurements(self) -> None:
        kind: Any = type(self._coverage)
        start = kind.start

        @wraps(start)
        def start_in_doubt(coverage: Coverage) -> None:
            if coverage is not self._coverage and not self._paused:
                self._doubt = "a test ran coverage.py itself, which paused the measurement"
            start(coverage)

        def adopt() -> None:
            coverage_tracing.adopt_after_fork(self._coverage)
            self._thread = get_ident()

        kind.start = start_in_doubt
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=adopt)


def _override_settings(coverage: Coverage, core: str) -> None:
    """Leaves, of the user's settings, only those that say how to trace."""
    chosen = cov_config.known_options(coverage, "run:core", "run:concurrency")
    overrides = _OVERRIDES | {
        "run:core": "pytrace" if chosen.get("run:core") == "pytrace" else core,
        # Without "thread" coverage.py would leave threads unmeasured.
        "run:concurrency": sorted({*chosen["run:concurrency"], "thread"} - {"multiprocessing"}),
    }
    for name in cov_config.known_options(coverage, *overrides):
        coverage.set_option(name, overrides[name])


def _tools_in_use() -> set[int]:
    return {tool for tool in range(6) if monitoring and monitoring.get_tool(tool)}


def _type_of_tracer() -> type:
    function = sys.gettrace()
    return type(getattr(function, "__self__", function))
