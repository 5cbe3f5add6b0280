"""The commit that a change is measured from, and the paths that differ from it, whatever git's settings are."""

from __future__ import annotations

import os
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

from tiercel import git
from tiercel.changes.tool_files import is_tool_path
from tiercel.errors import TiercelError, did_you_mean

_SETTINGS = [
    word
    for setting in (
        "diff.autoRefreshIndex=true", "core.fsmonitor=false", "core.trustCtime=true", "core.checkStat=default",
        "status.showUntrackedFiles=normal", "diff.ignoreSubmodules=none",  # for the `git status` in each submodule
    )
    for word in ("-c", setting)
]  # fmt: skip
_DIFF = (
    "diff", "--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv", "--no-color",
    "--ignore-submodules=none", f"-O{os.devnull}",
)  # fmt: skip


def answer(root: Path, *arguments: str, feed: bytes = b"") -> bytes:
    """git's answer, where having none is an error."""
    try:
        done = git.run(root, *_SETTINGS, *arguments, feed=feed)
    except FileNotFoundError:
        raise TiercelError("Finding what changed needs git, which is not on PATH.") from None
    if done.returncode:
        raise TiercelError(f"git cannot tell what changed in {root}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def locate(root: Path) -> tuple[Path, str]:
    """The top of the repository that holds `root`, and the way from there to it: empty, or ending in a slash."""
    up, _, prefix = os.fsdecode(answer(root, "rev-parse", "--show-cdup", "--show-prefix")).partition("\n")
    return Path(os.path.normpath(root / up)), prefix.removesuffix("\n")


def empty_tree(root: Path) -> str:
    return answer(root, "hash-object", "-t", "tree", "--stdin").decode().strip()


def base(root: Path, ref: str | None = None) -> str:
    """The id of the merge base of `ref` and HEAD; with no `ref`, of HEAD, or of the empty tree before any commit."""
    locate(root)
    if ref in (None, "HEAD"):
        return git.commit(root) or empty_tree(root)
    named = git.ask(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if common := named and git.ask(root, "merge-base", named.strip(), "HEAD"):
        return common.strip()
    shallow = git.is_shallow(root)
    if not named:
        raise _unknown(root, str(ref), shallow)
    if shallow:
        raise TiercelError(
            f'This clone is too shallow to hold the merge base of "{ref}" and HEAD. Run: {_fetch(root, str(ref), True)}'
        )
    raise TiercelError(f'"{ref}" and HEAD have no commit in common. Name a ref that this branch started from.')


def _unknown(root: Path, ref: str, shallow: bool) -> TiercelError:
    refs = os.fsdecode(answer(root, "for-each-ref", "--format=%(refname:short)")).split()
    hint = f' Did you mean "origin/{ref}"?' if f"origin/{ref}" in refs else did_you_mean(ref, refs)
    if shallow or (not hint and "/" in ref):
        cause = "This clone is shallow. Run" if shallow else "If it was not fetched, run"
        hint += f" {cause}: {_fetch(root, ref, shallow)}"
    return TiercelError(f'"{ref}" is not a commit, a branch or a tag in this repository.{hint}')


def _fetch(root: Path, ref: str, shallow: bool) -> str:
    """The command that fetches `ref`. A clone of one branch needs the other named, with where it goes."""
    words = ["git", "fetch", *(["--unshallow"] if shallow else [])]
    remote, _, branch = ref.partition("~")[0].partition("^")[0].partition("/")
    if branch and remote in os.fsdecode(answer(root, "remote")).split():
        words += [remote, f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"]
    return shlex.join(words)


def changed_paths(root: Path, since: str) -> list[str]:
    """What differs from the commit `since` in the working tree or the index, and what is untracked.

    Paths are relative to `root`, so those elsewhere in the repository start with `../`. A rename is both its paths,
    and a submodule is one. Tools' files are left out unless they are tracked.
    """
    top, prefix = locate(root)
    tracked = os.fsdecode(answer(top, *_DIFF, since, "--") + answer(top, *_DIFF, "--cached", since, "--"))
    others = os.fsdecode(answer(top, "ls-files", "-z", "--others", "--exclude-standard"))
    new = (name for name in others.split("\0") if not is_tool_path(name))
    names = {*tracked.split("\0"), *new, *_unwatched(top)} - {""}
    return sorted({posixpath.relpath(f"/{name}", f"/{prefix}") for name in names})


def paths_in(root: Path, commit: str) -> set[str]:
    """The files and folders that a commit has below `root`, relative to it."""
    return set(os.fsdecode(answer(root, "ls-tree", "-r", "-t", "-z", "--name-only", commit)).split("\0"))


def _unwatched(top: Path) -> Iterator[str]:
    """Changed files that git was told not to look at: `--assume-unchanged`, `--skip-worktree`, `core.ignoreStat`."""
    blobs = {}
    for entry in os.fsdecode(answer(top, "ls-files", "-z", "-v", "--stage")).split("\0"):
        if entry.startswith(("h 100", "s 100", "S 100")):
            facts, _, name = entry.partition("\t")
            if os.path.isfile(top / name):
                blobs[name] = facts.split()[2]
            elif entry[0] == "h":  # a sparse checkout leaves the others out
                yield name
    names = list(blobs)
    for chunk in (names[start : start + 200] for start in range(0, len(names), 200)):
        now = answer(top, "hash-object", "--", *chunk).decode().split()
        yield from (name for name, blob in zip(chunk, now, strict=True) if blob != blobs[name])
