"""What others did in a target since its last release, and the next release would undo."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from tiercel import git
from tiercel.release.publishing.command import GitFailed
from tiercel.release.publishing.releases import has_commit
from tiercel.release.publishing.scratch import Entry, Scratch, entries

_SUBMODULE = "160000"


class Edits:
    """Compares git's own objects, so that converting line endings on the way in or out of git is no edit."""

    def __init__(
        self,
        scratch: Scratch,
        root: Path,
        source: str | None,
        released: Mapping[str, Entry],
        digests: Mapping[str, str],
    ) -> None:
        """Of the last release: the commit that it came from, its files, and the digests in its manifest."""
        self._scratch = scratch
        self._root = root
        self._source = source if source and has_commit(root, source) else None
        self._released = released
        self._digests = digests

    def lost(
        self, names: Collection[str], held: Mapping[str, Entry], coming: Mapping[str, Entry], artifact: Path
    ) -> dict[str, str]:
        """Those of `names` in which replacing `held` by `coming` loses someone's work, and what that work was."""
        amended, found = self._amended(names), {}
        for name in names:
            base, theirs, ours = self._released.get(name), held.get(name), coming.get(name)
            if theirs is None:
                if base or name in self._digests:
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
        listed = {name: self._released[name] for name in names if name in self._released and name in self._digests}
        blobs = {name: entry.id for name, entry in listed.items() if entry.mode != _SUBMODULE}
        amended = listed.keys() - blobs.keys()
        for name, content in zip(blobs, self._scratch.blobs(list(blobs.values())), strict=True):
            forms = (content, content.replace(b"\n", b"\r\n"))
            if all(hashlib.sha256(form).hexdigest() != self._digests[name] for form in forms):
                original = self._source and git.run(self._root, "cat-file", "blob", f"{self._source}:./{name}").stdout
                if not original or content not in (original, original.replace(b"\r\n", b"\n")):
                    amended.add(name)
        return amended

    def _has_new_mode(self, name: str, base: Entry, theirs: Entry) -> bool:
        """The manifest has no modes, so the source tells whether the release's own commit was amended."""
        listing = git.run(self._root, "ls-tree", "-z", self._source, "--", name).stdout if self._source else b""
        return theirs.mode != base.mode or theirs.mode != entries(listing).get(name, base).mode

    def _was_in_source(self, name: str, theirs: Entry) -> bool:
        """Whether the source has had this very file since the release, whatever became of it there later."""
        since = f"{self._source}..HEAD" if self._source else "HEAD"
        options = ("--format=", "--raw", "--no-abbrev", "--no-renames", "--no-follow", "--root", "--full-history")
        rows = (git.ask(self._root, "log", *options, since, "--", name) or "").splitlines()
        return any(tuple(row.split()[1:4:2]) == theirs for row in rows)

    def _is_kept(self, name: str, base: Entry, theirs: Entry, ours: Entry | None, artifact: Path) -> bool:
        """Whether git only normalised the file, or the new one has every change that was made to it."""
        if any(entry.mode == _SUBMODULE for entry in (base, theirs, ours) if entry):
            return False
        scratch, before = self._scratch, self._scratch.blob(base.id)
        normalised = scratch.git_in(artifact, "hash-object", "--stdin", f"--path={name}", given=before)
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
