"""Runs git for publishing, in a target's checkout or in a scratch repository. No message shows a URL's credentials."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tiercel import git
from tiercel.agent import log
from tiercel.errors import TiercelError

_USER = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
# What a repository's own settings may say about reaching a remote, and about who commits.
_CARRIED = r"^(http\.|credential\.|url\.|core\.sshcommand$|user\.(name|email)$)"
_FIXED = {"core.autocrlf": "false", "core.symlinks": "true", "gc.auto": "0", "maintenance.auto": "false"}
_NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tiercel"), ("EMAIL", "tiercel@example.invalid"))
}
_BLOBS_AT_ONCE = 200


class GitFailed(TiercelError):
    """Its text is what git said."""


def masked(text: str) -> str:
    """A text without the credentials and the query of any URL in it."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


def _settings_of(root: Path) -> dict[str, str]:
    """Variables that give a scratch repository the workspace's way to its remotes. `ps` does not show those."""
    answer = git.ask(root, "config", "--null", "--show-scope", "--get-regexp", _CARRIED) or ""
    fields = answer.split("\0")
    # Conditional includes count as global, so the identity is carried from any scope.
    entries = [
        entry.partition("\n")[::2]
        for scope, entry in zip(fields[::2], fields[1::2], strict=False)
        if scope in ("local", "worktree") or entry.startswith("user.")
    ]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables: dict[str, str] = {}
    for number, (key, value) in enumerate([*entries, *_FIXED.items()], first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(first + len(entries) + len(_FIXED))}


def run(
    cwd: Path, *arguments: str, feed: bytes = b"", variables: Mapping[str, str] | None = None, whole: bool = False
) -> bytes:
    """Runs git, and returns its output. With `whole`, git finishes even if Tiercel is interrupted or killed."""
    log.debug("running git %s", masked(" ".join(arguments)))
    with subprocess.Popen(
        ["git", "--literal-pathspecs", *arguments],
        cwd=cwd,
        env=git.outside_hook(os.environ) | dict(variables or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=whole,
    ) as process:
        try:
            output, errors = process.communicate(feed)
        except BaseException:
            process.wait() if whole else process.terminate()
            raise
    if process.returncode:
        lines = masked(errors.decode(errors="replace")).splitlines()
        said = [line.rstrip() for line in lines if line.strip() and not line.startswith(("hint:", "Cloning into"))]
        raise GitFailed("".join(f"  {line}\n" for line in said[-15:] or [f"exit code {process.returncode}"]))
    return output


def text(cwd: Path, *arguments: str) -> str:
    return os.fsdecode(run(cwd, *arguments)).strip()


class Entry(NamedTuple):
    """A file in one of git's trees."""

    mode: str
    id: str


def entries(listing: bytes) -> dict[str, Entry]:
    """The files in the output of `git ls-tree -r -z`, by name."""
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0") if row)
    return {name: Entry(*fields.split()[::2]) for fields, _, name in rows}


class Scratch:
    """The bare repository in which a target is read and its next commit is made."""

    def __init__(self, folder: Path, root: Path) -> None:
        """It reaches remotes, and names the committer, as the workspace at `root` does."""
        self.folder = folder
        self._variables = _settings_of(root)

    def git(self, *arguments: str, feed: bytes = b"") -> bytes:
        at = [] if arguments[0] in ("init", "clone") else [f"--git-dir={self.folder}"]
        return run(self.folder, *at, *arguments, feed=feed, variables=self._variables)

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.git(*arguments)).strip()

    def git_in(self, tree: Path, *arguments: str, feed: bytes = b"") -> bytes:
        """Runs git with `tree` as the working tree, whose .gitattributes then apply."""
        at = (f"--git-dir={self.folder}", f"--work-tree={tree}", "-c", "core.bare=false", "-c", "core.safecrlf=false")
        return run(tree, *at, *arguments, feed=feed, variables=self._variables)

    def files(self, tree: str) -> dict[str, Entry]:
        return entries(self.git("ls-tree", "-r", "-z", tree))

    def blob(self, id: str) -> bytes:
        return self.git("cat-file", "blob", id)

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        for first in range(0, len(ids), _BLOBS_AT_ONCE):
            wanted = "".join(f"{id}\n" for id in ids[first : first + _BLOBS_AT_ONCE])
            contents, at = self.git("cat-file", "--batch=%(objectsize)", feed=wanted.encode()), 0
            while at < len(contents):
                start = contents.index(b"\n", at) + 1
                at = start + int(contents[at:start]) + 1
                yield contents[start : at - 1]

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        try:
            self.git("var", "GIT_AUTHOR_IDENT")
            self.git("var", "GIT_COMMITTER_IDENT")
        except GitFailed:
            log.debug("git knows no author or committer, so the commit is in Tiercel's name")
            self._variables |= _NOBODY
        return self.text("commit-tree", tree, *(["-p", parent] if parent else []), "-m", message)
