"""A piece's record: one JSON line for each event, appended at once by whichever of its processes saw it.

`tiercel.evidence.events` defines the events. Functions are bound at import, because tests patch modules.
"""

from __future__ import annotations

from json import JSONEncoder
from os import O_APPEND, O_CREAT, O_WRONLY, close, environ, write
from os import open as open_descriptor
from os.path import join

VARIABLE = "TIERCEL_PROBE"
"""Names the inbox: the folder in which the processes of the running piece leave their record and data."""
LOG = "TIERCEL_PROBE_LOG"
"""Under `--no-capture`, from the keeper to its child: the descriptor of the batch's log."""
RECORD = "record.jsonl"
HALT = "halt"
"""A file beside the inbox, by which the runner asks that no further test be started."""
SECRETS = "TIERCEL_SECRETS"
"""Names the variables whose values are secrets, with spaces between."""
_LONGEST_TEXT = 16_000
_TEXTS = ("message", "detail", "output", "properties", "command", "reason", "unforked", "doubt")
_encode = JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

mask = None
if _names := environ.get(SECRETS):
    from .masking import Mask

    mask = Mask.named(_names, environ)
    # A test may take a secret out of a child's variables, and give it as an argument.
    _knows_all = all(name in environ for name in _names.split())


class Record:
    """Opens the file for each event, since children close descriptors, unless it is told to keep it open."""

    def __init__(self, inbox: str) -> None:
        self.inbox = inbox
        self._path = join(inbox, RECORD)
        self._kept: int | None = None

    def keep_open(self) -> int:
        """For the process of a piece, which has two events for each test. Returns the descriptor."""
        self._kept = self._open()
        return self._kept

    def _open(self) -> int:
        return open_descriptor(self._path, O_WRONLY | O_APPEND | O_CREAT, 0o666)

    def add(self, event: str, **fields: object) -> None:
        if mask:
            if "command" in fields and not _knows_all:
                fields["command"] = "python"
            fields |= {name: mask.within(fields[name]) for name in _TEXTS if name in fields}
        line = (_encode({"event": event, **fields}) + "\n").encode("utf-8", "xmlcharrefreplace")
        descriptor = self._kept or self._open()
        try:
            while line:
                line = line[write(descriptor, line) :]
        finally:
            if descriptor != self._kept:
                close(descriptor)


def clip(text: str, limit: int = _LONGEST_TEXT) -> str:
    """The start and the end of a text that is too long to keep. Secrets are masked before they can be cut."""
    if len(text) <= limit:
        return mask(text) if mask else text
    cuts = ((0, limit // 2), (len(text) - limit + limit // 2, len(text)))
    head, tail = (mask(text, start, stop) if mask else text[start:stop] for start, stop in cuts)
    return f"{head}\n[... {len(text) - limit:,} characters left out ...]\n{tail}"
