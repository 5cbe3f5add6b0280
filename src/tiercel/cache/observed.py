"""Turns the inputs that the agent's observer saw into a cache entry, unless anything leaves a doubt."""

from __future__ import annotations

import marshal
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tiercel.agent.observer.dates import DAY
from tiercel.agent.observer.look import CONTENT, is_installed
from tiercel.agent.observer.seen import WRITTEN
from tiercel.cache.entries import Body, Entry, Paths, SessionOutcome, content_id
from tiercel.cache.explanations import Uncacheable
from tiercel.cache.inputs import DECLARED, NATIVE, FileStates
from tiercel.cache.keys import Key
from tiercel.cache.line_map import LineMaps
from tiercel.cache.placeholders import Placeholders
from tiercel.config.model import Project
from tiercel.evidence import arcs
from tiercel.evidence.arcs import Arcs
from tiercel.snapshot import Snapshot, same_except_links
from tiercel.store import Store
from tiercel.tree import within


class NoObserver(Uncacheable):
    """The observer does not work in the tests' interpreter."""


class Observed:
    """What all the processes of one pytest session saw; see `agent/observer/seen.py`."""

    def __init__(self, records: Iterable[Path]) -> None:
        self.paths: set[tuple[tuple[str, str], str]] = set()
        """Each kind of access to each path, with what it showed."""
        self.imports: dict[str, set[str]] = defaultdict(set)
        self.variables: set[str] = set()
        self.inspected: set[tuple[str, int, str]] = set()
        self.notes: dict[str, str] = {}
        self.days: set[tuple[int, int]] = set()
        any_observed = False
        for record in records:
            paths, imports, variables, inspected, notes, *days = _read(record)
            any_observed |= "off" not in notes
            self.days.update(days)
            self.paths.update(paths.items())
            for folder, names in imports.items():
                self.imports[folder] |= names
            self.variables |= variables
            self.inspected |= inspected
            self.notes = notes | self.notes
        if "off" in self.notes:
            why = self.notes["off"]
            raise Uncacheable(f"it starts another Python: {why}") if any_observed else NoObserver(why)
        if not self.paths:
            raise Uncacheable("it was not observed")
        if "unseen" in self.notes:
            raise Uncacheable(self.notes["unseen"])


def only_touched(records: Iterable[Path]) -> set[str]:
    """The files whose times the tests were seen to set, and which none of them wrote."""
    touched: set[str] = set()
    written: set[str] = set()
    for record in records:
        with suppress(Uncacheable):  # most processes write nothing, and leave no such record
            for path, only_times in _read(record.with_suffix(WRITTEN)).items():
                (touched if only_times else written).add(path)
    return touched - written


def _read(record: Path) -> Any:
    try:
        content = record.read_bytes()
    except OSError:
        content = b""
    if not content or zlib.crc32(content[4:]).to_bytes(4, "big") != content[:4]:
        raise Uncacheable("the record of what it read is damaged")
    return marshal.loads(content[4:])


