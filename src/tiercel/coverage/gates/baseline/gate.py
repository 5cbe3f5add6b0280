"""The baseline gate. It fails a run whose ratios fall, or that has a breach: a way to raise them without a test."""

from __future__ import annotations

import ast
import hashlib
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tiercel import git
from tiercel.agent import log
from tiercel.coverage.gates.baseline.record import Baseline
from tiercel.coverage.gates.gaps import where_to_start
from tiercel.coverage.gates.inputs import METRICS, MergedCoverage
from tiercel.coverage.gates.scope import PathSet, Scope, measured_sources
from tiercel.coverage.gates.threshold import judge_ratio
from tiercel.coverage.report import spans, total
from tiercel.evidence.gate import Gate, Note
from tiercel.ratio import Ratio
from tiercel.tree import relative
from tiercel.words import plural

_NAME = "baseline"
_CONSTANT_TEST = re.compile(r"(while|if) (True|1|False|0):")
_ACCEPT = ("if meant", "commit it, run `tiercel baseline accept`, and commit the new record")


def baseline_gate(baseline: Baseline, scope: Scope, coverage: MergedCoverage) -> Gate:
    """Judges the ratios if all of the baseline's domains ran, and looks for breaches in any that did."""
    domains = baseline.selection(coverage.workspace)
    present = baseline.of_files(lambda name: not coverage.workspace.absence.explains(name))
    why_not = scope.why_not(domains)
    if not why_not and baseline.files and not present.files:
        why_not = "none of its files is in this tree"
    found = list(breaches(baseline, coverage, [name for name in domains if name in scope.whole]))
    notes: list[Note] = [("breach", breach) for breach in found]
    parts = []
    if found:
        notes.append(_ACCEPT)
        parts.append(f"{plural(len(found), 'change')} to what is counted")
    if why_not and found:
        return Gate(_NAME, False, f"{parts[0]}; its ratios were not applied: {why_not}", tuple(notes))
    if why_not:
        return Gate(_NAME, None, f"not applied: {why_not}")
    if len(present.files) < len(baseline.files):
        baseline = present
        parts.append("of the files in this tree")
    files = measured_sources(coverage.workspace, domains).of(coverage.files)
    passed = not found
    starts: tuple[Note, ...] = ()
    for metric in METRICS:
        ratios: dict[str, Ratio] = {name: getattr(counts, metric) for name, counts in files.items()}
        gate = judge_ratio(_NAME, baseline.threshold(metric), total(ratios.values()), metric, called="accepted")
        parts.append(gate.text)
        if not gate.passed:
            passed = False
            now = {name: _missing(ratio) for name, ratio in ratios.items()}
            before = {name: _missing(getattr(file, metric)) for name, file in baseline.files.items()}
            worse = {name: count for name, count in now.items() if count > before.get(name, 0)}
            starts = starts or where_to_start(worse or now, metric, coverage)
    return Gate(_NAME, passed, "; ".join(parts), (*notes, *starts))


def _missing(ratio: Ratio) -> int:
    return ratio.total - ratio.covered


def breaches(baseline: Baseline, coverage: MergedCoverage, domains: list[str]) -> Iterator[str]:
    """Describes each breach in the sources of these domains, and in what was counted but is now in no domain."""
    if not domains:
        return
    workspace = coverage.workspace
    sources = measured_sources(workspace, domains)
    watched = measured_sources(workspace, baseline.selection(workspace))
    omitted = [name for name in coverage.measured.omitted if name in sources]
    yield from _omission_breaches(baseline, workspace.root, omitted)
    if workspace.config.coverage.scope == "loaded" and baseline.scope != "loaded":
        yield 'pyproject.toml: coverage.scope is now "loaded", so a file that no test loads is not counted'
    for source in baseline.sources:
        if source not in watched and (workspace.root / source).exists() and not workspace.absence.explains(source):
            yield f"{source} is no longer among the sources"
    accounted = {*sources.of(coverage.files), *omitted}
    lost = [name for name in baseline.files if name not in accounted and (name in sources or name not in watched)]
    vanished = {name for name in lost if not os.path.lexists(workspace.root / name)}
    yield from (f"{name} is still in the tree, but gone from the report" for name in lost if name not in vanished)
    all_sources = measured_sources(workspace, workspace.domains)
    for old, new in _renames(workspace.root, baseline.commit, vanished):
        if new not in coverage.files and (new in sources or new not in all_sources):
            yield f"{old} was moved to {new}, which is not in the report"
    accepted = {pattern for known in baseline.exclusions.values() for pattern in known}
    for root, now in exclusion_patterns(coverage, domains).items():
        for pattern in now:
            if pattern not in baseline.exclusions.get(root, accepted):
                yield f"the coverage.py settings in {root}/ have a new exclusion pattern: {pattern}"
    yield from _exclusion_breaches(baseline, coverage, sources, vanished)


