"""The patch gate: a floor on the statements that a change touched."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tiercel import git
from tiercel.agent.cov_config import FILES
from tiercel.changes.history import base
from tiercel.changes.lines import edits
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.coverage.gates.floors import against
from tiercel.coverage.gates.gaps import touched
from tiercel.coverage.gates.gate import Gate, counted, spans
from tiercel.coverage.gates.reading import Area, Reading, measured_area, own_area, source_text, total
from tiercel.coverage.gates.scope import Scope
from tiercel.coverage.measured import Lines
from tiercel.errors import TiercelError
from tiercel.ratio import Ratio
from tiercel.tree import above, relative
from tiercel.words import some

_PYTHON = (".py", ".pyw")
_ALONE = r"""(?<![^\s,="'])(\./)?{}(?![^\s,"'])"""
_TOOLING = ("setup.py", "noxfile.py", "dodo.py", "conftest.py")


class Change:
    """The lines that differ from a base. Taken before the tests run: the merge proves that no source changed since."""

    def __init__(self, workspace: Workspace, ref: str | None) -> None:
        if ref == "":
            raise TiercelError("--base is empty. Give it a branch, a tag or a commit, such as origin/main.")
        self.root = workspace.root
        self.ref = ref or "HEAD"
        self.commit = base(self.root, ref)
        sources = own_area(workspace, workspace.domains)
        self._texts = cache(self._before_and_now)
        self.edits = edits(
            self.root, self.commit, lambda name: name in sources or name.endswith(_PYTHON) or _has_settings(name)
        )

    def within(self, lines_of: Callable[[str], Lines], files: Container[str]) -> dict[str, set[int]]:
        """The changed lines of these files. A statement that lost a line from its middle has changed too."""
        found = {}
        for name, edit in self.edits.items():
            if name in files:
                first = lines_of(name).first_lines
                found[name] = edit.lines | {cut for cut in edit.cuts if first.get(cut, 0) == first.get(cut + 1)}
        return found

    def added(self, patterns: Sequence[str], named: Sequence[str] = ()) -> str | None:
        """One of these patterns of coverage.py's that it wrote into a settings file, or into one of the `named`."""
        texts = self._texts(tuple(named))
        for pattern in patterns:
            alone = re.compile(_ALONE.format(re.escape(pattern.replace("\\", ""))))
            if any(alone.search(now) and not alone.search(before) for before, now in texts):
                return pattern
        return None

    def _before_and_now(self, named: tuple[str, ...]) -> list[list[str]]:
        """The text of each settings file that may have changed. Without backslashes, which TOML may double."""
        inside = {name for name in named if not name.startswith("../")}
        texts = (
            (git.ask(self.root, "cat-file", "blob", f"{self.commit}:./{name}") or "", source_text(self.root / name))
            for name in {*filter(_has_settings, self.edits), *(inside - git.ignored(self.root, inside))}
        )
        return [[text.replace("\\", "") for text in both] for both in texts]


def _has_settings(name: str) -> bool:
    return posixpath.basename(name) in FILES


class _Row(NamedTuple):
    name: str
    text: str
    ratio: Ratio = Ratio()
    unknown: bool = False
    """Whether it may hold changed statements that nothing measured."""


def patch_gate(
    workspace: Workspace,
    scope: Scope,
    change: Change,
    floor: Fraction | None,
    reading: Reading | None,
    tests: Collection[Path],
) -> Gate:
    """`tests` are the test files and folders that lie among the sources. With no floor it only reports."""
    rows = sorted(_Rows(workspace, scope, change, reading, tests))
    ratio = total(row.ratio for row in rows)
    noun = "changed statements"
    if not ratio.total:
        gate = Gate("patch", True, f"N/A, as no statement changed since {change.ref}")
    elif floor is None:
        gate = Gate("patch", True, counted(ratio, noun))
    else:
        gate = against("patch", floor, ratio, noun)
    if unknown := [row.name for row in rows if row.unknown]:
        rest = f"; of the rest, {gate.text}" if ratio.total else ""
        gate = Gate("patch", False, f"{some(unknown, 1)} changed, and this run did not measure that{rest}")
    if floor is None:
        gate = Gate("patch", None, f"{gate.text}; not applied: the table sets no gates.patch")
    return structs.replace(gate, notes=tuple(("changed", f"{row.name}: {row.text}") for row in rows))


class _Rows:
    def __init__(
        self, workspace: Workspace, scope: Scope, change: Change, reading: Reading | None, tests: Collection[Path]
    ) -> None:
        self._workspace = workspace
        self._change = change
        self._reading = reading
        root, domains = workspace.root, workspace.domains.values()
        self._measured = measured_area(workspace, scope.domains if reading else ())
        self._sources = own_area(workspace, workspace.domains)
        self._owners = {relative(top, root): domain.name for domain in domains for top in domain.sources}
        self._tests = Area(root, tests)
        homes = {root, *(domain.root for domain in domains)}
        self._beside = Area(root, {source.parent for source in workspace.sources} - homes)
        projects = workspace.projects.values()
        others = {
            workspace.tests,
            *(domain.tests for domain in domains),
            *(path for project in projects for path in project.paths),
            *(root / project.delegate.cwd for project in projects if project.delegate),
            *(home / docs for home in homes for docs in ("docs", "doc")),
            *workspace.exclude,
            *paths.expand(root, workspace.table.gates.not_sources, "gates.not-sources"),
        }
        self._others = Area(root, filter(None, others - homes))

    def __iter__(self) -> Iterator[_Row]:
        known = self._change.within(self._reading.lines, self._reading.files) if self._reading else {}
        for name, edit in self._change.edits.items():
            changed = edit.lines
            if self._reading and name in known:
                yield _counted_row(self._reading, self._change, name, known[name])
            elif not self._may_be_code(name):
                continue
            elif name in self._sources:
                yield self._uncounted_row(name) if changed else _Row(name, "N/A, no line was added")
            elif changed and name not in self._others and posixpath.basename(name) not in _TOOLING:
                text = "in no domain's sources. Add it to one, or to gates.not-sources"
                yield _Row(name, text, unknown=name in self._beside or not known)

    def _may_be_code(self, name: str) -> bool:
        if not name.endswith(_PYTHON) or name in self._tests or any(part[0] == "." for part in name.split("/")):
            return False
        path, root = self._workspace.root / name, self._workspace.root
        return not (path.is_symlink() and self._reading and relative(path.resolve(), root) in self._reading.files)

    def _uncounted_row(self, name: str) -> _Row:
        if not self._reading or name not in self._measured:
            owner = next(self._owners[top] for top in (name, *above(name), ".") if top in self._owners)
            return _Row(name, f"not measured. Select {owner} too, or use --changed", unknown=True)
        if name not in self._reading.measured.omitted:
            return _Row(name, "not in the report, since no test loaded it or its folder is left out", unknown=True)
        settings = self._reading.settings(name)
        if new := self._change.added(settings.omit + settings.include, self._reading.measured.named_files):
            return _Row(name, f'omitted, and this change adds the pattern "{new}". Land that alone', unknown=True)
        return _Row(name, "N/A, omitted by coverage.py's settings")


def _counted_row(reading: Reading, change: Change, name: str, changed: set[int]) -> _Row:
    lines = reading.lines(name)
    first = touched(lines, changed)
    statements = first & lines.statements
    missing = statements - lines.executed
    ratio = Ratio(len(statements) - len(missing), len(statements))
    parts = [f"{ratio.covered} of {ratio.total} ({ratio.percent()})" if statements else "N/A, no statement changed"]
    parts += [f"untested: {spans(missing, lines.statements)}"] if missing else []
    parts += [f"excluded: {spans(excluded)}"] if (excluded := first & lines.excluded) else []
    if new := excluded and change.added(reading.settings(name).exclude, reading.measured.named_files):
        parts.append(f'this change adds the exclusion pattern "{new}". Land that alone')
    return _Row(name, "; ".join(parts), ratio, unknown=bool(new))
