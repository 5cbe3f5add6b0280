"""A target's last release, the source commits that it stands for, and whether the one to publish follows them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tiercel import git
from tiercel.release.publishing.scratch import Scratch

SOURCE_REFS = "refs/tiercel/sources/"
"""A release that changes no file makes no commit. It leaves a ref here, named as its source, on the last release."""
_TRAILER = "^Source-Commit: ([0-9a-f]{40,64})$"


class Release(NamedTuple):
    commit: str
    """In the target."""
    sources: tuple[str, ...]
    """The commit that it was made from, then any that gave the same artifact later."""


def message(deploy: str, *sources: str) -> str:
    return "\n".join([f"Publish {deploy} from {sources[0][:12]}", "", *(f"Source-Commit: {one}" for one in sources)])


def last_release(scratch: Scratch, tip: str, refs: Mapping[str, str]) -> Release | None:
    """Among the commits that the scratch repository has."""
    search = ("--max-count=1", "--date-order", "--extended-regexp", f"--grep={_TRAILER}", "--format=%B")
    found = scratch.text("rev-list", *search, tip, "--")
    if not (named := re.findall(_TRAILER, found, re.MULTILINE)):
        return None
    commit = found.split(maxsplit=2)[1]
    later = (ref.removeprefix(SOURCE_REFS) for ref, id in refs.items() if id == commit)
    return Release(commit, (*named, *(one for one in later if re.fullmatch("[0-9a-f]{40,64}", one))))


def why_not_after(root: Path, release: Release, head: str) -> str | None:
    """Why publishing `head` may undo this release, and what to do about it."""
    for source in (one for one in release.sources if not is_ancestor(root, one, head)):
        known, came = has_commit(root, source), f"its last release came from {source[:12]}"
        if known and is_ancestor(root, head, source):
            return f"{came}, which is newer than this commit, {head[:12]}. Publish from that commit or a later one"
        if known and _was_rewritten_into(root, source, head):
            continue
        if git.is_shallow(root):
            return (
                f"{came}, and this clone is too shallow to tell whether that is older than {head[:12]}. "
                "Run `git fetch --unshallow`, or check out with fetch-depth: 0"
            )
        if known:
            return f"{came}, which has changes that this commit, {head[:12]}, lacks. Merge them"
        return f"{came}, which this repository does not have, so it may be newer. Fetch that commit"
    return None


def fetch_history(root: Path) -> bool:
    """Makes a shallow clone whole, if its remote can be reached without asking the user. Says whether it did."""
    options = ("--quiet", "--unshallow", "--no-tags", "--no-prune", "--no-recurse-submodules")
    git.run(root, "fetch", *options, environ=os.environ | {"GIT_TERMINAL_PROMPT": "0"})
    return not git.is_shallow(root)


def has_commit(root: Path, commit: str) -> bool:
    return git.ask(root, "cat-file", "-e", f"{commit}^{{commit}}") is not None


def is_ancestor(root: Path, older: str, newer: str) -> bool:
    return git.ask(root, "merge-base", "--is-ancestor", older, newer) is not None


def _was_rewritten_into(root: Path, source: str, head: str) -> bool:
    """Whether `head` has all the changes of `source` in other commits, as after a rebase or a squash."""

    def words(*arguments: str) -> list[str]:
        return (git.ask(root, *arguments) or "").split()

    def described(*commits: str) -> list[str]:
        return words("rev-list", "--format=%ct %T", *commits, "--")  # each as: commit, its id, its time, its tree

    (_, _, then, its_tree), (_, _, now, tree) = described("-1", source), described("-1", head)
    # A rewrite is younger than what it rewrote. In the other order, `source` may have reverted what `head` has.
    if int(now) < int(then) or not words("merge-base", source, head):
        return False
    return (
        its_tree in described(f"{source}..{head}")[3::4]
        or words("rev-list", "--count", "--cherry-pick", "--right-only", f"{head}...{source}", "--") == ["0"]
        or words("merge-tree", "--write-tree", head, source) == [tree]
    )
