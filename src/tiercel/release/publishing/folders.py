"""Targets that are folders: a checkout, which moves on by one commit, or a folder that becomes one."""

from __future__ import annotations

import os
from pathlib import Path

from tiercel import files, git
from tiercel.errors import TiercelError
from tiercel.release.publishing import command
from tiercel.release.publishing.command import GitFailed
from tiercel.release.publishing.targets import Target


def check_clean(target: Target) -> None:
    status = command.text(target.folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    if status:
        raise TiercelError(f"{target.shown} has uncommitted changes. Commit or discard them there, and publish again.")
    if git.ask(target.folder, "symbolic-ref", "--quiet", "HEAD") is None:
        raise TiercelError(f"{target.shown} is on no branch. Switch to the one to publish on.")


def check_room(target: Target, changes: dict[str, str]) -> None:
    """git would write over an ignored file without a word."""
    for name in (name for name, status in changes.items() if status == "A"):
        path = target.folder / name
        ways = [way for way in map(Path.as_posix, Path(name).parents[:-1]) if not _is_folder(target.folder / way)]
        inside = [one.relative_to(target.folder).as_posix() for one in path.rglob("*") if not _is_folder(one)]
        for other in [*ways, *(inside if _is_folder(path) else [name])]:
            if os.path.lexists(target.folder / other) and changes.get(other) != "D":
                if any(changes.get(way) == "D" for way in ways):
                    break  # only seen through a link that leaves
                raise TiercelError(
                    f"{other} is in the way in {target.shown}, and Tiercel did not put it there. Move it away."
                )


def advance(target: Target, scratch: Path, branch: str, parent: str | None, changes: dict[str, str]) -> None:
    """One git command changes the files and then the branch. It outlives a kill, and a failed one is undone."""
    folder, commit = target.folder, command.text(scratch, "--git-dir=.", "rev-parse", branch)
    command.run(folder, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", str(scratch), branch)
    check_clean(target)
    if git.commit(folder) != parent or command.text(folder, "symbolic-ref", "HEAD") != branch:
        raise TiercelError(f"{target.shown} moved on while the artifact was prepared. Publish again.")
    check_room(target, changes)
    try:
        command.run(
            folder, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", commit, whole=True
        )
    except GitFailed:
        if git.commit(folder) == parent:
            _restore(folder, parent, changes)
        raise


def _restore(folder: Path, parent: str | None, changes: dict[str, str]) -> None:
    for path in (folder / name for name, status in changes.items() if status == "A"):
        if os.path.lexists(path) and not _is_folder(path) and path.parent.resolve() == path.parent:
            path.unlink()
    command.run(folder, "read-tree", parent or "--empty", whole=True)
    names = b"".join(os.fsencode(name) + b"\0" for name, status in changes.items() if status != "A")
    # Only what git got to: writing the others again could fail as the merge did.
    touched = set(command.run(folder, "diff", "--name-only", "--no-renames", "-z").split(b"\0")) & set(
        names.split(b"\0")
    )
    command.run(
        folder,
        "checkout-index",
        "--force",
        "-u",
        "-z",
        "--stdin",
        given=b"".join(n + b"\0" for n in touched if n),
        whole=True,
    )


def create(target: Target, scratch: Path) -> None:
    """Cloned beside its place, and moved there in one step."""
    with files.staging(target.folder.parent, scratch / "staging.lock") as staged:
        command.run(staged, "clone", "--quiet", "--origin=from", "--", str(scratch), ".")
        command.run(staged, "remote", "remove", "from")
        staged.rename(target.folder)  # refused if something has appeared in it meanwhile


def set_ref(target: Target, ref: str, commit: str) -> None:
    command.run(target.folder, "update-ref", ref, commit)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
