"""What `publish` and `publish-private` name, and how a target that is a folder gets its commit."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiercel import files, git
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError
from tiercel.release.publishing import repository
from tiercel.release.publishing.repository import GitFailed, masked
from tiercel.release.tracked import nul_terminated
from tiercel.tree import relative, within

_URL = re.compile(r"[a-zA-Z][\w+.-]*://|[^/\\:]{2,}:")


class Target(Struct, frozen=True):
    kind: Literal["remote", "checkout", "new"]
    """A remote, or a bare repository, is pushed to. A checkout gets the commit and its files; so does a new folder."""
    address: str
    shown: str

    @property
    def folder(self) -> Path:
        return Path(self.address)


def target_of(workspace: Workspace, deploy: str, name: str) -> Target:
    """The target that a deploy has under the key `name`, which is `publish` or `publish-private`."""
    section, root, key = workspace.config.deploys[deploy], workspace.root, f"deploys.{deploy}.{name}"
    written = section.publish if name == "publish" else section.publish_private
    if written is None:
        raise TiercelError(f"pyproject.toml: {key} is not set. Name a git remote or a folder there.")
    remote = git.ask(root, "remote", "get-url", "--push", "--", written)
    address, shown = remote.strip() if remote else written, masked(written)
    if _URL.match(address):
        return Target("remote", address, shown)

    def refuse(problem: str) -> TiercelError:
        return TiercelError(f'pyproject.toml: {key} names "{shown}", {problem}')

    folder = (root / os.path.expanduser(address)).resolve()
    outputs = [workspace.dist_dir, workspace.coverage_dir, workspace.state, root / ".git"]
    if root.is_relative_to(folder) or within(folder, outputs):
        raise refuse("which is the workspace, holds it, or is one of its own folders. Name another place.")
    if folder.is_relative_to(root) and not git.ignored(root, [f"{relative(folder, root)}/"]):
        raise refuse("which is no git remote, but a folder in the workspace. Name one outside it, or ignore it in git.")
    if remote or ((folder / "HEAD").is_file() and (folder / "objects").is_dir()):
        return Target("remote", str(folder), shown)
    if (folder / ".git").exists():
        return Target("checkout", str(folder), shown)
    if not folder.parent.is_dir() or (folder.suffix == ".git" and not folder.exists()):
        raise refuse("which does not exist. Fix the path, or create the repository.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise refuse("which Tiercel did not make. Name an empty folder, a new one, or a git repository.")
    return Target("new", str(folder), shown)


def check_clean(target: Target) -> None:
    status = repository.text(target.folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    if status:
        raise TiercelError(f"{target.shown} has uncommitted changes. Commit or discard them there, and publish again.")
    if git.ask(target.folder, "symbolic-ref", "--quiet", "HEAD") is None:
        raise TiercelError(f"{target.shown} is on no branch. Switch to the one to publish on.")


def check_room(target: Target, changes: dict[str, str]) -> None:
    """Refuses an untracked file in the way of a new one. git would overwrite an ignored one silently."""
    for name in (name for name, status in changes.items() if status == "A"):
        path = target.folder / name
        ways = [way for way in map(Path.as_posix, Path(name).parents[:-1]) if not _is_folder(target.folder / way)]
        inside = [inner.relative_to(target.folder).as_posix() for inner in path.rglob("*") if not _is_folder(inner)]
        for other in [*ways, *(inside if _is_folder(path) else [name])]:
            if os.path.lexists(target.folder / other) and changes.get(other) != "D":
                if any(changes.get(way) == "D" for way in ways):
                    break  # only seen through a link that leaves
                raise TiercelError(
                    f"{other} is in the way in {target.shown}, and Tiercel did not put it there. Move it away."
                )


def advance(target: Target, scratch: Path, branch: str, parent: str | None, changes: dict[str, str]) -> None:
    """Fast-forwards a checkout to the new commit. The merge outlives a kill, and a failed one is undone."""
    folder, commit = target.folder, repository.text(scratch, "--git-dir=.", "rev-parse", branch)
    repository.run(
        folder, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", str(scratch), branch
    )
    check_clean(target)
    if git.commit(folder) != parent or repository.text(folder, "symbolic-ref", "HEAD") != branch:
        raise TiercelError(f"{target.shown} moved on while the artifact was prepared. Publish again.")
    check_room(target, changes)
    try:
        repository.run(
            folder, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", commit, whole=True
        )
    except GitFailed:
        if git.commit(folder) == parent:
            _restore(folder, parent, changes)
        raise


def _restore(folder: Path, parent: str | None, changes: dict[str, str]) -> None:
    """Undoes a merge that failed part of the way."""
    for path in (folder / name for name, status in changes.items() if status == "A"):
        if os.path.lexists(path) and not _is_folder(path) and path.parent.resolve() == path.parent:
            path.unlink()
    repository.run(folder, "read-tree", parent or "--empty", whole=True)
    # Only what git got to: writing the others again could fail as the merge did.
    differing = os.fsdecode(repository.run(folder, "diff", "--name-only", "--no-renames", "-z")).split("\0")
    touched = nul_terminated(name for name in differing if name in changes and changes[name] != "A")
    repository.run(folder, "checkout-index", "--force", "-u", "-z", "--stdin", feed=touched, whole=True)


def create(target: Target, scratch: Path) -> None:
    """Clones the scratch repository beside a new target, and moves it there in one step."""
    with files.staging(target.folder.parent, scratch / "staging.lock") as staged:
        repository.run(staged, "clone", "--quiet", "--origin=from", "--", str(scratch), ".")
        repository.run(staged, "remote", "remove", "from")
        staged.rename(target.folder)  # refused if something has appeared in it meanwhile


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
