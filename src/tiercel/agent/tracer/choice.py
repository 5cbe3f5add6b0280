"""Picks the fastest driver that gives coverage.py's numbers for this interpreter and these settings."""

from __future__ import annotations

import sys

from .. import cov_config, log
from ..compat import coverage_tracing, cpython
from ..oldest import COVERAGE, spelt
from .base import Inexact

# From here on coverage.py's default core is sysmon, whose numbers differ from ctrace's in rare cases.
_SYSMON_IS_DEFAULT = sys.implementation.name == "cpython" and sys.version_info >= (3, 14)
_PYTHON = "Python {}.{}".format(*sys.version_info)
_LIGHT_THREADS = {"eventlet", "gevent", "greenlet"}


def choose(requested: str, layers: cov_config.Layers) -> tuple[str, str]:
    if (release := coverage_tracing.installed_release()) and (problem := too_old(release)):
        raise Inexact(problem)
    needs_tracing = _setting_that_needs_tracing(layers) if cov_config.may_affect_tracing(layers) else ""
    obstacles = {
        "native": needs_tracing or _obstacle_to_native(),
        "sysmon": needs_tracing or ("" if _SYSMON_IS_DEFAULT else f"it measures no branches on {_PYTHON}"),
        "ctrace": "",
    }
    log.debug("asked for the %s driver; what stands in the way of each: %s", requested, obstacles)
    if requested == "auto":
        return next(driver for driver in obstacles if not obstacles[driver]), obstacles["native"]
    if obstacles[requested]:
        raise Inexact(f"The {requested} coverage driver cannot be exact here: {obstacles[requested]}.")
    return requested, ""


def too_old(release: tuple[int, ...] | None) -> str:
    """Why Tiercel cannot work with this release of coverage.py, or with none. Empty if it can."""
    if release and release >= COVERAGE:
        return ""
    oldest, found = spelt(COVERAGE), spelt(release) if release else "none"
    return (
        f"Tiercel needs coverage.py {oldest} or later where the tests run, but {sys.executable} has {found}. "
        f'Require "coverage>={oldest}", or pass --no-coverage.'
    )


def _obstacle_to_native() -> str:
    if python := cpython.untested():
        return f"it was not tested on {python}"
    if sys.version_info >= (3, 14) and not coverage_tracing.can_resolve_branches():
        minor = spelt(coverage_tracing.REPLAYED_RELEASE)
        return f"it needs the internals of coverage.py {minor} here"
    return "" if sys.version_info >= (3, 12) else _obstacle_to_probes()


def _obstacle_to_probes() -> str:
    try:
        from .probes.swap import layout_is_known
    except (ImportError, AttributeError):
        return f"it needs ctypes and the C API on {_PYTHON}"
    if hasattr(sys, "gettotalrefcount") or not layout_is_known():
        return f"it does not know the objects of this build of {_PYTHON}"
    return ""


def _setting_that_needs_tracing(layers: cov_config.Layers) -> str:
    from .coveragepy import configured

    coverage = configured(layers)
    options = cov_config.known_options(coverage, "run:concurrency", "run:dynamic_context", "run:timid", "run:core")
    if plugins := coverage_tracing.tracing_plugins(coverage):
        return f"the coverage.py plugin {plugins[0]} needs a trace function"
    if libraries := _LIGHT_THREADS.intersection(options["run:concurrency"]):
        return f"coverage.py's concurrency = {min(libraries)} needs a trace function"
    if options["run:dynamic_context"] not in (None, "", "none"):
        return "coverage.py's dynamic_context needs a trace function"
    if options["run:timid"]:
        return "coverage.py's timid asks for its Python tracer"
    core = options.get("run:core")  # a setting from coverage.py 7.9 on
    if core not in (None, "sysmon", "ctrace", "pytrace"):
        raise Inexact(f'coverage.py has no core "{core}": use ctrace, sysmon or pytrace.')
    if core == "pytrace" or (core == "ctrace" and _SYSMON_IS_DEFAULT):
        return f"coverage.py is set to core = {core}"
    return ""
