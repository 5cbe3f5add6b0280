"""Turns the inputs that the agent's observer saw into a cache entry, unless anything leaves a doubt."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec

from tiercel.agent.observer import report
from tiercel.agent.observer.dates import DAY
from tiercel.agent.observer.look import CONTENT, content_of, is_installed
from tiercel.agent.observer.seen import WRITTEN
from tiercel.cache.entries import Body, Entry, Inputs, SessionOutcome, content_id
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

_WORD = re.compile(rb"\w+")
_TEST = re.compile(rb"(?i)\bdef\s+(test\w+)")
_IMPORT_BY_NAME = frozenset({b"import_module", b"__import__", b"modules"})


class NoObserver(Uncacheable):
    """The observer does not work in the tests' interpreter."""


class Observed:
    """What all the processes of one pytest session saw; see `agent/observer/report.py`."""

    def __init__(self, records: Iterable[Path]) -> None:
        self.paths: set[tuple[str, str, str]] = set()
        """Each kind of access to each path, with what it showed."""
        self.imports: dict[str, set[str]] = defaultdict(set)
        self.variables: set[str] = set()
        self.inspected: set[tuple[str, int, str]] = set()
        self.only_collected: set[str] = set()
        self.notes: dict[str, str] = {}
        of_children: set[str] = set()
        self.days: set[tuple[int, int]] = set()
        any_observed = False
        for record in records:
            if (content := report.read(record)) is None:
                raise Uncacheable("the record of what it read is damaged")
            seen = msgspec.convert(content, report.Report)
            any_observed |= "off" not in seen["notes"]
            self.paths.update(seen["paths"])
            for folder, names in seen["imports"].items():
                self.imports[folder] |= names
            self.variables |= seen["variables"]
            self.inspected |= seen["inspected"]
            self.only_collected |= seen["only_collected"]
            if not seen["only_collected"]:
                of_children.update(path for _, path, _ in seen["paths"])
            self.notes = seen["notes"] | self.notes
            self.days |= seen["days"]
        self.only_collected -= of_children
        if "off" in self.notes:
            why = self.notes["off"]
            raise Uncacheable(f"it starts another Python: {why}") if any_observed else NoObserver(why)
        if not self.paths:
            raise Uncacheable("it was not observed")
        if "unseen" in self.notes:
            raise Uncacheable(self.notes["unseen"])


def paths_read(records: Iterable[Path], *, absent_too: bool) -> Iterator[str]:
    """The files that a session read. With `absent_too`, also those that it sought in vain, as files or as modules."""
    for seen in filter(None, map(report.read, records)):
        yield from (path for access, path, state in seen["paths"] if (access in CONTENT if state else absent_too))
        for folder, names in seen["imports"].items() if absent_too else ():
            sought = (os.path.join(folder, name + suffix) for name in names for suffix in ("", ".py"))
            yield from (path for path in sought if not os.path.lexists(path))