class EntryBuilder:
    """Makes the entries of one run, once its tests have ended."""

    def __init__(
        self, files: FileStates, store: Store, snapshot: Snapshot, started: float, touched: Collection[str] = ()
    ) -> None:
        """`files` are from the run's end, and `snapshot` from its start. `started` is by the system's clock."""
        self._files = files
        self._store = store
        self._line_maps = LineMaps(store)
        self._snapshot = snapshot
        self._started = started
        self._touched = touched
        self._salt = os.urandom(8).hex()
        # What has been checked or stored once, for all the entries.
        self._checked_accesses: set[tuple[tuple[str, str], str]] = set()
        self._checked_files: set[str] = set()
        self._checked_sets: set[tuple[str, str, str]] = set()
        self._stored_sources: set[str] = set()
        self._shared: dict[object, str] = {}

    def build(self, key: Key, outcome: SessionOutcome, seen: Observed, coverage: Arcs, *, collects: bool) -> Entry:
        """Raises `Uncacheable`. `collects` is false for one test file, to which the rest of its folder is nothing."""
        files, variables = self._files, key.variables
        own: Paths = defaultdict(dict)
        outside: Paths = defaultdict(dict)
        for access, states in self._paths(key, seen, coverage, collects).items():
            for path, state in states.items():
                (own if access != "site" and files.is_own(path) else outside)[access][path] = state
        imports = {folder: self._imports(folder, names) for folder, names in seen.imports.items()}
        body = self._body(key, outcome, seen, own)
        read_all = "walked" in seen.notes
        names = variables.that_count(seen.variables, read_all=read_all)
        if holder := variables.expanded_by_mistake(names):
            raise Uncacheable(f"it takes a part of the value of {holder} for the name of a variable")
        try:
            texts = [msgspec.json.encode(part, order="deterministic") for part in (outside, imports)]
            text = msgspec.json.encode(body)
            if read_all or body.native_module:  # either way it can come by a value that it never asked for
                names |= variables.shown_in(b" ".join([text, *texts]) if read_all else msgspec.json.encode(outcome))
            digests = {name.encode().decode(): variables.digest(name, self._salt) for name in names}
        except UnicodeEncodeError:
            raise Uncacheable("it uses a name that is not valid UTF-8") from None
        placeholders, values = key.runtime.placeholders, variables.values(names)
        outside_id, imports_id = (self._share(part, placeholders, values) for part in texts)
        return Entry(
            created=self._started,
            salt=self._salt,
            variables=digests,
            read_all_variables=read_all,
            body=placeholders.hide(text, values),
            outside=outside_id,
            imports=imports_id,
            arcs=arcs.encode(coverage),
            days=self._days(seen),
        )

    def _share(self, text: bytes, placeholders: Placeholders, values: dict[str, str]) -> str:
        """Stores a part that several entries may have in common, and returns its id."""
        if (part := (content_id(text), placeholders, frozenset(values.items()))) not in self._shared:
            hidden = placeholders.hide(text, dict(sorted(values.items())))
            self._shared[part] = content_id(hidden)
            self._store.put("inputs", self._shared[part], value=hidden)
        return self._shared[part]

    def _body(self, key: Key, outcome: SessionOutcome, seen: Observed, paths: Paths) -> Body:
        files, project = self._files, key.project
        file_sets = {}
        if project.inputs:
            file_sets[DECLARED] = self._file_set(DECLARED, project)
        if "native" in seen.notes:
            file_sets[NATIVE] = self._file_set(NATIVE, project)
        inspected = defaultdict(list)
        for path, first_line, aspect in seen.inspected:
            if (source := files.real_path(path)) in paths["code"]:
                inspected[source].append((first_line, aspect))
        unmeasured = [path for path in paths["load"] if not files.is_source(path)] if key.measured else []
        return Body(outcome, paths, file_sets, seen.notes.get("native", ""), inspected, unmeasured)

    def _days(self, seen: Observed) -> dict[str, tuple[float, float]]:
        midnight = self._started // DAY * DAY
        days = {"UTC": (midnight, midnight + DAY)}
        if seen.days:
            days["local"] = max(start for start, _ in seen.days), min(end for _, end in seen.days)
        # A session that may have run on two dates belongs to neither, even if the clock is set back.
        return {zone: (start, end if start <= time.time() < end else start) for zone, (start, end) in days.items()}

    def _paths(self, key: Key, seen: Observed, coverage: Arcs, collects: bool) -> Paths:
        """By kind of access, the state of each path that counts."""
        files = self._files
        covered = {os.path.normpath(files.root + name): name for name in coverage.files}
        # Coverage tells which functions of these ran.
        traced = {path for path, name in covered.items() if name not in coverage.plugins}
        if "untraced" in seen.notes:
            traced.clear()
        found: Paths = defaultdict(dict)
        for observation in seen.paths:
            (access, path), state = observation
            if access == "site":
                found[access][path] = files.packages(path, key.runtime.placeholders)
                continue
            if access in ("kind", "stat") and path in key.runtime.ancestors:
                continue
            # pytest also lists the folders above the project's, only to find its way down.
            if access == "collect" and not (collects and within(Path(path), key.project.paths)):
                continue
            if observation not in self._checked_accesses:
                self._check_access(access, path, state)
                self._checked_accesses.add(observation)
            if access == "load" and path in traced and files.is_own(path) and files.is_source(path):
                access = "code"
            found[access][path] = files.states(access)[path]
        for path in covered.keys() - found["code"].keys() - found["load"].keys():
            found["load"][path] = files.states("load")[path]
            self._check_unchanged(path)
        for path in found["code"].keys() - self._stored_sources:
            self._line_maps.remember(path, found["code"][path])
            self._stored_sources.add(path)
        return found

    def _check_access(self, access: str, path: str, state: str) -> None:
        """Raises unless a path is as the session saw it, and has been since the run began."""
        files = self._files
        if access not in CONTENT:
            is_same = files.states(access)[path] == state
        elif state and (path.startswith(("/proc/", "/sys/")) or state == "device"):
            raise Uncacheable(f"it reads {path}, which can change unseen")
        elif is_installed(path):
            is_same = same_except_links(files.content(path).signature, state)
        else:
            is_same = files.content(path).signature == state or self._is_only_touched(path)
            self._check_unchanged(path)
        if not is_same:
            raise self._changed(path)

    def _check_unchanged(self, path: str) -> None:
        """Raises if a file changed since the run began."""
        if path not in self._checked_files:
            self._files.content(path)  # first, so that no edit can fall between the check and the stored digest
            if self._snapshot.change(path) and not self._is_only_touched(path):
                raise self._changed(path)
            self._checked_files.add(path)

    def _is_only_touched(self, path: str) -> bool:
        return path in self._touched and self._snapshot.had_digest(path, self._files.digest(path))

    def _imports(self, folder: str, names: set[str]) -> tuple[list[str], dict[str, str]]:
        found = self._files.modules(folder, names)
        if not is_installed(folder + os.sep):
            for listed in found.values():
                for file in listed.split(", "):
                    self._check_unchanged(f"{folder}/{file}")
        return sorted(names), found

    def _file_set(self, kind: str, project: Project) -> str:
        """Its digest. The digests of its files are stored apart, only so that `why` can name the one that changed."""
        files = self._files
        file_set = files.file_set(kind, project)
        if (checked := (kind, project.domain, file_set.digest)) not in self._checked_sets:
            for name in file_set.digests:
                self._check_unchanged(files.root + name)
            if kind == NATIVE and (folder := files.folder_changed_since(project, self._snapshot.started_ns)):
                raise self._changed(f"the folder {folder}")
            if not self._store.has("file set", file_set.digest):
                self._store.put("file set", file_set.digest, value=msgspec.msgpack.encode(file_set.digests))
            self._checked_sets.add(checked)
        return file_set.digest

    def _changed(self, path: str) -> Uncacheable:
        return Uncacheable(f"{self._files.name(path)} changed during the run")
