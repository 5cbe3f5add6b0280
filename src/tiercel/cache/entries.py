"""What the store holds for a piece: a shelf, which lists an entry for each of its last few passes."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress

import msgspec
from msgspec import Struct

from tiercel.cache.conditions import ARGUMENTS
from tiercel.evidence.results import Asked, PieceResult
from tiercel.store import Store

_FOR_ONE_COMMAND, _IN_ALL = 4, 10


class PieceOutcome(Struct):
    """What a piece gave."""

    result: PieceResult
    asked: Asked
    files: list[str] = []
    """Those that it was to list."""
    warnings: list[str] = []
    """For its batch."""


class Body(Struct):
    outcome: PieceOutcome
    paths: dict[str, dict[str, str]]
    """By the way of looking, then by path, what that showed. "code" is a source that counts function by function."""
    imports: dict[str, tuple[list[str], dict[str, str]]]
    """For a folder, the modules that were sought in it, and what was found."""
    wide: dict[str, str]
    """The digest of each whole set of files that counts; see `wide.py`."""
    native: str
    """A native module that it used."""
    pinned: dict[str, list[tuple[int, str]]]
    unmeasured: list[str]
    """Modules of the workspace that were not among the sources."""


class Entry(Struct):
    made: float
    salt: str
    variables: dict[str, str]
    """Sealed."""
    walked: bool
    body: bytes
    """A `Body` as JSON, with placeholders."""
    arcs: bytes
    days: dict[str, tuple[float, float]] = {}
    """For "UTC" and "local", the times between which the date is the one on which it ran from start to end."""


class Slot(Struct):
    id: str
    variant: dict[str, str]


class Shelf(Struct):
    slots: list[Slot] = []
    """The newest first."""
    note: str = ""
    """Why the last run of the piece was not stored."""
    seconds: float = 0.0
    files: list[str] = []
    """Those that it last listed."""


class Shelves:
    def __init__(self, store: Store, local: Store, project: str) -> None:
        """`local` is this checkout's own. It names the evicted entries that a read-only store still holds."""
        self._store = store
        self._local = local
        self._project = project
        # A fresh run reuses nothing, but keeps the shelves in order. Those of another Tiercel tell `why` what changed.
        self._own = Store(store.home, any_tiercel=True)

    def shelf(self, piece: str) -> Shelf:
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(self._own.get("shelf", self._project, piece) or b"", type=Shelf)
        return Shelf()

    def entry(self, slot: Slot) -> Entry | None:
        if self._local.has("evicted", slot.id):
            return None
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(self._store.get("entry", slot.id) or b"", type=Entry)
        return None

    def add(self, piece: str, variant: dict[str, str], entry: Entry, seconds: float, files: list[str]) -> None:
        new = Slot(os.urandom(12).hex(), variant)
        self._store.put("entry", new.id, value=msgspec.msgpack.encode(entry))
        kept: list[Slot] = []
        commands: Counter[str | None] = Counter()
        for slot in (new, *self.shelf(piece).slots):
            commands[command := slot.variant.get(ARGUMENTS)] += 1
            if commands[command] <= _FOR_ONE_COMMAND and len(kept) < _IN_ALL:
                kept.append(slot)
            else:
                with suppress(OSError):
                    self._store.delete("entry", slot.id)
        self._write(piece, Shelf(kept, "", seconds, files))

    def refuse(self, piece: str, note: str, seconds: float, files: list[str]) -> None:
        self._write(piece, Shelf(self.shelf(piece).slots, note, seconds, files))

    def evict(self, piece: str, note: str, seconds: float) -> None:
        """The entries go too, so that a run which writes the shelf at the same moment cannot bring them back."""
        for slot in self.shelf(piece).slots:
            try:
                self._store.delete("entry", slot.id)
            except OSError:
                self._local.put("evicted", slot.id, value=b"")
        self._write(piece, Shelf([], note, seconds))

    def _write(self, piece: str, shelf: Shelf) -> None:
        self._own.put("shelf", self._project, piece, value=msgspec.msgpack.encode(shelf))
