"""Picks the fastest driver that gives coverage.py's numbers for this interpreter and these settings."""

from __future__ import annotations

import sys

from . import Inexact, settings

# From here on coverage.py's default core is sysmon, whose numbers differ from ctrace's in rare cases.
_SYSMON_IS_DEFAULT = sys.implementation.name == "cpython" and sys.version_info >= (3, 14)
_PYTHON = "Python {}.{}".format(*sys.version_info)


def choose(requested: str, root: str) -> tuple[str, str]:
    if requested not in ("auto", "native", "ctrace", "sysmon"):
        raise Inexact(f'"{requested}" is not a coverage driver: use auto, native, ctrace or sysmon.')
    needs_tracing = _setting_that_needs_tracing(root) if settings.may_matter(root) else ""
    obstacles = {
        "native": needs_tracing or "it is not available",
        "sysmon": needs_tracing or ("" if _SYSMON_IS_DEFAULT else f"it measures no branches on {_PYTHON}"),
        "ctrace": "",
    }
    if requested == "auto":
        return next(driver for driver in obstacles if not obstacles[driver]), obstacles["native"]
    if obstacles[requested]:
        raise Inexact(f"The {requested} coverage driver cannot be exact here: {obstacles[requested]}.")
    return requested, ""


def _setting_that_needs_tracing(root: str) -> str:
    measurement = settings.load(root)
    config, plugins = measurement.config, measurement._plugins
    for plugin in (*plugins.file_tracers, *plugins.context_switchers):
        return f"the coverage.py plugin {plugin._coverage_plugin_name} needs a trace function"
    for library in sorted(config.LIGHT_THREADS.intersection(config.concurrency)):
        return f"coverage.py's concurrency = {library} needs a trace function"
    if config.dynamic_context not in (None, "", "none"):
        return "coverage.py's dynamic_context needs a trace function"
    if config.timid:
        return "coverage.py's timid asks for its Python tracer"
    if config.core not in (None, "sysmon", "ctrace", "pytrace"):
        raise Inexact(f'coverage.py has no core "{config.core}": use ctrace, sysmon or pytrace.')
    if config.core == "pytrace" or (config.core == "ctrace" and _SYSMON_IS_DEFAULT):
        return f"coverage.py is set to core = {config.core}"
    return ""
