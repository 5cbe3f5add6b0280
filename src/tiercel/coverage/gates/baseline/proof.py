"""Makes a baseline from a run, and checks a stored one against git and a fresh run."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator

import msgspec

from tiercel import git
from tiercel.changes.history import changed_paths, locate
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.model import Workspace
from tiercel.coverage.gates.baseline.gate import blob_id, excluded_code, exclusion_patterns, ignored_by_git, is_blob
from tiercel.coverage.gates.baseline.record import FORMAT, Baseline, BaselineFile
from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.gates.scope import PathSet, measured_sources, own_sources
from tiercel.errors import TiercelError
from tiercel.snapshot import Snapshot
from tiercel.tree import relative

_PROSE = (".md", ".rst", ".adoc")


def take(coverage: MergedCoverage, commit: str, domains: tuple[str, ...] | None) -> Baseline:
    workspace, measured = coverage.workspace, coverage.measured
    chosen = domains or workspace.code_domains
    return Baseline(
        format=FORMAT,
        generator="tiercel",
        commit=commit,
        domains=domains,
        statements=measured.statements,
        branches=measured.branches,
        scope=workspace.config.coverage.scope,
        sources=tuple(measured_sources(workspace, chosen).tops),
        exclusions=exclusion_patterns(coverage, chosen),
        omitted=_blobs(workspace, commit, measured.omitted),
        files={
            name: BaselineFile(
                counts.statements, counts.branches, counts.digest, tuple(excluded_code(coverage, name).values())
            )
            for name, counts in measured.files.items()
        },
    )


def _blobs(workspace: Workspace, commit: str, names: Iterable[str]) -> dict[str, str]:
    """The blob id of each file that git does not ignore. In a submodule or behind a filter, that of its bytes."""
    outside = ignored_by_git(workspace.root)
    ids = {entry.partition("\t")[2]: entry.split()[1] for entry in git.files(workspace.root, "--stage") or ()}
    found = {}
    for name in (name for name in names if name not in outside):
        path = workspace.root / name
        found[name] = ids[name] if name in ids and is_blob(path, ids[name]) else blob_id(path.read_bytes(), commit)
    return found


def tracked_files(workspace: Workspace) -> Snapshot:
    """The files that git tracks, except Tiercel's outputs."""
    return Snapshot(workspace.root, _tracked_names(workspace))


def changed_during_run(workspace: Workspace, before: Snapshot) -> list[str]:
    """The files that were edited, or that git began or ceased to track, since `tracked_files` gave `before`."""
    return sorted({*before.with_other_content(before.files), *(before.files.keys() ^ _tracked_names(workspace))})


def _tracked_names(workspace: Workspace) -> list[str]:
    outputs = PathSet(workspace.root, workspace.outputs)
    return [name for name in git.files(workspace.root, "--cached", "--recurse-submodules") or () if name not in outputs]


def head(workspace: Workspace) -> str:
    locate(workspace.root)
    if commit := git.commit(workspace.root):
        return commit
    raise TiercelError("A baseline names the commit that it was taken on, and this repository has none. Commit first.")


def changed_since(workspace: Workspace, commit: str) -> list[str]:
    """The workspace's files that differ from a commit, except the baseline and what runs leave behind."""
    root = workspace.root
    record = relative(root / str(workspace.config.gates.baseline), root)
    outputs = PathSet(root, workspace.outputs)
    names = [name for name in changed_paths(root, commit) if name != record and not name.startswith("../")]
    untracked = set(git.files(root, "--others", "--exclude-standard") or ()) if names else set()
    leftovers = {name for name in untracked if name in outputs or is_tool_path(name)}
    return [name for name in names if name not in leftovers and not (name in outputs and not name.endswith(".py"))]


def history_problems(workspace: Workspace, record: Baseline) -> Iterator[str]:
    """Why the baseline's commit cannot stand for the present code."""
    root, short = workspace.root, record.commit[:12]
    if git.ask(root, "merge-base", "--is-ancestor", record.commit, "HEAD") is None:
        if git.is_shallow(root):
            raise TiercelError(f"This clone is too shallow to hold the baseline's {short}. Run: git fetch --unshallow")
        yield f"{workspace.config.gates.baseline} is of the commit {short}, which is not an ancestor of HEAD"
        return
    sources = own_sources(workspace, workspace.domains)
    homes = {root, *(domain.root for domain in workspace.domains.values())}
    folders = {workspace.tests, *(path for project in workspace.projects.values() for path in project.paths)}
    tests = PathSet(root, filter(None, folders - homes))
    docs = PathSet(root, (home / name for home in homes for name in ("docs", "doc")))
    for name in changed_since(workspace, record.commit):
        prose = name.endswith(_PROSE) or (name in docs and posixpath.splitext(name)[1] != ".py")
        if not prose or name in tests or (name in sources and "." not in sources.tops):
            yield f"{name} changed since {short}, where the record was taken, and is not documentation"


def differences(stored: Baseline, fresh: Baseline) -> Iterator[str]:
    """A message for each thing in which the stored baseline is wrong."""
    claimed, found = msgspec.to_builtins(stored), msgspec.to_builtins(fresh)
    for key in claimed:
        if key in ("files", "omitted", "exclusions"):
            for entry in sorted({*claimed[key], *found[key]}):
                if difference := _difference(claimed[key].get(entry), found[key].get(entry)):
                    yield f"The baseline is wrong in {key}: {entry}: {difference}"
        elif difference := _difference(claimed[key], found[key]):
            yield f"The baseline is wrong in {key}: {difference}"


def _difference(claimed: object, found: object) -> str:
    if claimed == found:
        return ""
    if isinstance(claimed, dict) and isinstance(found, dict) and "lines" in claimed:
        key = next(key for key in {**claimed, **found} if claimed.get(key) != found.get(key))
        return f"{key}: {_difference(claimed.get(key), found.get(key))}"
    return f"it records {_brief(claimed)}, and a fresh run gives {_brief(found)}"


def _brief(value: object) -> str:
    if isinstance(value, dict):
        return f"{value['covered']} of {value['total']}" if "covered" in value else "this file"
    return "nothing" if value is None else str(list(value) if isinstance(value, tuple) else value)[:200]
