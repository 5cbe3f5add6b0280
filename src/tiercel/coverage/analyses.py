"""The facts of each source: from the cache, or else from an analyst while the tests run."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from tiercel import snapshot
from tiercel.agent import log
from tiercel.agent.analyst.values import Analyse, Answer, Arc, Facts
from tiercel.agent.tracer.packing import unpack
from tiercel.coverage import keys
from tiercel.coverage.analysts import Analyst, Analysts
from tiercel.coverage.formats import data
from tiercel.coverage.rules import Rules
from tiercel.coverage.sources import Owner, Source
from tiercel.errors import EvidenceError

_JOB_BYTES = 60_000  # of source: enough to outweigh a request, little enough to share among the cores


class Analysis(NamedTuple):
    """What is known of a source. If nothing is set, it can be analysed only with its arcs."""

    facts: str = ""
    """The key for `Analyses.facts`."""
    problem: str = ""
    is_stale: bool = False
    """Whether the analyst found other content than the file had when it was added."""


class Analyses:
    def __init__(self, analysts: Analysts, values: keys.Values, scratch: Path) -> None:
        self._analysts = analysts
        self._values = values
        self._spool = _Spool(scratch)
        self._digests: dict[str, str] = {}
        self.sources: dict[str, Source] = {}
        self.found: dict[str, Analysis] = {}

    def add(self, sources: dict[str, Source], rules: Rules, *, first: bool = True) -> None:
        """Finds the facts of those of a root's files that its rules admit. `first` puts them ahead of other jobs."""
        unknown = []
        for path, source in sources.items():
            if rules.admits(path):
                self._note(path, source)
                key = self._key(path, rules.survey.basis)
                if key and self._values.has(Facts, key):
                    self.found[path] = Analysis(key)
                elif key and (failed := self._values.get(Analysis, key)):
                    self.found[path] = failed
                else:
                    unknown.append(path)
        self.analyse(unknown, first=first)

    def analyse(self, paths: Iterable[str], *, first: bool = True) -> None:
        """Has files that were added analysed, whatever the cache holds."""
        for owner, sources in by_owner({path: self.sources[path] for path in paths}).items():
            log.debug("analysing %d files of %s", len(sources), owner.root)
            for job in _in_jobs(sources):
                self._analysts.submit(owner.python, partial(self._ask, _request(owner, job)), first=first)

    def analyse_with_arcs(self, path: str, source: Source, plugin: str | None, arcs: dict[str, bytes]) -> None:
        """For a plugin's file, and for one whose first analysis found nothing. `arcs` are packed, by label."""
        self._note(path, source)

        def ask(analyst: Analyst) -> None:
            ran = {label: list(unpack(packed)) for label, packed in arcs.items()}
            self._ask(_request(source.owner, [path], plugin, ran), analyst)

        self._analysts.submit(source.owner.python, ask)

    def facts(self, key: str) -> Facts | None:
        """None if the cache has lost them."""
        encoded = self._spool.get(key)
        return msgspec.msgpack.decode(encoded, type=Facts) if encoded else self._values.get(Facts, key)

    def close(self) -> None:
        self._spool.close()

    def _note(self, path: str, source: Source) -> None:
        self.sources[path] = source
        if path not in self._digests:
            self._digests[path] = snapshot.digest(path)

    def _key(self, path: str, basis: str) -> str:
        """Empty if the file's facts must not be cached."""
        return basis and keys.of(basis, self.sources[path].name, self._digests[path])

    def _ask(self, request: Analyse, analyst: Analyst) -> None:
        data.preload()
        for path, answer in zip(request["paths"], analyst.ask(request, list[Answer]), strict=True):
            key = self._key(path, answer.basis)
            if answer.digest != self._digests[path]:
                self.found[path] = Analysis(is_stale=True)
            elif answer.facts:
                encoded = msgspec.msgpack.encode(answer.facts)
                self.found[path] = Analysis(key or hashlib.sha256(encoded).hexdigest())
                self._spool.put(self.found[path].facts, encoded)
                if key:
                    self._values.put(key, answer.facts)
            else:
                self.found[path] = Analysis(problem=answer.problem.replace(path, self.sources[path].name))
                if key and answer.problem:
                    self._values.put(key, self.found[path])


class _Spool:
    """Keeps this run's facts in a temporary file: they are bulky, and the cache may lose them at any time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._spans: dict[str, tuple[int, int]] = {}

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            try:
                if self._file is None:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                self._spans[key] = self._file.seek(0, os.SEEK_END), self._file.write(value)
                self._file.flush()
            except OSError as error:
                raise EvidenceError(f"Cannot write {error.filename or self._folder}: {error.strerror}.") from None

    def get(self, key: str) -> bytes | None:
        with self._lock:
            if self._file is None or key not in self._spans:
                return None
            offset, length = self._spans[key]
            self._file.seek(offset)
            return self._file.read(length)

    def close(self) -> None:
        with self._lock, log.suppress(OSError):
            file, self._file, self._spans = self._file, None, {}
            if file:
                file.close()


def by_owner(sources: dict[str, Source]) -> defaultdict[Owner, dict[str, Source]]:
    owned: defaultdict[Owner, dict[str, Source]] = defaultdict(dict)
    for path, source in sources.items():
        owned[source.owner][path] = source
    return owned


def _request(
    owner: Owner, paths: list[str], plugin: str | None = None, arcs: dict[str, list[Arc]] | None = None
) -> Analyse:
    layers, pythonpath = owner.layers, owner.pythonpath
    return Analyse(kind="analyse", layers=layers, pythonpath=pythonpath, paths=paths, plugin=plugin, arcs=arcs)


def _in_jobs(paths: Iterable[str]) -> Iterator[list[str]]:
    """Groups the files, the smallest first."""
    job: list[str] = []
    total = 0
    for size, path in sorted((_size(path), path) for path in paths):
        job.append(path)
        total += size
        if total >= _JOB_BYTES:
            yield job
            job, total = [], 0
    if job:
        yield job


def _size(path: str) -> int:
    with log.suppress(OSError):  # the merge reports a file that was removed
        return os.path.getsize(path)
    return 0
