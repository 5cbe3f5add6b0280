"""What a report shows: each file's statements and branches, all of them or the changed ones."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from tiercel.coverage.gates.gaps import touched
from tiercel.coverage.gates.gate import arrow, spans
from tiercel.coverage.gates.reading import Reading, total
from tiercel.ratio import Ratio
from tiercel.tree import relative, repository

_NOT_TEXT = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def as_text(text: str) -> str:
    """With what no line of XML, Markdown or lcov can hold spelt out."""
    return _NOT_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


class FileSheet(NamedTuple):
    name: str
    hits: dict[int, bool]
    """For each statement, in order, whether it ran."""
    exits: dict[int, dict[int, bool]]
    """For each line with branches, whether each of its destinations counts as covered."""
    excluded: list[int]
    shown: set[int] | None
    """The lines of the source that it speaks of; None for all."""
    missing: str

    @property
    def statements(self) -> Ratio:
        return Ratio(sum(self.hits.values()), len(self.hits))

    @property
    def branches(self) -> Ratio:
        return total(Ratio(sum(ends.values()), len(ends)) for ends in self.exits.values())


class Sheet(NamedTuple):
    files: list[FileSheet]
    title: str
    source: Callable[[str], str]
    repository: str = "."
    """The top folder of the checkout."""
    prefix: str = ""
    """The way from there to the workspace, with its last slash. A forge knows a file by its path from the top."""

    @property
    def statements(self) -> Ratio:
        return total(file.statements for file in self.files)

    @property
    def branches(self) -> Ratio:
        return total(file.branches for file in self.files)

    def packages(self) -> Iterator[Sheet]:
        """One for each folder, titled with its dotted name."""
        by_folder = sorted(self.files, key=lambda file: posixpath.split(file.name))
        for folder, files in groupby(by_folder, lambda file: posixpath.dirname(file.name)):
            yield self._replace(files=list(files), title=folder.replace("/", ".") or ".")


def sheet(reading: Reading, title: str, changed: Mapping[str, set[int]] | None) -> Sheet:
    if changed is None:
        files = [_file(reading, name, None) for name in reading.files]
    else:
        files = [_file(reading, name, changed[name]) for name in reading.files if changed.get(name)]
    top = repository(root := reading.workspace.root)
    return Sheet(files, title, reading.text, str(top), "" if top == root else f"{relative(root, top)}/")


def _file(reading: Reading, name: str, changed: set[int] | None) -> FileSheet:
    lines = reading.lines(name)
    chosen = lines.statements | lines.excluded if changed is None else touched(lines, changed)
    hits = {line: line in lines.executed for line in sorted(lines.statements & chosen)}
    exits: dict[int, dict[int, bool]] = {}
    for start, end in sorted(lines.branches):
        if start in hits and end not in lines.excluded:
            exits.setdefault(start, {})[end] = (start, end) not in lines.missed
    unrun = {line for line, hit in hits.items() if not hit}
    arrows = [
        arrow((start, end))
        for start, ends in exits.items()
        for end, covered in ends.items()
        if not covered and unrun.isdisjoint((start, end))
    ]
    missing = ", ".join(filter(None, [spans(unrun, lines.statements), *arrows]))
    shown = None if changed is None else changed | chosen
    return FileSheet(name, hits, exits, sorted(lines.excluded & chosen), shown, missing)
