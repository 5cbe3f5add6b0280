"""A target's last release, and what a new one could undo: a newer source commit, or others' edits since."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tiercel import git
from tiercel.release.publishing.repository import Entry, GitFailed, Scratch, entries

SOURCE_REFS = "refs/tiercel/sources/"
"""A release that changes no file makes no commit. It leaves a ref here, named as its source, on the last release."""
_TRAILER = "^Source-Commit: ([0-9a-f]{40,64})$"
_SUBMODULE = "160000"


class Release(NamedTuple):
    commit: str
    """In the target."""
    sources: tuple[str, ...]
    """The commit that it was made from, then any that gave the same artifact later."""


def message(deploy: str, *sources: str) -> str:
    return "\n".join(
        [f"Publish {deploy} from {sources[0][:12]}", "", *(f"Source-Commit: {source}" for source in sources)]
    )


def last_release(scratch: Scratch, tip: str, refs: Mapping[str, str]) -> Release | None:
    """The last release among the commits that the scratch repository has."""
    search = ("--max-count=1", "--date-order", "--extended-regexp", f"--grep={_TRAILER}", "--format=%B")
    found = scratch.text("rev-list", *search, tip, "--")
    if not (named := re.findall(_TRAILER, found, re.MULTILINE)):
        return None
    commit = found.split(maxsplit=2)[1]
    later = (ref.removeprefix(SOURCE_REFS) for ref, id in refs.items() if id == commit)
    return Release(commit, (*named, *(name for name in later if re.fullmatch("[0-9a-f]{40,64}", name))))


def why_not_after(root: Path, release: Release, head: str) -> str | None:
    """Why publishing `head` may undo this release, and what to do about it."""
    for source in (commit for commit in release.sources if not is_ancestor(root, commit, head)):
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


@dataclass
class Edits:
    """Finds what others did in a target. It compares git's objects, so converted line endings are no edit."""

    scratch: Scratch
    root: Path
    source: str | None
    """The last release's source commit, if the workspace has it."""
    released: Mapping[str, Entry]
    """The last release's files. `digests` are those in its manifest."""
    digests: Mapping[str, str]

    def lost(
        self, names: Collection[str], held: Mapping[str, Entry], coming: Mapping[str, Entry], artifact: Path
    ) -> dict[str, str]:
        """Those of `names` in which replacing `held` by `coming` loses someone's work, and what that work was."""
        amended, found = self._amended(names), {}
        for name in names:
            base, theirs, ours = self.released.get(name), held.get(name), coming.get(name)
            if theirs is None:
                if base or name in self.digests:
                    found[name] = "deleted"
            elif base is None:
                if not self._was_in_source(name, theirs):
                    found[name] = "added"
            elif ours and ours.mode != theirs.mode and self._has_new_mode(name, base, theirs):
                found[name] = "mode changed"
            elif (name in amended or theirs.id != base.id) and not (
                (ours and ours.id == theirs.id)
                or self._was_in_source(name, theirs)
                or (name not in amended and self._is_kept(name, base, theirs, ours, artifact))
            ):
                found[name] = "edited"
        return found

    def _amended(self, names: Collection[str]) -> set[str]:
        """The files that the release's own commit holds otherwise than Tiercel wrote them."""
        listed = {name: self.released[name] for name in names if name in self.released and name in self.digests}
        blobs = {name: entry.id for name, entry in listed.items() if entry.mode != _SUBMODULE}
        amended = listed.keys() - blobs.keys()
        for name, content in zip(blobs, self.scratch.blobs(list(blobs.values())), strict=True):
            forms = (content, content.replace(b"\n", b"\r\n"))
            if all(hashlib.sha256(form).hexdigest() != self.digests[name] for form in forms):
                original = self.source and git.run(self.root, "cat-file", "blob", f"{self.source}:./{name}").stdout
                if not original or content not in (original, original.replace(b"\r\n", b"\n")):
                    amended.add(name)
        return amended

    def _has_new_mode(self, name: str, base: Entry, theirs: Entry) -> bool:
        """The manifest has no modes, so the source tells whether the release's own commit was amended."""
        listing = git.run(self.root, "ls-tree", "-z", self.source, "--", name).stdout if self.source else b""
        return theirs.mode != base.mode or theirs.mode != entries(listing).get(name, base).mode

    def _was_in_source(self, name: str, theirs: Entry) -> bool:
        """Whether the source has had this very file since the release, whatever became of it there later."""
        since = f"{self.source}..HEAD" if self.source else "HEAD"
        options = ("--format=", "--raw", "--no-abbrev", "--no-renames", "--no-follow", "--root", "--full-history")
        rows = (git.ask(self.root, "log", *options, since, "--", name) or "").splitlines()
        return any(tuple(row.split()[1:4:2]) == theirs for row in rows)

    def _is_kept(self, name: str, base: Entry, theirs: Entry, ours: Entry | None, artifact: Path) -> bool:
        """Whether git only normalised the file, or the new one has every change that was made to it."""
        if any(entry.mode == _SUBMODULE for entry in (base, theirs, ours) if entry):
            return False
        scratch, before = self.scratch, self.scratch.blob(base.id)
        normalised = scratch.git_in(artifact, "hash-object", "--stdin", f"--path={name}", feed=before)
        if normalised.decode().strip() == theirs.id:
            return True
        if ours is None:
            return False
        versions = {"ours": scratch.blob(ours.id), "base": before, "theirs": scratch.blob(theirs.id)}
        for file, content in versions.items():
            (scratch.folder / file).write_bytes(content)
        try:
            return scratch.git("merge-file", "--stdout", "--quiet", *versions) == versions["ours"]
        except GitFailed:  # they conflict, or are binary
            return False
