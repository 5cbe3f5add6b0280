"""The data file: a checksummed, marshalled `(kind, body)`, where the kind tells how to read the body."""

from __future__ import annotations

import marshal
import sys

# Bound at import: tests replace the attributes of `os` and `builtins`, and `save` may run before they
# are put back.
from _thread import get_ident
from binascii import crc32
from io import FileIO
from os import getpid, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Bodies may hold bytecode, which only the version that wrote it can read.
_MAGIC = b"tiercel coverage 1, Python %d.%d\n" % sys.version_info[:2]
_CHECKSUM_SIZE = 4
_dumps = marshal.dumps
_writes = iter(range(sys.maxsize))


class Damaged(Exception):
    """A data file is missing, truncated, altered or not a data file."""


def write(path: str, kind: str, body: Any) -> None:
    payload = _dumps((kind, body))
    content = memoryview(_MAGIC + _checksum(payload) + payload)
    # A signal handler may save while the save that it interrupted still has its own draft open.
    draft = f"{path}.{getpid()}-{get_ident()}-{next(_writes)}.tmp"
    with FileIO(draft, "w") as file:
        while content:
            content = content[file.write(content) :]
    replace(draft, path)


def read(path: str) -> tuple[str, Any]:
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
