"""Coverage collectors: `choose` a driver, `start` it, `save` what it saw, and fold the files with `data`.

Every test process and every Python child loads this package, so it imports nothing until it is used.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from ..cov_config import Layers


class Inexact(Exception):
    """The driver that was asked for cannot give coverage.py's numbers, or the settings cannot be read."""


class Collector:
    """A running measurement of statements and branches, in all threads and in forked children."""

    def save(self, path: str) -> None:
        """Writes all that was seen so far to `path`, atomically. Measuring goes on."""
        raise NotImplementedError

    def pause(self) -> None:
        """Nothing that runs until `resume` is saved. If it runs again afterwards, it is."""
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def doubt(self) -> str | None:
        """Why the data may be incomplete, if measuring was disturbed."""
        raise NotImplementedError


def choose(requested: str, root: str, layers: Layers = ()) -> tuple[str, str]:
    """The driver for this interpreter and these settings, and why `auto` passed over `native`."""
    from ..cov_config import alone
    from .choice import choose

    return choose(requested, layers or alone(root))


def start(spec: Mapping[str, Any]) -> Collector:
    """`spec` holds `driver`, `root`, `sources`, `skip`, `scratch`, and perhaps `layers` and `also`."""
    from .scope import Scope

    scope = Scope(spec["sources"], spec["skip"], spec.get("also", ()))
    driver = spec["driver"]
    if driver == "native" and sys.version_info < (3, 12) and sys.argv[0].endswith(".pyc"):
        driver = "ctrace"  # No audit hook sees a compiled script start, so it could get no probes.
    if driver != "native":
        from ..cov_config import alone
        from .stock import StockCollector

        return StockCollector(driver, spec.get("layers") or alone(spec["root"]), scope)
    if sys.version_info >= (3, 14):
        from .monitor.events import EventMonitor

        return EventMonitor(scope)
    if sys.version_info >= (3, 12):
        from .monitor.edges import EdgeMonitor

        return EdgeMonitor(scope)
    from .probes.collector import ProbeCollector

    return ProbeCollector(scope, spec["scratch"])
