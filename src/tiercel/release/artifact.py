"""Assembles `dist/<deploy>/`, which is replaced whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from tiercel import files, git
from tiercel.errors import TiercelError
from tiercel.locks import Lock
from tiercel.release.reports import Found
from tiercel.report.folders import check_ours, guard
from tiercel.report.result import Result
from tiercel.table.model import Workspace
from tiercel.tree import relative, within

FORMAT = 1
MANIFEST = "tiercel-manifest.json"


def tracked(workspace: Workspace) -> list[str]:
    names = git.files(workspace.root, "--cached", "--recurse-submodules")
    if not names:
        raise TiercelError(
            f"An artifact holds the files that git tracks, and it tracks none in {workspace.root}. "
            "Put the workspace in a git repository, and add its files."
        )
    return [name for name in names if not name.startswith("dist/")]


def refuse_untested(workspace: Workspace) -> None:
    """The tests would see an untracked file that the artifact would lack."""
    code = {*workspace.sources, *(path for project in workspace.projects.values() for path in project.paths)}
    code |= set(filter(None, [workspace.tests, *(domain.tests for domain in workspace.domains.values())]))
    outputs = {workspace.coverage_dir, workspace.dist_dir}
    untracked = [
        name
        for name in git.files(workspace.root, "--others", "--exclude-standard") or ()
        if "__pycache__/" not in name and ".egg-info/" not in name and not within(workspace.root / name, outputs)
        if within(workspace.root / name, code) or os.path.basename(name) == "conftest.py"
    ]
    if untracked:
        more = f" and {len(untracked) - 5} more" if len(untracked) > 5 else ""
        raise TiercelError(
            f"git does not track {', '.join(untracked[:5])}{more}, so what ships would not be what was tested. "
            "Add, ignore or remove each."
        )


def refuse_ignored(result: Result, tracked: set[str]) -> None:
    """git ignores these sources, yet they ran. A version file is the exception: a build backend writes it again."""
    ran = [name for name, counts in result.coverage.files.items() if counts[0].covered] if result.coverage else []
    if lacking := [name for name in ran if name not in tracked and Path(name).stem.strip("_") != "version"]:
        raise TiercelError(
            f"The tests ran {', '.join(lacking[:5])}, which git ignores, so the artifact would lack it. Add it to git, "
            "or, if installing the package writes it, list it under `omit` in coverage.py's settings."
        )


def assemble(workspace: Workspace, deploy: str, reports: list[Found]) -> int:
    """Returns how many files the artifact has."""
    target = workspace.dist_dir / deploy
    homes = {found.report.id: f"docs/coverage/{found.report.id}/" for found in reports}
    with files.staging(workspace.dist_dir, guard(workspace)) as staged:
        copier = _Copier(staged)
        for name in tracked(workspace):
            if name != MANIFEST and not name.startswith(tuple(homes.values())):
                copier.copy(workspace.root, name, name)
        with Lock(guard(workspace)):
            for found in reports:
                for name in _report_files(found.folder) if found.folder else ():
                    copier.copy(found.folder or Path(), name, homes[found.report.id] + name)
            manifest = {
                "format": FORMAT,
                "generator": "tiercel",
                "deploy": deploy,
                "commit": git.commit(workspace.root),
                "reports": [_entry(found) for found in reports],
                "files": dict(sorted(copier.digests.items())),
            }
            (staged / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
            check_ours(workspace, target, MANIFEST)
            files.swap_in(staged, target)
    return len(copier.digests)


def _entry(found: Found) -> dict[str, object]:
    report = found.report
    return {
        "id": report.id,
        "label": report.label or report.id,
        "bundled": bool(found.folder),
        "caveats": found.caveats,
    }


def _report_files(folder: Path) -> Iterator[str]:
    """Not the `.gitignore` that coverage.py leaves, which would keep the report out of the artifact's commit."""
    for here, _, names in os.walk(folder):
        yield from (relative(Path(here, name), folder) for name in names if name != ".gitignore")


class _Copier:
    """Links stay links, so that nothing comes in from outside the tree, and nothing is written through one."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._folders: dict[str, bool] = {}
        self.digests: dict[str, str] = {}

    def copy(self, root: Path, name: str, to: str) -> None:
        source, target = os.path.join(root, name), os.path.join(self._top, to)
        if not self._make_way(root, os.path.dirname(name), os.path.dirname(to)) or not os.path.lexists(source):
            return  # deleted, but not yet from the index
        mode = os.lstat(source).st_mode
        digest = hashlib.sha256()
        if stat.S_ISLNK(mode):
            os.symlink(text := os.readlink(source), target)
            digest.update(os.fsencode(text))
        elif stat.S_ISREG(mode):
            with open(source, "rb", buffering=0) as reading, open(target, "xb") as writing:
                while chunk := reading.read(1 << 18):
                    digest.update(chunk)
                    writing.write(chunk)
            os.chmod(target, 0o755 if mode & stat.S_IXUSR else 0o644)
        else:
            return  # a submodule that is not checked out
        self.digests[to] = digest.hexdigest()

    def _make_way(self, root: Path, folder: str, to: str) -> bool:
        if to not in self._folders:
            self._folders[to] = (root / folder).resolve() == root.resolve() / folder
            if (self._top / to).resolve() != self._top.resolve() / to:
                raise TiercelError(f"{to} cannot be written in the artifact, since the way to it is a link.")
            (self._top / to).mkdir(parents=True, exist_ok=True)
        return self._folders[to]
