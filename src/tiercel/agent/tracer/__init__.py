"""Measures coverage: `choose` a driver, `start` its tracer, `save` what it saw, and read the files with `data`.

Every test process and every Python child loads this package, so it imports a tracer only when that is started.
"""

from __future__ import annotations

import sys

from .base import Inexact, Tracer

__all__ = ["Inexact", "Tracer", "choose", "start"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..cov_config import Layers
    from ..protocol import TracerConfig


def choose(requested: str, root: str, layers: Layers = ()) -> tuple[str, str]:
    """The driver for this interpreter and these settings, and why `auto` passed over `native`."""
    from ..cov_config import alone
    from .choice import choose

    return choose(requested, layers or alone(root))


def start(config: TracerConfig) -> Tracer:
    """Starts measuring with a driver that `choose` gave."""
    from .scope import Scope

    scope = Scope(config["sources"], config["skip"], config.get("also", ()))
    driver = config["driver"]
    if driver == "native" and sys.version_info < (3, 12) and sys.argv[0].endswith(".pyc"):
        driver = "ctrace"  # No audit hook sees a compiled script start, so it could get no probes.
    if driver != "native":
        from ..cov_config import alone
        from .coveragepy import CoveragePyTracer

        return CoveragePyTracer(driver, config.get("layers") or alone(config["root"]), scope)
    if sys.version_info >= (3, 14):
        from .monitor.events import EventMonitor

        return EventMonitor(scope)
    if sys.version_info >= (3, 12):
        from .monitor.edges import EdgeMonitor

        return EdgeMonitor(scope)
    from .probes.tracer import ProbeTracer

    return ProbeTracer(scope, config["scratch"])
