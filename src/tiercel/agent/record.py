"""Writes the record of a pytest session: a line of JSON for each event, appended by whichever process saw it.

`protocol.py` defines the events. Functions are bound at import, because tests patch modules.
"""

from __future__ import annotations

from json import JSONEncoder
from os import O_APPEND, O_CREAT, O_WRONLY, close, environ, write
from os import open as open_descriptor
from os.path import join

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .masking import Mask
    from .protocol import Event

VARIABLE = "TIERCEL_PROBE"
"""Names the inbox: the folder in which the processes of the running session leave their record and data."""
LOG = "TIERCEL_PROBE_LOG"
"""Under `--no-capture`, from the keeper to its child: the descriptor of the batch's log."""
RECORD = "record.jsonl"
HALT = "halt"
"""A file beside the inbox, by which the runner asks that no further test be started."""
SECRETS = "TIERCEL_SECRETS"
"""Names the variables whose values are secrets, with spaces between."""
_LONGEST_TEXT = 16_000
_MASKED_FIELDS = ("message", "detail", "output", "properties", "command", "reason", "unforked", "doubt")

mask: Mask | None = None
if _names := environ.get(SECRETS):
    from .masking import Mask

    mask = Mask.named(_names, environ)
    # A test may take a secret out of a child's variables, and give it as an argument.
    _knows_every_secret = all(name in environ for name in _names.split())


def _as_json(value: object) -> object:
    if isinstance(value, (set, frozenset)):
        return list(value)
    if isinstance(value, bytes):
        from binascii import b2a_base64

        return b2a_base64(value, newline=False).decode()
    raise TypeError(f"A message cannot hold {type(value).__name__}.")


_encode_message = JSONEncoder(separators=(",", ":"), default=_as_json).encode
_encode_event = JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def encode(message: object) -> bytes:
    """A line of JSON, with sets as lists and bytes in base64.

    A file name that is not UTF-8 survives it if `json.loads` reads the line. msgspec's decoder refuses one.
    """
    return _encode_message(message).encode() + b"\n"


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[write(descriptor, rest) :]


class Record:
    """Opens the file for each event, since children close descriptors, unless it is told to keep it open."""

    def __init__(self, inbox: str) -> None:
        self.inbox = inbox
        self._path = join(inbox, RECORD)
        self._kept: int | None = None

    def keep_open(self) -> int:
        """For pytest's process, which writes two events for each test. Returns the descriptor."""
        if self._kept:
            close(self._kept)
        self._kept = self._open()
        return self._kept

    def write(self, event: Event) -> None:
        line = _encode_event(_masked(event)) + "\n"
        descriptor = self._kept or self._open()
        try:
            write_all(descriptor, line.encode("utf-8", "xmlcharrefreplace"))
        finally:
            if descriptor != self._kept:
                close(descriptor)

    def _open(self) -> int:
        return open_descriptor(self._path, O_WRONLY | O_APPEND | O_CREAT, 0o666)


def _masked(event: Event) -> object:
    if mask is None:
        return event
    fields: dict[str, Any] = dict(event)
    if "command" in fields and not _knows_every_secret:
        fields["command"] = "python"
    return fields | {name: mask.within(fields[name]) for name in _MASKED_FIELDS if name in fields}


def clip(text: str, limit: int = _LONGEST_TEXT) -> str:
    """The start and the end of a text that is too long to keep. Secrets are masked before they can be cut."""
    if len(text) <= limit:
        return mask(text) if mask else text
    cuts = ((0, limit // 2), (len(text) - limit + limit // 2, len(text)))
    head, tail = (mask(text, start, stop) if mask else text[start:stop] for start, stop in cuts)
    return f"{head}\n[... {len(text) - limit:,} characters left out ...]\n{tail}"
