"""The patch gate, which sets a threshold on the statements that a change touched."""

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
from tiercel.agent import log
from tiercel.agent.cov_config import FILES
from tiercel.changes.history import base
from tiercel.changes.lines import edits
from tiercel.config import paths
from tiercel.config.model import Workspace
from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.gates.scope import PathSet, Scope, measured_sources, own_sources
from tiercel.coverage.gates.threshold import judge_ratio
from tiercel.coverage.measured import Lines
from tiercel.coverage.report import counted, source_text, spans, total, touched
from tiercel.errors import TiercelError
from tiercel.evidence.gate import Gate
from tiercel.ratio import Ratio
from tiercel.tree import above, relative
from tiercel.words import some

_PYTHON = (".py", ".pyw")
_WHOLE_WORD = r"""(?<![^\s,="'])(\./)?{}(?![^\s,"'])"""
_TOOLING = ("setup.py", "noxfile.py", "dodo.py", "conftest.py")


class Change:
    """The lines that differ from a base commit. It is read before the tests run; the merge checks for later edits."""

    def __init__(self, workspace: Workspace, ref: str | None) -> None:
        if ref == "":
            raise TiercelError("--base is empty. Give it a branch, a tag or a commit, such as origin/main.")
        self.workspace, self.root = workspace, workspace.root
        self.ref = ref or "HEAD"
        self.commit = base(self.root, ref)
        self.sources = sources = own_sources(workspace, workspace.domains)
        self._texts = cache(self._settings_texts)
        self.edits = edits(
            self.root, self.commit, lambda name: name in sources or name.endswith(_PYTHON) or _has_settings(name)
        )
        log.debug("%d files differ from %s, which is the commit %s", len(self.edits), self.ref, self.commit)

    def within(self, lines_of: Callable[[str], Lines], files: Container[str]) -> dict[str, set[int]]:
        """The changed lines of these files. A statement that lost a line from its middle has changed too."""
        found = {}
        for name, edit in self.edits.items():
            if name in files:
                first = lines_of(name).first_lines
                found[name] = edit.lines | {cut for cut in edit.cuts if first.get(cut, 0) == first.get(cut + 1)}
        return found

    def added_pattern(self, patterns: Sequence[str], named: Sequence[str] = ()) -> str | None:
        """The first of these patterns that the change adds to coverage.py's settings files, or to the `named` files."""
        texts = self._texts(tuple(named))
        for pattern in patterns:
            word = re.compile(_WHOLE_WORD.format(re.escape(pattern.replace("\\", ""))))
            if any(word.search(now) and not word.search(before) for before, now in texts):
                return pattern
        return None

    def _settings_texts(self, named: tuple[str, ...]) -> list[list[str]]:
        """Both texts of each settings file that may have changed, without backslashes, which TOML may double."""
        inside = {name for name in named if not name.startswith("../")}
        texts = (
            (git.ask(self.root, "cat-file", "blob", f"{self.commit}:./{name}") or "", source_text(self.root / name))
            for name in {*filter(_has_settings, self.edits), *(inside - git.ignored(self.root, inside))}
        )
        return [[text.replace("\\", "") for text in both] for both in texts]


def _has_settings(name: str) -> bool:
    return posixpath.basename(name) in FILES


class _Row(NamedTuple):
    """What the gate says about one changed file."""

    name: str
    text: str
    ratio: Ratio = Ratio()
    unmeasured: bool = False
    """Whether it may hold changed statements that nothing measured."""


def patch_gate(
    change: Change, threshold: Fraction | None, scope: Scope, coverage: MergedCoverage | None, tests: Collection[Path]
) -> Gate:
    """Judges the changed statements, or without a threshold only reports them. `tests` are those among the sources."""
    rows = sorted(_Rows(change, scope, coverage, tests))
    ratio = total(row.ratio for row in rows)
    noun = "changed statements"
    if not ratio.total:
        gate = Gate("patch", True, f"N/A, as no statement changed since {change.ref}")
    elif threshold is None:
        gate = Gate("patch", True, counted(ratio, noun))
    else:
        gate = judge_ratio("patch", threshold, ratio, noun)
    if unmeasured := [row.name for row in rows if row.unmeasured]:
        rest = f"; of the rest, {gate.text}" if ratio.total else ""
        gate = Gate("patch", False, f"{some(unmeasured, 1)} changed, and this run did not measure that{rest}")
    if threshold is None:
        gate = Gate("patch", None, f"{gate.text}; not applied: the table sets no gates.patch")
    return structs.replace(gate, notes=tuple(("changed", f"{row.name}: {row.text}") for row in rows))


