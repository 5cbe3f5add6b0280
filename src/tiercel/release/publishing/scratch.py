"""The bare repository in which a target is read and its next commit is made."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tiercel.release.publishing import command

_NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tiercel"), ("EMAIL", "tiercel@example.invalid"))
}
_BLOBS_AT_ONCE = 200


class Entry(NamedTuple):
    """A file in one of git's trees."""

    mode: str
    id: str


def entries(listing: bytes) -> dict[str, Entry]:
    """By name, from the output of `git ls-tree -r -z`."""
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0") if row)
    return {name: Entry(*fields.split()[::2]) for fields, _, name in rows}


class Scratch:
    def __init__(self, folder: Path, root: Path) -> None:
        """It reaches remotes, and names the committer, as the workspace at `root` does."""
        self.folder = folder
        self._variables = command.settings_of(root)

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        at = [] if arguments[0] in ("init", "clone") else [f"--git-dir={self.folder}"]
        return command.run(self.folder, *at, *arguments, given=given, variables=self._variables)

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.git(*arguments)).strip()

    def git_in(self, tree: Path, *arguments: str, given: bytes = b"") -> bytes:
        """With `tree` as the working tree, whose .gitattributes then apply."""
        at = (f"--git-dir={self.folder}", f"--work-tree={tree}", "-c", "core.bare=false", "-c", "core.safecrlf=false")
        return command.run(tree, *at, *arguments, given=given, variables=self._variables)

    def files(self, tree: str) -> dict[str, Entry]:
        return entries(self.git("ls-tree", "-r", "-z", tree))

    def blob(self, id: str) -> bytes:
        return self.git("cat-file", "blob", id)

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        for first in range(0, len(ids), _BLOBS_AT_ONCE):
            wanted = "".join(f"{id}\n" for id in ids[first : first + _BLOBS_AT_ONCE])
            contents, at = self.git("cat-file", "--batch=%(objectsize)", given=wanted.encode()), 0
            while at < len(contents):
                start = contents.index(b"\n", at) + 1
                at = start + int(contents[at:start]) + 1
                yield contents[start : at - 1]

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        try:
            self.git("var", "GIT_AUTHOR_IDENT")
            self.git("var", "GIT_COMMITTER_IDENT")
        except command.GitFailed:
            self._variables |= _NOBODY
        return self.text("commit-tree", tree, *(["-p", parent] if parent else []), "-m", message)