def only_touched(records: Iterable[Path]) -> set[str]:
    """The files whose times the tests were seen to set, and which none of them wrote."""
    touched: set[str] = set()
    written: set[str] = set()
    for record in records:
        if (changes := record.with_suffix(WRITTEN)).exists():
            for path, only_times in (report.read(changes) or {}).items():
                (touched if only_times else written).add(path)
    return touched - written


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
        self._checked_accesses: set[tuple[str, str, str]] = set()
        self._checked_files: set[str] = set()
        self._checked_sets: set[tuple[str, str, str]] = set()
        self._stored_sources: set[str] = set()
        self._shared: dict[object, str] = {}
        self._tests = cache(lambda path: set(_TEST.findall(content_of(path))))
        self._words = cache(lambda path: set(_WORD.findall(content_of(path))))

    def build(self, key: Key, outcome: SessionOutcome, seen: Observed, coverage: Arcs, *, collects: bool) -> Entry:
        """Raises `Uncacheable`. `collects` is false for one test file, to which the rest of its folder is nothing."""
        variables = key.variables
        own, outside = self._inputs(key, seen, coverage, collects)
        body = self._body(key, outcome, seen, own)
        read_all = "walked" in seen.notes
        names = variables.that_count(seen.variables, read_all=read_all)
        if holder := variables.expanded_by_mistake(names):
            raise Uncacheable(f"it takes a part of the value of {holder} for the name of a variable")
        try:
            text, shared = msgspec.json.encode(body), msgspec.json.encode(outside, order="deterministic")
            if read_all or body.native_module:  # either way it can come by a value that it never asked for
                names |= variables.shown_in(text + shared if read_all else msgspec.json.encode(outcome))
            digests = {name.encode().decode(): variables.digest(name, self._salt) for name in names}
        except UnicodeEncodeError:
            raise Uncacheable("it uses a name that is not valid UTF-8") from None
        placeholders, values = key.runtime.placeholders, variables.values(names)
        return Entry(
            created=self._started,
            salt=self._salt,
            variables=digests,
            read_all_variables=read_all,
            body=placeholders.hide(text, values),
            outside=self._share(shared, placeholders, values),
            arcs=arcs.encode(coverage),
            days=self._days(seen),
        )

    def _share(self, text: bytes, placeholders: Placeholders, values: dict[str, str]) -> str:
        """Stores inputs that several entries may have in common, and returns their id."""
        if (part := (content_id(text), placeholders, frozenset(values.items()))) not in self._shared:
            hidden = placeholders.hide(text, dict(sorted(values.items())))
            self._shared[part] = content_id(hidden)
            self._store.put("inputs", self._shared[part], value=hidden)
        return self._shared[part]

    def _inputs(self, key: Key, seen: Observed, coverage: Arcs, collects: bool) -> tuple[Inputs, Inputs]:
        """Those that have to do with the workspace, and the others."""
        files, own, outside = self._files, Inputs(), Inputs()
        for access, states in self._paths(key, seen, coverage, collects).items():
            for path, state in states.items():
                inputs = own if access != "site" and files.is_own(path) else outside
                inputs.paths.setdefault(access, {})[path] = state
        own_folders = {folder for folder in seen.imports if files.is_own(folder + os.sep)}
        own.imports = {folder: self._imports(folder, seen.imports[folder]) for folder in own_folders}
        own_modules = {name for _, found in own.imports.values() for name in found}
        for folder in seen.imports.keys() - own_folders:
            names = seen.imports[folder]
            for inputs, sought in ((own, names & own_modules), (outside, names - own_modules)):
                if sought:
                    inputs.imports[folder] = self._imports(folder, sought)
        return own, outside

    def _body(self, key: Key, outcome: SessionOutcome, seen: Observed, inputs: Inputs) -> Body:
        files, project, paths = self._files, key.project, inputs.paths
        file_sets = {}
        if project.inputs:
            file_sets[DECLARED] = self._file_set(DECLARED, project)
        if "native" in seen.notes:
            file_sets[NATIVE] = self._file_set(NATIVE, project)
        inspected = defaultdict(list)
        for path, first_line, aspect in seen.inspected:
            if (source := files.real_path(path)) in paths.get("code", ()):
                inspected[source].append((first_line, aspect))
        unmeasured = [path for path in paths.get("load", ()) if not files.is_source(path)] if key.measured else []
        return Body(outcome, inputs, file_sets, seen.notes.get("native", ""), inspected, unmeasured)

    def _days(self, seen: Observed) -> dict[str, tuple[float, float]]:
        midnight = self._started // DAY * DAY
        days = {"UTC": (midnight, midnight + DAY)}
        if seen.days:
            days["local"] = max(start for start, _ in seen.days), min(end for _, end in seen.days)
        # A session that may have run on two dates belongs to neither, even if the clock is set back.
        return {zone: (start, end if start <= time.time() < end else start) for zone, (start, end) in days.items()}

    def _paths(self, key: Key, seen: Observed, coverage: Arcs, collects: bool) -> dict[str, dict[str, str]]:
        """By kind of access, the state of each path that counts."""
        files = self._files
        covered = {os.path.normpath(files.root + name): name for name in coverage.files}
        # Coverage tells which functions of these ran.
        traced = {path for path, name in covered.items() if name not in coverage.plugins}
        if "untraced" in seen.notes:
            traced.clear()
        unused = self._unused_test_files(seen) - covered.keys()
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for observation in seen.paths:
            access, path, state = observation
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
            elif access == "load" and path in unused:
                access = "collected"
            found[access][path] = files.states(access)[path]
        for path in covered.keys() - found["code"].keys() - found["load"].keys():
            found["load"][path] = files.states("load")[path]
            self._check_unchanged(path)
        compared = found["code"] | found["collected"]
        for path in compared.keys() - self._stored_sources:
            self._line_maps.remember(path, compared[path])
            self._stored_sources.add(path)
        return found

    def _unused_test_files(self, seen: Observed) -> set[str]:
        """Those that were only collected, and that no other module of the workspace may have reached by a name."""
        files, named, of_helpers = self._files, set[bytes](), set[bytes]()
        stems = {path: os.fsencode(Path(path).stem) for path in seen.only_collected if files.real_path(path) == path}
        wanted = set(stems.values())
        for access, path, _ in seen.paths if stems else ():
            if access == "load" and files.is_own(path):
                words = self._words(path)
                named |= (words & wanted) - {stems.get(path)}
                if path not in stems and not files.is_source(path):
                    if words & _IMPORT_BY_NAME:
                        return set()
                    of_helpers |= words - self._tests(path)
        unnamed = (path for path, stem in stems.items() if stem not in named and _WORD.fullmatch(stem))
        return {path for path in unnamed if of_helpers.isdisjoint(self._tests(path))}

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
