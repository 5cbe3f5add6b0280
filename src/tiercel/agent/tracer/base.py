"""What every tracer can do, and the file that it saves.

The file is a checksummed, marshalled `(kind, body)`, where the kind tells how to read the body.
"""

from __future__ import annotations

import marshal
import sys

# Bound at import: tests replace the attributes of `os` and `builtins`, and `save` may run before they
# are put back.
from _thread import get_ident
from io import BufferedWriter, FileIO
from os import getpid, replace
from zlib import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Bodies may hold bytecode, which only the version that wrote it can read.
_MAGIC = b"tiercel coverage 1, Python %d.%d\n" % sys.version_info[:2]
_CHECKSUM_SIZE = 4
_dumps = marshal.dumps
_writes = iter(range(sys.maxsize))


class Inexact(Exception):
    """The driver that was asked for cannot give coverage.py's numbers, or the settings cannot be read."""


class Tracer:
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


class Damaged(Exception):
    """A data file is missing, truncated, altered or not a data file."""


def write_file(path: str, kind: str, body: Any) -> None:
    payload = _dumps((kind, body))
    # A signal handler may save while the save that it interrupted still has its own draft open.
    draft = f"{path}.{getpid()}-{get_ident()}-{next(_writes)}.tmp"
    with BufferedWriter(FileIO(draft, "w")) as file:
        file.write(_MAGIC + _checksum(payload) + payload)
    replace(draft, path)


def read_file(path: str) -> tuple[str, Any]:
    try:
        with FileIO(path) as file:
            content = file.readall()
    except OSError as error:
        raise Damaged(f"{path} cannot be read: {error.strerror}.") from error
    if not content.startswith(_MAGIC):
        version = "{}.{}".format(*sys.version_info)
        raise Damaged(f"{path} is not a coverage data file written on Python {version}.")
    start = len(_MAGIC) + _CHECKSUM_SIZE
    payload = content[start:]
    if not payload or content[len(_MAGIC) : start] != _checksum(payload):
        raise Damaged(f"{path} is truncated or altered: its checksum does not match.")
    kind, body = marshal.loads(payload)
    return kind, body


def _checksum(payload: bytes) -> bytes:
    return crc32(payload).to_bytes(_CHECKSUM_SIZE, "big")
