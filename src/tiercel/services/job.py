"""What the runner tells the sweep's process. It holds no secret: a login names its variables."""

from __future__ import annotations

from msgspec import Struct

from tiercel.config.schema.services import Sweep


class SweepJob(Struct, frozen=True):
    run: str
    piece: str
    inbox: str
    origin: str
    logs: dict[str, str]
    """Those of the service and of the ones behind it, by name."""
    sweep: Sweep
    events: str | None
    skips: str | tuple[str, ...]
    grep: str
    fail_fast: bool
