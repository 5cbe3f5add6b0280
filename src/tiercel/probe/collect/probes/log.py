"""The log that probes write to, and how its keys are read as arcs."""

from __future__ import annotations

from bisect import bisect_right
from marshal import loads

from ..arcs import Arc, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    _Dict = dict[Any, Any]
else:
    _Dict = dict

# Code that is pickled by value takes its constants along, maybe to a process that has nothing of Tiercel.
# These expressions let its probes run on there, and count if that process is measured.
SINK = "type('Sink', (dict,), {'__hash__': object.__hash__})()"
_REVIVE = f"getattr(__import__('sys').modules.get(module), 'log_of', lambda _: {SINK})(name)"

logs: dict[str, ArcLog] = {}


class ArcLog(_Dict):
    """What ran of one file, as keys. It is a constant of code objects, so it must hash and pickle."""

    __slots__ = ("name",)
    name: str

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def __repr__(self) -> str:
        return "<coverage log>"

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_REVIVE, {"module": __name__, "name": self.name})


def log_of(name: str) -> ArcLog:
    log = ArcLog({None: None})
    log.name = name
    return logs.setdefault(name, log)


def arcs(keys: Iterable[Any]) -> Iterator[Arc]:
    """Reads a log's keys: packed arcs, arcs through a fork without a line, and places that raised."""
    tables: dict[bytes, tuple[list[int], list[Arc | None]]] = {}
    for key in keys:
        if isinstance(key, int):
            yield unpack(key)
        elif key is not None and isinstance(key[-1], bytes):
            offset, *line, table = key
            if table not in tables:
                tables[table] = loads(table)
            starts, table_arcs = tables[table]
            arc = table_arcs[bisect_right(starts, offset) - 1]
            # After a bare `raise`, Python 3.10's traceback can start in another frame.
            if arc and line in ([], [arc[0]]):
                yield arc
        elif key is not None and None not in key:
            yield key
