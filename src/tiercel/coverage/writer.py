"""Writes the reports of a run. Each source's part of them is cached, so only what changed is drawn."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import IO, Any, NamedTuple

import msgspec

from tiercel.agent import log
from tiercel.agent.analyst.values import WHOLE, Facts, Settings
from tiercel.agent.record import write_all
from tiercel.agent.tracer.packing import unpack
from tiercel.coverage import keys
from tiercel.coverage.formats import data, html, json, lcov, text
from tiercel.coverage.measured import Arc, FileCounts, Lines, Region
from tiercel.coverage.report import Counts, FileReport
from tiercel.errors import EvidenceError

# A report has thousands of small files, for which `open` and its buffer would take longer than the writing.
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_BUFFER = 1 << 20


class Entry(NamedTuple):
    """A source to report on."""

    name: str
    path: str
    plugin: str | None
    arcs: dict[str, bytes]
    """Packed, by label."""
    facts: str
    """The key of its facts."""

    def key(self, *more: str) -> str:
        digests = {label: hashlib.sha256(packed).hexdigest() for label, packed in self.arcs.items()}
        return keys.of(self.name, self.facts, digests, more)


class Tally(NamedTuple):
    """What the gates learn of a source."""

    counts: dict[str, FileCounts]
    """By label."""
    encoded_lines: bytes

    def lines(self) -> Lines:
        return msgspec.msgpack.decode(self.encoded_lines, type=Lines)


class Part(NamedTuple):
    """One source's part of every report. It depends on no other source."""

    tally: Tally
    counts: Counts
    gaps: list[str]
    lcov: bytes
    json: bytes
    page: html.Page


class LostFacts(Exception):
    """The cache has lost the facts of these sources, which must be analysed again."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


class Writer:
    def __init__(self, values: keys.Values, facts: Callable[[str], Facts | None], settings: Settings) -> None:
        self._values = values
        self._facts = facts
        self._settings = settings
        self._json = json.Document(settings.precision, pretty=settings.json_pretty_print)

    def write(self, out: str, entries: Sequence[Entry]) -> tuple[dict[str, Tally], str]:
        """Writes lcov, JSON and HTML into `out`, one part at a time. Returns the tallies and the text table."""
        pages = _Pages(os.path.join(out, html.FOLDER), self._settings)
        tallies: dict[str, Tally] = {}
        rows: list[text.Row] = []
        with closing(_Output(out, lcov.FILE)) as lcov_file, closing(_Output(out, json.FILE)) as json_file:
            json_file.write(self._json.opening().encode())
            for name, page_name, part in self._parts(entries):
                lcov_file.write(part.lcov)
                json_file.write(self._json.separator.encode() + part.json if rows else part.json)
                pages.add(page_name, part.page)
                tallies[name] = part.tally
                rows.append(text.Row(name, part.counts, part.gaps))
            json_file.write(self._json.closing(Counts.total(row.counts for row in rows)).encode())
        pages.finish()
        return tallies, text.summary(rows, self._settings)

    def write_data(self, out: str, entries: Sequence[Entry], *, relative_files: bool) -> None:
        """Writes coverage.py's data file into `out`."""
        named = {entry.name if relative_files else entry.path: entry for entry in entries}
        arcs = {name: entry.arcs[WHOLE] for name, entry in named.items()}
        plugins = {name: entry.plugin for name, entry in named.items() if entry.plugin}
        digest = hashlib.sha256()
        for packed in arcs.values():
            digest.update(packed)
        sizes = {name: len(packed) for name, packed in arcs.items()}
        key = keys.of(data.coverage_version(), sizes, digest.hexdigest(), plugins)
        if content := self._values.get(bytes, key):
            _write(out, data.FILE, content)
        else:
            self._values.put(key, data.write(os.path.join(out, data.FILE), arcs, plugins))

    def count(self, entries: Sequence[Entry]) -> dict[str, Tally]:
        """The tallies of sources that get into no report."""
        tallies, lost = {}, []
        for entry in entries:
            if tally := self._values.get(Tally, entry.key()):
                tallies[entry.name] = tally
            elif facts := self._facts(entry.facts):
                tallies[entry.name] = _tally(_file_reports(entry, facts))
                self._values.put(entry.key(), tallies[entry.name])
            else:
                lost.append(entry.path)
        if lost:
            raise LostFacts(lost)
        return tallies

    def _parts(self, entries: Sequence[Entry]) -> Iterator[tuple[str, str, Part]]:
        """Each source's name, the name of its page, and its part."""
        unused = {"fail_under": 0, "branch": False, "aliases": (), "sort": "", "html_title": "", "html_extra_css": None}
        shape = keys.of(self._settings._asdict() | unused)
        lost, drawn = [], 0
        for entry, page_name in zip(entries, html.page_names(entry.name for entry in entries), strict=True):
            key = entry.key(page_name, shape)
            part = self._values.get(Part, key)
            if part is None and (facts := self._facts(entry.facts)):
                self._values.put(key, part := self._draw(entry, facts, page_name))
                drawn += 1
            if part:
                yield entry.name, page_name, part
            else:
                lost.append(entry.path)
        log.debug("drew %d of the %d files in the reports", drawn, len(entries))
        if lost:
            raise LostFacts(lost)

    def _draw(self, entry: Entry, facts: Facts, page_name: str) -> Part:
        from tiercel.agent.analyst.lexer import unhighlight

        settings, files = self._settings, _file_reports(entry, facts)
        file = files[WHOLE]
        source_lines = unhighlight(facts.markup).splitlines() if settings.lcov_line_checksums else ()
        notes = {(start, end): note for start, end, note in facts.branches if note}
        return Part(
            tally=_tally(files),
            counts=file.counts,
            gaps=file.gaps() if settings.show_missing else [],
            lcov=b"" if settings.skip_empty and not file.hits else lcov.record(file, source_lines).encode(),
            json=self._json.entry(file).encode(),
            page=html.draw(file, facts.markup, notes, page_name, settings),
        )


