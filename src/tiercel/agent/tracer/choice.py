"""Picks the fastest driver that gives coverage.py's numbers for this interpreter and these settings."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder

from . import Inexact, release, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..cov_config import Layers

# From here on coverage.py's default core is sysmon, whose numbers differ from ctrace's in rare cases.
_SYSMON_IS_DEFAULT = sys.implementation.name == "cpython" and sys.version_info >= (3, 14)
_PYTHON = "Python {}.{}".format(*sys.version_info)
# These compile or interpret the bytecode of the user's functions, and would meet the probes.
_BYTECODE_READERS: tuple[str, ...] = ("numba", "torch", "pony", "apache_beam", "bytecode", "varname")
if sys.version_info < (3, 11):  # Later it goes by positions, which the probes keep.
    _BYTECODE_READERS += ("executing",)
_LIGHT_THREADS = {"eventlet", "gevent", "greenlet"}  # coverage.py has moved its own list between releases
# `monitor.replay` follows the sysmon core of this release, whose numbers change from one to the next.
_REPLAYED_RELEASE = (7, 18)


def choose(requested: str, layers: Layers) -> tuple[str, str]:
    if requested not in ("auto", "native", "ctrace", "sysmon"):
        raise Inexact(f'"{requested}" is not a coverage driver: use auto, native, ctrace or sysmon.')
    if (found := release.installed()) and (too_old := release.objection(found)):
        raise Inexact(too_old)
    needs_tracing = _setting_that_needs_tracing(layers) if settings.may_matter(layers) else ""
    obstacles = {
        "native": needs_tracing or _obstacle_to_native(),
        "sysmon": needs_tracing or ("" if _SYSMON_IS_DEFAULT else f"it measures no branches on {_PYTHON}"),
        "ctrace": "",
    }
    if requested == "auto":
        return next(driver for driver in obstacles if not obstacles[driver]), obstacles["native"]
    if obstacles[requested]:
        raise Inexact(f"The {requested} coverage driver cannot be exact here: {obstacles[requested]}.")
    return requested, ""


def _obstacle_to_native() -> str:
    version = sys.version_info
    if sys.implementation.name != "cpython":
        return f"it needs CPython, and this is {sys.implementation.name}"
    if not (3, 10) <= version[:2] <= (3, 14) or version.releaselevel != "final":
        return f"it does not know the bytecode of Python {sys.version.split()[0]}"
    if "free-threading" in sys.version:
        return "it needs the GIL, and this Python is free-threaded"
    if version >= (3, 14):
        replayed = release.installed() == _REPLAYED_RELEASE
        return "" if replayed else "it needs coverage.py {}.{} here".format(*_REPLAYED_RELEASE)
    return "" if version >= (3, 12) else _obstacle_to_probes()


def _obstacle_to_probes() -> str:
    for package in _BYTECODE_READERS:
        # A folder that merely has the name is found as a namespace package, without an origin.
        if (found := PathFinder.find_spec(package)) and found.origin:
            return f"it changes bytecode on {_PYTHON}, which the installed package {package} reads"
    try:
        from .probes.swap import layout_is_known
    except (ImportError, AttributeError):
        return f"it needs ctypes and the C API on {_PYTHON}"
    if hasattr(sys, "gettotalrefcount") or not layout_is_known():
        return f"it does not know the objects of this build of {_PYTHON}"
    return ""


def _setting_that_needs_tracing(layers: Layers) -> str:
    measurement = settings.load(layers)
    config, plugins = measurement.config, measurement._plugins
    for plugin in (*plugins.file_tracers, *plugins.context_switchers):
        return f"the coverage.py plugin {plugin._coverage_plugin_name} needs a trace function"
    for library in sorted(_LIGHT_THREADS.intersection(config.concurrency)):
        return f"coverage.py's concurrency = {library} needs a trace function"
    if config.dynamic_context not in (None, "", "none"):
        return "coverage.py's dynamic_context needs a trace function"
    if config.timid:
        return "coverage.py's timid asks for its Python tracer"
    core = getattr(config, "core", None)  # a setting from coverage.py 7.9 on
    if core not in (None, "sysmon", "ctrace", "pytrace"):
        raise Inexact(f'coverage.py has no core "{core}": use ctrace, sysmon or pytrace.')
    if core == "pytrace" or (core == "ctrace" and _SYSMON_IS_DEFAULT):
        return f"coverage.py is set to core = {core}"
    return ""
