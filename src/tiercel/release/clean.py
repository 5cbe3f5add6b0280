"""What `doit clean` removes: only what Tiercel wrote, and git does not track."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from tiercel import git
from tiercel.changes.tool_files import is_tool_file
from tiercel.config.model import Workspace
from tiercel.config.outputs import RECORD, SHARED, is_artifact, is_marked
from tiercel.coverage import report_folder
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import plan
from tiercel.locks import Lock
from tiercel.release import manifest
from tiercel.tree import above, relative, walk


def reports(workspace: Workspace, selectors: Sequence[str]) -> list[Path]:
    """The reports to remove. For `all`, that is every report, and the files that other tools read."""
    home, key = workspace.coverage_dir, plan(workspace, selectors).key
    candidates = sorted(home.glob("*")) if key == "all" else [home / key, home / f"{key}{PARTIAL}"]
    found = [folder for folder in candidates if is_marked(folder, RECORD)]
    shared = [home / name for name in SHARED]
    # A run writes all of them. Some alone are another tool's: Jest has two of these names.
    if key == "all" and all(path.is_file() for path in shared):
        found += shared
    return _without(workspace, found, ())


def artifacts(workspace: Workspace, deploys: Sequence[str]) -> list[Path]:
    found = [folder for deploy in deploys if is_artifact(folder := workspace.dist_dir / deploy)]
    return _without(workspace, found, [path for folder in found for path in _added(folder)])


def remove(workspace: Workspace, path: Path) -> None:
    with Lock(report_folder.outputs_lock(workspace)):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _added(artifact: Path) -> Iterable[Path]:
    """What someone put into an artifact, other than what tools leave."""
    listed = manifest.read(artifact)
    ours = {manifest.MANIFEST, *(listed.files if listed else ())}
    if os.path.lexists(artifact / ".git"):
        yield artifact / ".git"
    for here, _, names in walk(artifact):
        paths = (Path(here, name) for name in names)
        yield from (path for path in paths if not (relative(path, artifact) in ours or is_tool_file(path.name)))


def _without(workspace: Workspace, paths: list[Path], kept: Iterable[Path]) -> list[Path]:
    """The paths, less any that is or holds a tracked or a kept file."""
    root = workspace.root
    names = [relative(path, root) for path in paths]
    tracked = git.files(root, "--cached", "--", *names) if names else None
    users = (*(tracked or ()), *(relative(path, root) for path in kept))
    staying = {top for name in users for top in (name, *above(name))}
    for name in filter(staying.__contains__, names):
        print(f"keeping {name}: git tracks it or a file in it, or it holds a file that Tiercel did not write")
    return [path for path, name in zip(paths, names, strict=True) if name not in staying]
