"""The log that probes write to, and how its keys are read as arcs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from ..packing import Arc

NOTE = "note"
"""The key whose value is the line that a frame left on its way to a fork without a line."""

logs: dict[str, ArcLog] = {}


class ArcLog(dict[str, object]):
    """What ran of one file, as keys."""

    __slots__ = ("switchboards",)

    def __init__(self) -> None:
        super().__init__({NOTE: ""})
        self.switchboards: list[Any] = []
        """Those of the code objects that write to it."""

    def forget(self, kept: int) -> None:
        """Drops all but the first keys, and has their probes log again."""
        if len(self) > kept:
            while len(self) > kept:
                self.popitem()
            for switchboard in self.switchboards:
                switchboard.switch_on()


def log_of(name: str) -> ArcLog:
    return logs.get(name) or logs.setdefault(name, ArcLog())


def key_of(arc: Arc) -> str:
    return f"{arc[0]} {arc[1]}"


def arcs(keys: Iterable[str]) -> Iterator[Arc]:
    """Reads a log's keys. Those that are not two numbers stand for steps that have no arc."""
    for key in keys:
        start, _, end = key.partition(" ")
        if start and end:
            yield int(start), int(end)
