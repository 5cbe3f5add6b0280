"""What the cache holds: an immutable entry for each pass, and for each pytest session an index of its last passes."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from typing import Literal

import msgspec
from msgspec import Struct

from tiercel.agent import log
from tiercel.agent.protocol import OneSession
from tiercel.cache.keys import ARGUMENTS
from tiercel.evidence.results import Asked, PieceResult
from tiercel.store import Store

_MOST_PER_COMMAND = 4
_MOST_PER_SESSION = 10


class SessionOutcome(Struct):
    """What a pytest session gave."""

    result: PieceResult
    asked: Asked
    files: list[str] = []
    """The test files that it listed, if that was its job."""
    warnings: list[str] = []
    """For its batch."""
    one_session: OneSession | None = None
    conftests: list[str] = []
    """Those with hooks for all of the project's tests, as it found them or was told to load them."""
    dropped: Literal["repeat", "part"] | None = None
    """What is to be done with its files, if the result does not count."""
    start_up: float = 0.0
    """If it listed the files and could not be forked, the seconds that each further session will take to start."""
    collected: int | None = None
    """For a part, the checksum of all the tests that it found in its file."""


class Inputs(Struct):
    """Files and imports that a pass depends on."""

    paths: dict[str, dict[str, str]] = {}
    """By kind of access, then by path, what that showed. "code" is a source that counts function by function, and
    "collected" another test file, which counts without its tests."""
    imports: dict[str, tuple[list[str], dict[str, str]]] = {}
    """For each folder, the modules that were sought in it, and what was found."""


class Body(Struct):
    """A pass, and its inputs in the workspace."""

    outcome: SessionOutcome
    inputs: Inputs
    file_sets: dict[str, str]
    """The digest of each whole set of files that counts; see `FileStates.file_set`."""
    native_module: str
    """An extension module that it used, if any."""
    inspected: dict[str, list[tuple[int, str]]]
    """For each source, the first line of each function that it looked at, and whether at its "code" or its "place"."""
    unmeasured: list[str]
    """Modules of the workspace that were not among the sources."""


class Entry(Struct):
    """A stored pass. Its id is the digest of its content."""

    created: float
    salt: str
    variables: dict[str, str]
    """A salted digest of each variable that counts."""
    read_all_variables: bool
    body: bytes
    """A `Body` as JSON, with placeholders."""
    outside: str
    """The id of its `Inputs` outside the workspace or among installed packages, which most entries share."""
    arcs: bytes
    days: dict[str, tuple[float, float]] = {}
    """For "UTC" and "local", the times between which the date is the one on which it ran from start to end."""


class EntryRef(Struct):
    id: str
    key: dict[str, str]


class Index(Struct):
    """What is known of one session of one project."""

    entries: list[EntryRef] = []
    """The newest first."""
    unstored: str = ""
    """Why its last run was not stored."""
    seconds: float = 0.0
    files: list[str] = []
    """The test files that it last listed."""
    has_passed_alone: bool = False


def content_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def seconds_of(result: PieceResult) -> float:
    return result.phases.get("collection", 0.0) + result.phases.get("tests", 0.0)


def seconds_by_name(result: PieceResult) -> dict[str, float]:
    return result.apportion(seconds_of(result))


class Entries:
    """The entries and indexes of one project."""

    def __init__(self, store: Store, evicted: Store, project: str) -> None:
        """`evicted` is this checkout's own. It names the evicted entries that a read-only store still holds."""
        self._store = store
        self._evicted = evicted
        self._has_evicted = os.path.exists(evicted.home)
        self._project = project
        # Even a fresh run keeps the indexes in order. Those of another Tiercel tell `why` what changed.
        self._indexes = Store(store.home, any_tiercel=True)

    def index(self, session: str) -> Index:
        if saved := self._indexes.get("index", self._project, session):
            with log.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(saved, type=Index)
        return Index()

    def get(self, id: str) -> Entry | None:
        if self._has_evicted and self._evicted.has(id):
            return None
        if saved := self._store.get("entry", id):
            with log.suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(saved, type=Entry)
        return None

    def add(self, outcome: SessionOutcome, key: dict[str, str], entry: Entry) -> None:
        """Stores a pass under each of its files, and removes the oldest ones where there are too many."""
        encoded = msgspec.msgpack.encode(entry)
        new = EntryRef(content_id(encoded), key)
        self._store.put("entry", new.id, value=encoded)
        for session, seconds in seconds_by_name(outcome.result).items():
            log.debug("stored %s of %s as %s", session, self._project, new.id)
            index = self.index(session)
            entries, is_alone = self._with_newest(session, [new, *index.entries]), not outcome.result.files
            self._write(session, Index(entries, "", seconds, outcome.files, is_alone or index.has_passed_alone))

    def _with_newest(self, session: str, refs: list[EntryRef]) -> list[EntryRef]:
        kept: list[EntryRef] = []
        per_command: Counter[str | None] = Counter()
        for ref in refs:
            command = ref.key.get(ARGUMENTS)
            per_command[command] += 1
            if per_command[command] <= _MOST_PER_COMMAND and len(kept) < _MOST_PER_SESSION:
                kept.append(ref)
            else:
                log.debug("dropping an old pass of %s in %s: it has enough newer ones", session, self._project)
                with log.suppress(OSError):
                    self._store.delete("entry", ref.id)
        return kept

    def refuse(self, outcome: SessionOutcome, reason: str) -> None:
        """Notes why a pass was not stored. The earlier passes stay."""
        for session, seconds in seconds_by_name(outcome.result).items():
            log.debug("not storing %s of %s: %s", session, self._project, reason)
            index, is_alone = self.index(session), not outcome.result.files
            self._write(
                session, Index(index.entries, reason, seconds, outcome.files, is_alone or index.has_passed_alone)
            )

    def evict(self, result: PieceResult, reason: str) -> None:
        """Removes a session's passes. The entries go too, or a run that writes the index now could bring them back."""
        for session, seconds in seconds_by_name(result).items():
            log.debug("evicting %s of %s: %s", session, self._project, reason)
            for ref in (index := self.index(session)).entries:
                try:
                    self._store.delete("entry", ref.id)
                except OSError as error:
                    log.debug("marking the entry %s as evicted, since it cannot be removed: %s", ref.id, error)
                    self._evicted.put(ref.id, value=b"")
                    self._has_evicted = True
            self._write(session, Index([], reason, seconds, has_passed_alone=index.has_passed_alone))

    def _write(self, session: str, index: Index) -> None:
        self._indexes.put("index", self._project, session, value=msgspec.msgpack.encode(index))
