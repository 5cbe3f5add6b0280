"""Prepares the commit in a scratch repository, so that the target is not touched until it is complete."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tiercel import git
from tiercel.agent import log
from tiercel.errors import TiercelError
from tiercel.release import manifest
from tiercel.release.copier import Copier
from tiercel.release.manifest import MANIFEST
from tiercel.release.pages import timeless
from tiercel.release.publishing import releases, repository, targets
from tiercel.release.publishing.releases import SOURCE_REFS, Edits, Release
from tiercel.release.publishing.repository import Entry, GitFailed, Scratch
from tiercel.release.publishing.targets import Target
from tiercel.release.tracked import nul_terminated

_UNDATED = "it holds an artifact, but no commit there says which source it came from, so it may be newer. Compare them"


class Publication:
    """One artifact on its way to one target: `prepare`, then `deliver`."""

    def __init__(self, root: Path, source: str, deploy: str, target: Target, scratch: Path) -> None:
        """Reads the target, and refuses one that is not for this deploy. `source` is the workspace's commit."""
        self.target = target
        self.deploy = deploy
        self.branch = ""
        self.parent: str | None = None
        """The target's last commit, if it has any."""
        self.changes: dict[str, str] = {}
        """For each file that the commit changes: A, M, T or D."""
        self.commit = ""
        self.newer: str | None = None
        """Why the release that the commit replaces may be a newer one."""
        self.edited: dict[str, str] = {}
        """The files in which the commit undoes someone's work, and what was done to each."""
        self._root = root
        self._source = source
        self._scratch = Scratch(scratch, root)
        self._refs: dict[str, str] = {}
        self._release: Release | None = None
        self._held: dict[str, Entry] = {}
        self._released: dict[str, Entry] = {}
        self._digests: dict[str, str] = {}
        self._ours: set[str] = set()
        with self._explained("read"):
            self._read_target()

    def _read_target(self) -> None:
        target, scratch = self.target, self._scratch
        if target.kind == "checkout":
            targets.check_clean(target)
        if target.kind == "new":
            scratch.git("init", "--quiet", "--bare", "--template=", str(scratch.folder))
        else:
            options = ("--quiet", "--bare", "--template=", "--no-local", "--depth=1", "--no-tags", "--origin=from")
            scratch.git("clone", *options, "--", target.address, str(scratch.folder))
            scratch.git("config", "--remove-section", "remote.from")  # its URL may hold credentials
            self._refs = self._list_refs()
        self.branch = scratch.text("symbolic-ref", "HEAD")
        self.parent = scratch.text("for-each-ref", "--format=%(objectname)", self.branch) or None
        if self.parent:
            self._read_release(self.parent)

    def _read_release(self, tip: str) -> None:
        scratch = self._scratch
        self._held = scratch.files(tip)
        self._release = releases.last_release(scratch, tip, self._refs)
        if self._release is None and (scratch.folder / "shallow").exists():
            scratch.git("fetch", "--quiet", "--no-tags", "--unshallow", "--", self.target.address, self.branch)
            self._release = releases.last_release(scratch, tip, self._refs)
        then = scratch.files(self._release.commit) if self._release else {}
        if MANIFEST not in then:
            self._release, then = None, self._held
        if MANIFEST not in self._held and self._is_source(tip):
            raise TiercelError(
                f"{self.target.shown} shares this workspace's history or holds a workspace of its own, whose files "
                "the artifact would overwrite. Publish to a repository of the artifact's own."
            )
        if MANIFEST in then:
            self._digests = self._listed(then[MANIFEST])
            self._released = {name: then[name] for name in (*self._digests, MANIFEST) if name in then}
            self._ours = set(self._listed(self._held.get(MANIFEST, then[MANIFEST])))

    def _listed(self, entry: Entry) -> dict[str, str]:
        """The files of a manifest in the target."""
        found = manifest.decode(self._scratch.blob(entry.id), self.target.shown)
        if found.deploy != self.deploy:
            raise TiercelError(f"{self.target.shown} holds the artifact of {found.deploy}, not of {self.deploy}.")
        return found.files

    def _is_source(self, commit: str) -> bool:
        """Whether the target is a source tree. A fork with unfetched commits is known by its configuration."""
        pyproject = None if self._release else self._held.get("pyproject.toml")
        is_configured = pyproject is not None and b"[tool.tiercel" in self._scratch.blob(pyproject.id)
        return is_configured or bool(git.ask(self._root, "merge-base", "HEAD", commit))

    def _list_refs(self) -> dict[str, str]:
        """The target's branch and its notes of releases, as they are now."""
        rows = self._scratch.text("ls-remote", "--", self.target.address, self.branch, f"{SOURCE_REFS}*").splitlines()
        return {ref: id for id, _, ref in (row.partition("\t") for row in rows)}

    def prepare(self, copier: Copier) -> None:
        """Commits the artifact, with whatever else the target holds that no earlier artifact put there."""
        scratch = self._scratch
        with self._explained("prepare the commit for"):
            (scratch.folder / "info").mkdir(exist_ok=True)
            (scratch.folder / "info" / "attributes").write_text("* -filter\n")  # LFS would leave its objects here
            scratch.git("read-tree", self.parent or "--empty")
            leaving = nul_terminated(name for name in self._held if name in self._ours)
            scratch.git_in(copier.top, "update-index", "--force-remove", "-z", "--stdin", feed=leaving)
            adding = nul_terminated(copier.digests)
            scratch.git_in(copier.top, "update-index", "--add", "--replace", "-z", "--stdin", feed=adding)
            tree, before = scratch.text("write-tree"), self.parent or scratch.text("mktree")
            fields = os.fsdecode(scratch.git("diff-tree", "-r", "-z", "--name-status", before, tree)).split("\0")
            self.changes = dict(zip(fields[1::2], fields[::2], strict=False))
            if self._only_times_differ(copier):
                log.debug("the reports differ only in their times, so there is nothing to publish")
                self.changes = {}
            if self.changes:
                self._find_losses(scratch.files(tree), copier.top)
                self.commit = scratch.commit(tree, self.parent, releases.message(self.deploy, self._source))
            if self.target.kind == "checkout":
                targets.check_room(self.target, self.changes)

    def _find_losses(self, coming: Mapping[str, Entry], artifact: Path) -> None:
        release, root = self._release, self._root
        if release:
            self.newer = releases.why_not_after(root, release, self._source)
        elif self._released:
            self.newer = _UNDATED
        source = release.sources[0] if release and releases.has_commit(root, release.sources[0]) else None
        edits = Edits(self._scratch, root, source, self._released, self._digests)
        self.edited = edits.lost(self.changes, self._held, coming, artifact)

    def check_unmoved(self) -> None:
        """Refuses a target that has changed since it was read."""
        target = self.target
        with self._explained("publish to"):
            if target.kind == "checkout":
                targets.check_clean(target)
                targets.check_room(target, self.changes)
            if target.kind == "new":
                moved = target.folder.exists() and any(target.folder.iterdir())
            else:
                moved = self._list_refs() != self._refs | ({self.branch: self.parent} if self.parent else {})
            if moved and target.kind == "remote" and self.changes:
                self._push(f"{self.commit}:{self.branch}", "--dry-run")  # for git's own words, where it has any
        if moved:
            raise TiercelError(f"{target.shown} moved on while the artifact was prepared. Publish again.")

    def deliver(self) -> None:
        """Sends the commit. It never forces, so git refuses if the target moves after the last check."""
        target, scratch = self.target, self._scratch
        self.check_unmoved()
        with self._explained("publish to"):
            if not self.changes:
                self._record_source()
                return
            scratch.git("update-ref", self.branch, self.commit)
            if target.kind == "remote":
                self._push(f"{self.commit}:{self.branch}")
            elif target.kind == "checkout":
                targets.advance(target, scratch.folder, self.branch, self.parent, self.changes)
            else:
                targets.create(target, scratch.folder)

    def _record_source(self) -> None:
        """Notes that this source gave the same artifact, so that earlier commits are known to be older."""
        release, source = self._release, self._source
        if release is None or any(releases.is_ancestor(self._root, source, known) for known in release.sources):
            return
        if self.target.kind == "checkout":
            repository.run(self.target.folder, "update-ref", SOURCE_REFS + source, release.commit)
            return
        try:
            self._push(f"{release.commit}:{SOURCE_REFS}{source}")
        except GitFailed:  # some hosts take only branches and tags
            log.debug("%s refused the ref, so an empty commit records the source", self.target.shown)
            others = (known for known in release.sources if not releases.is_ancestor(self._root, known, source))
            message = releases.message(self.deploy, source, *others)
            self._push(f"{self._scratch.commit(f'{self.parent}^{{tree}}', self.parent, message)}:{self.branch}")

    def _push(self, refspec: str, *options: str) -> None:
        self._scratch.git("push", "--quiet", *options, "--", self.target.address, refspec)

    def _only_times_differ(self, copier: Copier) -> bool:
        """Whether the only changes are the times in reports, as after testing the same tree again."""
        reports = [name for name in self.changes if name != MANIFEST]
        if not reports or any(self.changes[n] != "M" or not n.startswith("docs/coverage/") for n in reports):
            return False
        held = zip(reports, self._scratch.blobs([self._held[name].id for name in reports]), strict=True)
        return all(timeless(content) == timeless((copier.top / name).read_bytes()) for name, content in held)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except GitFailed as failure:
            rejected = "rejected]" in str(failure)
            what = f"{self.target.shown} rejected the push" if rejected else f"Cannot {verb} {self.target.shown}"
            raise TiercelError(
                f"{what}. git says:\n{failure}Nothing was forced: it and the last artifact of {self.deploy} are as "
                "they were. Fix the cause, and publish again."
            ) from None