class _Rows:
    """Yields a row for each changed file that may hold code to test."""

    def __init__(self, change: Change, scope: Scope, coverage: MergedCoverage | None, tests: Collection[Path]) -> None:
        workspace = change.workspace
        self._change = change
        self._coverage = coverage
        root, domains = workspace.root, workspace.domains.values()
        self._measured = measured_sources(workspace, scope.domains if coverage else ())
        self._domain_of = {relative(top, root): domain.name for domain in domains for top in domain.sources}
        self._tests = PathSet(root, tests)
        homes = {root, *(domain.root for domain in domains)}
        self._beside_sources = PathSet(root, {source.parent for source in workspace.sources} - homes)
        projects = workspace.projects.values()
        others = {
            *workspace.test_folders,
            *(path for project in projects for path in project.places),
            *(home / docs for home in homes for docs in ("docs", "doc")),
            *workspace.exclude,
            *paths.expand(root, workspace.config.gates.not_sources, "gates.not-sources", workspace.absence.generated),
        }
        self._not_sources = PathSet(root, filter(None, others - homes))

    def __iter__(self) -> Iterator[_Row]:
        known = self._change.within(self._coverage.lines, self._coverage.files) if self._coverage else {}
        for name, edit in self._change.edits.items():
            changed = edit.lines
            if self._coverage and name in known:
                yield _counted_row(self._coverage, self._change, name, known[name])
            elif not self._may_be_code(name):
                continue
            elif name in self._change.sources:
                yield self._uncounted_row(name) if changed else _Row(name, "N/A, no line was added")
            elif changed and name not in self._not_sources and posixpath.basename(name) not in _TOOLING:
                text = "in no domain's sources. Add it to one, or to gates.not-sources"
                yield _Row(name, text, unmeasured=name in self._beside_sources or not known)

    def _may_be_code(self, name: str) -> bool:
        if not name.endswith(_PYTHON) or name in self._tests or any(part[0] == "." for part in name.split("/")):
            return False
        path, root = self._change.root / name, self._change.root
        return not (path.is_symlink() and self._coverage and relative(path.resolve(), root) in self._coverage.files)

    def _uncounted_row(self, name: str) -> _Row:
        if not self._coverage or name not in self._measured:
            owner = next(self._domain_of[top] for top in (name, *above(name), ".") if top in self._domain_of)
            return _Row(name, f"not measured. Select {owner} too, or use --changed", unmeasured=True)
        if name not in self._coverage.measured.omitted:
            return _Row(name, "not in the report, since no test loaded it or its folder is left out", unmeasured=True)
        settings = self._coverage.exclusions(name)
        if new := self._change.added_pattern(settings.omit + settings.include, self._coverage.measured.named_files):
            return _Row(name, f'omitted, and this change adds the pattern "{new}". Land that alone', unmeasured=True)
        return _Row(name, "N/A, omitted by coverage.py's settings")


def _counted_row(coverage: MergedCoverage, change: Change, name: str, changed: set[int]) -> _Row:
    lines = coverage.lines(name)
    first = touched(lines, changed)
    statements = first & lines.statements
    missing = statements - lines.executed
    ratio = Ratio(len(statements) - len(missing), len(statements))
    parts = [f"{ratio.covered} of {ratio.total} ({ratio.percent()})" if statements else "N/A, no statement changed"]
    if missing:
        parts.append(f"untested: {spans(missing, lines.statements)}")
    if excluded := first & lines.excluded:
        parts.append(f"excluded: {spans(excluded)}")
    if new := excluded and change.added_pattern(coverage.exclusions(name).exclude, coverage.measured.named_files):
        parts.append(f'this change adds the exclusion pattern "{new}". Land that alone')
    return _Row(name, "; ".join(parts), ratio, unmeasured=bool(new))