def exclusion_patterns(coverage: MergedCoverage, domains: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The patterns that exclude lines and branches, for each root of these domains."""
    workspace = coverage.workspace
    roots = {relative(os.path.realpath(domain.root), workspace.root) for domain in workspace.measured(domains)}
    by_root = coverage.measured.exclusions
    return {
        root: tuple(sorted({*by_root[root].exclude, *by_root[root].partial})) for root in sorted(roots & by_root.keys())
    }


def _omission_breaches(baseline: Baseline, root: Path, omitted: list[str]) -> Iterator[str]:
    new = [name for name in omitted if name not in baseline.omitted]
    # A generated file that git ignores, such as _version.py, is in no commit and so in no baseline.
    ignored = ignored_by_git(root) if new else ()
    yield from (f"{name} is newly omitted" for name in new if name not in ignored or name in baseline.files)
    for name in omitted:
        if name in baseline.omitted and not is_blob(root / name, baseline.omitted[name]):
            yield f"{name} is omitted, and its content changed"


def ignored_by_git(root: Path) -> PathSet:
    names = git.files(root, "--others", "--ignored", "--exclude-standard", "--directory") or ()
    return PathSet(root, (root / name for name in names))


def blob_id(content: bytes, like: str) -> str:
    """git's id for this content, by the same hash function as the object id `like`."""
    algorithm = "sha1" if len(like) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def is_blob(path: Path, id: str) -> bool:
    """Whether a file has the content of this git object, with either kind of line ending."""
    content = path.read_bytes()
    plain = content.replace(b"\r\n", b"\n")
    forms = (content, plain, plain.replace(b"\n", b"\r\n"))
    return any(blob_id(form, id) == id for form in forms)


def _renames(root: Path, commit: str, vanished: Collection[str]) -> Iterator[tuple[str, str]]:
    """The old and new names of the vanished files that git sees as renamed, if this clone has the commit."""
    options = ("--find-renames", "-l0", "--diff-filter=R", "--name-status", "-z", "--relative", "--no-ext-diff")
    words = (git.ask(root, "diff", *options, commit, "--") or "").split("\0") if vanished else []
    yield from ((old, new) for old, new in zip(words[1::3], words[2::3], strict=True) if old in vanished)


def _exclusion_breaches(
    baseline: Baseline, coverage: MergedCoverage, sources: PathSet, vanished: Collection[str]
) -> Iterator[str]:
    """Newly excluded code. Code is known by its text, so it may move, even out of a file that has vanished."""
    moved = Counter(code for name in vanished for code in baseline.files[name].excluded)
    for name in sources.of(coverage.files):
        allowed = Counter(baseline.files[name].excluded) if name in baseline.files else moved
        now, new = excluded_code(coverage, name), set()
        for line, code in now.items():
            if allowed[code] > 0:
                allowed[code] -= 1
            else:
                new.add(line)
        if new and (new := new - inert_lines(coverage.text(name))):
            where = spans(new, coverage.lines(name).statements)
            yield f"{name} has newly excluded code at {where}: {now[min(new)][:80]}"


def excluded_code(coverage: MergedCoverage, name: str) -> dict[int, str]:
    """The text of each statement that is excluded, or whose branches are, by its first line."""
    lines = coverage.lines(name)
    excused = {lines.first_lines.get(line, line) for line in lines.no_branch} & {start for start, _ in lines.branches}
    firsts = {lines.first_lines.get(line, line) for line in lines.excluded}
    found = {}
    rows = coverage.text(name).split("\n") if excused or firsts else []
    for first in sorted(excused | firsts):
        last = first
        while lines.first_lines.get(last + 1) == first:
            last += 1
        code = " ".join(" ".join(rows[first - 1 : last]).split())
        if code[:1] not in ("", "#") and (first in firsts or not _CONSTANT_TEST.match(code)):
            found[first] = code
    return found


def inert_lines(text: str) -> set[int]:
    """Lines that hold nothing to test: docstrings, functions whose body is `...`, declarations for type checkers."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        log.debug("a file cannot be parsed, so all of its excluded lines count: %s", error)
        return set()
    found: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            found.add(node.lineno)
            found.update(line for inner in node.body for line in _declared(inner))
        elif isinstance(node, ast.stmt) and _is_stub(node):
            found.update(_lines_of(node))
    return found


def _is_stub(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return all(map(_is_stub, node.body))
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _declared(node: ast.stmt) -> Iterator[int]:
    """The lines that only declare. A function with a body does more: with TYPE_CHECKING set, it runs unmeasured."""
    if isinstance(node, ast.ClassDef | ast.If):
        yield from range(_lines_of(node).start, node.body[0].lineno)
        yield from (line for inner in (*node.body, *getattr(node, "orelse", ())) for line in _declared(inner))
    elif not hasattr(node, "body") and not isinstance(node, ast.Expr | ast.Match | ast.Return):
        yield from _lines_of(node)


def _lines_of(node: ast.stmt) -> range:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)
