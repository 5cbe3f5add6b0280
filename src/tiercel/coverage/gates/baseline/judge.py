"""Holds a run against the baseline: its exact ratios, and everything that could raise them without a test."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tiercel import git
from tiercel.config.pruning import why_absent
from tiercel.coverage.gates.baseline.excluded import excluded, inert
from tiercel.coverage.gates.baseline.record import Record
from tiercel.coverage.gates.floors import against, where_to_start
from tiercel.coverage.gates.gate import Gate, Note, spans
from tiercel.coverage.gates.reading import NOUNS, Area, Reading, measured_area, total
from tiercel.coverage.gates.scope import Scope
from tiercel.ratio import Ratio
from tiercel.tree import relative
from tiercel.words import plural

_NAME = "baseline"
_ACCEPT = ("if meant", "commit it, run `tiercel baseline accept`, and commit the new record")


def baseline_gate(record: Record, scope: Scope, reading: Reading) -> Gate:
    """The ratios need all of the record's domains. A breach shows in any of them, so `--changed` cannot slip one by."""
    domains = record.selection(reading.workspace)
    here = record.of_files(lambda name: not why_absent(reading.workspace.table, name))
    why_not = scope.why_not(domains) or ("none of its files is in this tree" if record.files and not here.files else "")
    found = list(breaches(record, reading, [name for name in domains if name in scope.whole]))
    notes: list[Note] = [*(("breach", one) for one in found), *[_ACCEPT] * bool(found)]
    parts = [f"{plural(len(found), 'change')} to what is counted"] if found else []
    if why_not:
        text = "; ".join([*parts, f"{'its ratios were ' * bool(found)}not applied: {why_not}"])
        return Gate(_NAME, False if found else None, text, tuple(notes))
    if len(here.files) < len(record.files):
        record = here
        parts.append("of the files in this tree")
    files = measured_area(reading.workspace, domains).of(reading.files)
    passed = not found
    starts: tuple[Note, ...] = ()
    for noun in NOUNS:
        ratios: dict[str, Ratio] = {name: getattr(counts, noun) for name, counts in files.items()}
        gate = against(_NAME, record.floor(noun), total(ratios.values()), noun, called="accepted")
        parts.append(gate.text)
        if not gate.passed:
            passed = False
            now = {name: _missing(ratio) for name, ratio in ratios.items()}
            before = {name: _missing(getattr(file, noun)) for name, file in record.files.items()}
            worse = {name: count for name, count in now.items() if count > before.get(name, 0)}
            starts = starts or where_to_start(worse or now, noun, reading)
    return Gate(_NAME, passed, "; ".join(parts), (*notes, *starts))


def _missing(ratio: Ratio) -> int:
    return ratio.total - ratio.covered


def breaches(record: Record, reading: Reading, domains: list[str]) -> Iterator[str]:
    """In the sources of these domains, and in whatever was counted and is now in no domain's."""
    if not domains:
        return
    workspace = reading.workspace
    area, kept = measured_area(workspace, domains), measured_area(workspace, record.selection(workspace))
    omitted = [name for name in reading.measured.omitted if name in area]
    yield from _omissions(record, workspace.root, omitted)
    if workspace.table.coverage.scope == "loaded" and record.scope != "loaded":
        yield 'pyproject.toml: coverage.scope is now "loaded", so a file that no test loads is not counted'
    for source in record.sources:
        if source not in kept and (workspace.root / source).exists() and not why_absent(workspace.table, source):
            yield f"{source} is no longer among the sources"
    accounted = {*area.of(reading.files), *omitted}
    lost = [name for name in record.files if name not in accounted and (name in area or name not in kept)]
    vanished = {name for name in lost if not os.path.lexists(workspace.root / name)}
    yield from (f"{name} is still in the tree, but gone from the report" for name in lost if name not in vanished)
    every = measured_area(workspace, workspace.domains)
    for old, new in _moves(workspace.root, record.commit, vanished):
        if new not in reading.files and (new in area or new not in every):
            yield f"{old} was moved to {new}, which is not in the report"
    accepted = {pattern for known in record.exclusions.values() for pattern in known}
    for root, now in patterns(reading, domains).items():
        for pattern in (one for one in now if one not in record.exclusions.get(root, accepted)):
            yield f"the coverage.py settings in {root}/ have a new exclusion pattern: {pattern}"
    yield from _exclusions(record, reading, area, vanished)


def patterns(reading: Reading, domains: Iterable[str]) -> dict[str, tuple[str, ...]]:
    workspace = reading.workspace
    roots = {relative(os.path.realpath(domain.root), workspace.root) for domain in workspace.measured(domains)}
    found = reading.measured.exclusions
    return {root: tuple(sorted({*one.exclude, *one.partial})) for root, one in sorted(found.items()) if root in roots}


def _omissions(record: Record, root: Path, omitted: list[str]) -> Iterator[str]:
    new = [name for name in omitted if name not in record.omitted]
    # A generated file that git ignores, such as _version.py, is in no commit and so in no record.
    ignored = ignored_by_git(root) if new else ()
    yield from (f"{name} is newly omitted" for name in new if name not in ignored or name in record.files)
    for name in omitted:
        if name in record.omitted and not is_blob(root / name, record.omitted[name]):
            yield f"{name} is omitted, and its content changed"


def ignored_by_git(root: Path) -> Area:
    names = git.files(root, "--others", "--ignored", "--exclude-standard", "--directory") or ()
    return Area(root, (root / name for name in names))


def blob_id(content: bytes, like: str) -> str:
    """By the hash function of the object id `like`."""
    algorithm = "sha1" if len(like) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def is_blob(path: Path, id: str) -> bool:
    """git may check a file out with other line endings than it keeps."""
    content = path.read_bytes()
    plain = content.replace(b"\r\n", b"\n")
    forms = (content, plain, plain.replace(b"\n", b"\r\n"))
    return any(blob_id(form, id) == id for form in forms)


def _moves(root: Path, commit: str, vanished: Collection[str]) -> Iterator[tuple[str, str]]:
    """Those that git takes for renamed since the record's commit, if this clone has it."""
    options = ("--find-renames", "-l0", "--diff-filter=R", "--name-status", "-z", "--relative", "--no-ext-diff")
    words = (git.ask(root, "diff", *options, commit, "--") or "").split("\0") if vanished else []
    yield from ((old, new) for old, new in zip(words[1::3], words[2::3], strict=True) if old in vanished)


def _exclusions(record: Record, reading: Reading, area: Area, vanished: Collection[str]) -> Iterator[str]:
    moved = Counter(code for name in vanished for code in record.files[name].excluded)
    for name in area.of(reading.files):
        allowed = Counter(record.files[name].excluded) if name in record.files else moved
        now, new = excluded(reading, name), set()
        for line, code in now.items():
            if allowed[code] > 0:
                allowed[code] -= 1
            else:
                new.add(line)
        if new and (new := new - inert(reading.text(name))):
            where = spans(new, reading.lines(name).statements)
            yield f"{name} has newly excluded code at {where}: {now[min(new)][:80]}"
