"""Checks a session's stored passes against the files and variables as they are now."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import cache
from itertools import chain, filterfalse

import msgspec

from tiercel.agent.observer.look import CONTENT
from tiercel.agent.tracer.packing import unpack
from tiercel.cache.entries import Body, Entries, Entry, Inputs
from tiercel.cache.explanations import Hit, Miss, Stale, import_change, packages_change, path_change
from tiercel.cache.inputs import NATIVE, FileSet, FileStates
from tiercel.cache.keys import ARGUMENTS, Key
from tiercel.cache.line_map import LineMaps
from tiercel.config.edges import missing_edge
from tiercel.evidence import arcs
from tiercel.evidence.arcs import Arcs
from tiercel.store import Store

_decode_body = msgspec.json.Decoder(Body).decode
_CLOCK_SKEW = 300
_NOTHING_STORED = "nothing is stored for it"


class Validator:
    """Finds the passes of one project that still hold."""

    def __init__(self, key: Key, files: FileStates, store: Store, line_maps: LineMaps, max_age: float | None) -> None:
        """`max_age` is in seconds. With none, an entry holds until the date changes."""
        self._key = key
        self._files = files
        self._store = store
        self._line_maps = line_maps
        self._max_age = max_age
        self._has_only_other_tests = cache(self._compare_tests)
        self._valid_variables: object = None
        """Those of the last entry that passed the check. The entries of one run mostly have the same."""
        self._values: dict[str, str] = {}
        self._values_key: frozenset[tuple[str, str]] = frozenset()

    def find(self, entries: Entries, session: str) -> Hit | Miss:
        """Prefers a pass whose sources are unchanged, since an edited source has to be compiled."""
        index = entries.index(session)
        reasons: dict[tuple[bool, int], str] = {}  # the newest entry of the same command tells the most
        edited: list[tuple[int, Entry, Body, dict[str, str]]] = []
        for position, ref in enumerate(index.entries):
            if parts := self._key.differences(ref.key):
                reason = f"{parts[0]} changed" if ref.key.get(parts[0]) else "it was stored without coverage"
                reasons[ARGUMENTS in parts, position] = reason
            elif entry := entries.get(ref.id):
                try:
                    body = self._check(entry)
                except Stale as stale:
                    reasons[False, position] = str(stale)
                    continue
                if not (edits := self._edited_sources(body)):
                    return Hit(body.outcome, arcs.decode(entry.arcs) if self._key.measured else Arcs())
                edited.append((position, entry, body, edits))
        for position, entry, body, edits in edited:
            try:
                return Hit(body.outcome, self._follow_edits(entry, body, edits))
            except Stale as stale:
                reasons[False, position] = str(stale)
        if reasons:
            return Miss(reasons[min(reasons)], index.unstored, index.seconds)
        return Miss(None if index.unstored else _NOTHING_STORED, index.unstored, index.seconds)

    def _check(self, entry: Entry) -> Body:
        """Raises `Stale` unless all is as it was, except for edits of the sources."""
        self._check_time(entry)
        self._check_variables(entry)
        if reason := self._outside_change(entry.outside):
            raise Stale(reason)
        body = _decode_body(self._key.runtime.placeholders.reveal(entry.body, self._values))
        for reason in chain(self._input_changes(body.inputs), self._other_changes(body)):
            raise Stale(reason)
        return body

    def _outside_change(self, id: str) -> str | None:
        """Checks the inputs that entries share, once for them all."""
        placeholders, checked = self._key.runtime.placeholders, self._files.checked
        if (shared := (id, placeholders, self._values_key)) not in checked:
            if (text := self._store.get("inputs", id)) is None:
                return _NOTHING_STORED
            inputs = msgspec.json.decode(placeholders.reveal(text, self._values), type=Inputs)
            checked[shared] = next(self._input_changes(inputs), None)
        return checked[shared]

    def _check_time(self, entry: Entry) -> None:
        now = time.time()
        if self._max_age is not None:
            if not -_CLOCK_SKEW < now - entry.created < self._max_age:
                raise Stale("its result is older than cache-max-age")
            return
        for zone, (start, end) in entry.days.items():
            if not start <= now < end:
                raise Stale(f"the {zone} date has changed since it began")
        if now - entry.created <= -_CLOCK_SKEW:
            raise Stale("the clock was set back since it ran")

    def _check_variables(self, entry: Entry) -> None:
        variables, stored = self._key.variables, (entry.salt, entry.read_all_variables, entry.variables)
        if stored == self._valid_variables:
            return
        for name in sorted(variables.that_count(entry.variables, read_all=entry.read_all_variables)):
            before, now = entry.variables.get(name, ""), variables.digest(name, entry.salt)
            if before != now:
                raise Stale(f"the variable {name} {'was set' if not before else 'changed' if now else 'was unset'}")
        self._valid_variables, self._values = stored, variables.values(entry.variables)
        self._values_key = frozenset(self._values.items())

    def _input_changes(self, inputs: Inputs) -> Iterator[str]:
        files, paths = self._files, inputs.paths
        for folder, before in paths.get("site", {}).items():
            if (now := files.packages(folder, self._key.runtime.placeholders)) != before:
                yield packages_change(before, now)
        for access, stored in paths.items():
            states = files.states(access)
            for path, before in stored.items() if access != "site" else ():
                if (now := states[path]) != before and not (now and self._may_differ(access, path, before)):
                    yield path_change(files.name(path), before, now)
        for folder, (sought, found) in inputs.imports.items():
            if (modules := files.modules(folder, sought)) != found:
                yield import_change(files.name(folder), found, modules)

    def _may_differ(self, access: str, path: str, old_digest: str) -> bool:
        """The edits of sources are followed later, once all else is known to hold."""
        return access == "code" or (access == "collected" and self._has_only_other_tests(path, old_digest))

    def _compare_tests(self, path: str, old_digest: str) -> bool:
        from tiercel.cache.siblings import differ_only_in_tests

        texts = self._line_maps.versions(path, old_digest, self._files.digest(path))
        return texts is not None and differ_only_in_tests(*texts)

    def _other_changes(self, body: Body) -> Iterator[str]:
        files, key = self._files, self._key
        if files.workspace.tasks:
            read = (body.inputs.paths.get(access, {}) for access in (*CONTENT, "code", "collected"))
            if missing_edge(files.workspace, key.project, (path for each in read for path in each if each[path])):
                yield "it reads the output of a task that it does not need"
        for kind, before in body.file_sets.items():
            if (file_set := files.file_set(kind, key.project)).digest != before:
                native = f"native code ({body.native_module}) may read it"
                why = native if kind == NATIVE else "it is among the project's inputs"
                yield f"{self._file_set_change(before, file_set)}, and {why}"
        if key.measured:
            no_longer = filterfalse(files.is_source, body.inputs.paths.get("code", ()))
            for path in (*no_longer, *filter(files.is_source, body.unmeasured)):
                yield f"whether {files.name(path)} is among the sources changed"

    def _file_set_change(self, old_digest: str, now: FileSet) -> str:
        if not (saved := self._store.get("file set", old_digest)):
            return "a file changed"
        old, new = msgspec.msgpack.decode(saved, type=dict[str, str]), now.digests
        name = min(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        return path_change(name, old.get(name, ""), new.get(name, ""))

    def _edited_sources(self, body: Body) -> dict[str, str]:
        """The old digest of each source that differs now, by path."""
        states = self._files.states("code")
        return {path: digest for path, digest in body.inputs.paths.get("code", {}).items() if states[path] != digest}

    def _follow_edits(self, entry: Entry, body: Body, old_digests: dict[str, str]) -> Arcs:
        """The entry's coverage on the edited sources' lines. Raises `Stale` if the tests may run otherwise now."""
        files, runtime = self._files, self._key.runtime
        edits = {path: (files.name(path), old, files.digest(path)) for path, old in old_digests.items()}
        coverage = arcs.decode(entry.arcs)
        moved = None
        for path, line_map in self._line_maps.between(runtime.python, runtime.compiler, edits).items():
            line_map.check(body.inspected.get(path, ()))
            name = files.name(path)
            if (followed := list(map(line_map.follow, coverage.files[name]))) != coverage.files[name]:
                coverage.files[name], moved = followed, name
        if moved and (reader := self._line_number_reader(body, coverage)):
            raise Stale(f"lines moved in {moved}, and {files.name(reader)} reads line numbers")
        return coverage

    def _line_number_reader(self, body: Body, coverage: Arcs) -> str | None:
        """A file of the workspace in which the session may have read a line number."""
        files = self._files
        for path in body.inputs.paths.get("load", ()):
            if files.line_number_uses(path, files.is_source(path)):
                return path
        for path in body.inputs.paths.get("code", ()):
            if lines := files.line_number_uses(path, True):
                ran = (line for packed in coverage.files[files.name(path)] for arc in unpack(packed) for line in arc)
                if not lines.isdisjoint(ran):
                    return path
        return None
