"""The observer's part of the protocol: what each process leaves beside its data file, and how the runner reads it."""

import json
import zlib
from pathlib import Path
from typing import Any, TypedDict

from .. import log


class Report(TypedDict):
    """What one process depends on. The attributes of `Seen` explain each field."""

    paths: list[tuple[str, str, str]]
    """A way of looking, a path, and what that showed."""
    imports: dict[str, set[str]]
    variables: set[str]
    inspected: set[tuple[str, int, str]]
    only_collected: set[str]
    notes: dict[str, str]
    days: set[tuple[int, int]]


Written = dict[str, bool]
"""The paths that a process changed, and whether it changed only their times."""


def read(path: Path) -> Any:
    """The JSON of a `Report` or a `Written`. None if the file is absent or damaged."""
    with log.suppress(OSError):
        content = path.read_bytes()
        checksum, body = content[:4], content[4:]
        if body and zlib.crc32(body).to_bytes(4, "big") == checksum:
            return json.loads(body)
    return None