def _tally(files: dict[str, FileReport]) -> Tally:
    return Tally({label: file.for_gates() for label, file in files.items()}, msgspec.msgpack.encode(files[WHOLE].lines))


def _file_reports(entry: Entry, facts: Facts) -> dict[str, FileReport]:
    """Joins a source's facts with its arcs under each label."""
    statements, excluded, no_branch = set(facts.statements), set(facts.excluded), set(facts.no_branch)
    branches = {(start, end) for start, end, _ in facts.branches}
    regions = [Region(kind, name, start, set(lines)) for kind, name, start, lines in facts.regions]
    first_lines = dict(facts.first_lines)
    length = facts.markup.removesuffix("\n").count("\n") + 1
    files = {}
    for label, packed in entry.arcs.items():
        ran, traced = facts.ran.get(label) or _translate(list(unpack(packed)), facts, first_lines)
        taken = branches.intersection(traced)
        missed = {(start, end) for start, end in branches - taken if start not in no_branch and end not in excluded}
        executed = statements.intersection(ran)
        lines = Lines(statements, executed, excluded, no_branch, first_lines, branches, taken, missed, regions)
        files[label] = FileReport(entry.name, lines, region_kinds=facts.region_kinds, length=length)
    return files


def _translate(arcs: list[Arc], facts: Facts, first: dict[int, int]) -> tuple[Iterable[int], Iterable[Arc]]:
    """From the lines that the interpreter reported to the statements and branches that they belong to."""
    lines = {first.get(line, line) for line in set(chain.from_iterable(arcs))}
    either_sign = first | {-line: -start for line, start in first.items()}
    forks, jumps = {start for start, _, _ in facts.branches}, dict(facts.jumps)
    taken = {arc for arc in arcs if first.get(arc[0], arc[0]) in forks}
    # Twice, as coverage.py does: a jump within a long `with` header shows only between first lines.
    for _ in range(2):
        moved = filter(None, (jumps.get(arc, arc) for arc in taken))
        taken = {(either_sign.get(start, start), either_sign.get(end, end)) for start, end in moved}
        taken = {arc for arc in taken if arc[0] != arc[1]}
    return lines, taken


class _Pages:
    """Writes the HTML folder. A page links to the next one, so it is held back until that is known."""

    def __init__(self, path: str, settings: Settings) -> None:
        self._path = path
        self._folder = html.Folder(settings)
        self._previous = html.INDEX
        self._held: tuple[str, html.Page] | None = None
        os.makedirs(path, exist_ok=True)

    def add(self, name: str, page: html.Page) -> None:
        self._folder.add(page)
        if page.title:
            self._write_held(following=page.link)
            self._held = name, page

    def finish(self) -> None:
        self._write_held(following=html.INDEX)
        for name, content in self._folder.shared_files():
            _write(self._path, name, content)

    def _write_held(self, following: str) -> None:
        if self._held:
            name, page = self._held
            _write(self._path, name, self._folder.page(page, self._previous, following))
            self._previous = page.link


class _Output:
    """A file that is being written, and that is named in any error."""

    def __init__(self, folder: str, name: str) -> None:
        self._path = f"{folder}{os.sep}{name}"
        self._file: IO[bytes] = _try(self._path, open, self._path, "wb", _BUFFER)

    def write(self, content: bytes) -> None:
        _try(self._path, self._file.write, content)

    def close(self) -> None:
        _try(self._path, self._file.close)


def _write(folder: str, name: str, content: bytes) -> None:
    path = f"{folder}{os.sep}{name}"
    descriptor = _try(path, os.open, path, _WRITE_FLAGS, 0o666)
    try:
        _try(path, write_all, descriptor, content)
    finally:
        _try(path, os.close, descriptor)


def _try(path: str, call: Callable[..., Any], *arguments: object) -> Any:
    try:
        return call(*arguments)
    except OSError as error:
        raise EvidenceError(f"Cannot write {path}: {error.strerror}.") from None
