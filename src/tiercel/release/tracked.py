"""The files that git tracks: all that an artifact or a site may hold."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tiercel import git
from tiercel.config.model import Workspace
from tiercel.config.outputs import RECORD, SHARED
from tiercel.errors import TiercelError
from tiercel.tree import relative


def in_git(root: Path) -> list[str]:
    """The tracked files, with those of submodules. Outside a repository there are none."""
    return git.files(root, "--cached", "--recurse-submodules") or []


def tracked(workspace: Workspace) -> list[str]:
    """The files that an artifact may hold."""
    if not (names := in_git(workspace.root)):
        raise TiercelError(
            f"An artifact holds the files that git tracks, and it tracks none in {workspace.root}. "
            "Put the workspace in a git repository, and add its files."
        )
    # Reports and sites that were committed are left out too: they quote every product's sources.
    home = f"{relative(workspace.coverage_dir, workspace.root)}/"
    records = (name for name in names if name.startswith(home) and name.endswith(f"/{RECORD}"))
    made = [name.removesuffix(RECORD) for name in records if name.count("/") == home.count("/") + 1]
    made += [f"{home}{name}/" for name in SHARED]
    made += [f"{relative(top, workspace.root)}/" for top in workspace.outputs if top != workspace.coverage_dir]
    outputs = tuple(made)
    return [name for name in names if not f"{name}/".startswith(outputs)]


def filtered(root: Path, names: Iterable[str]) -> set[str]:
    """The files that a git filter changes. Under git-crypt, say, the working tree has the secret."""
    fields = os.fsdecode(_answer(root, "check-attr", "-z", "--stdin", "filter", feed=nul_terminated(names))).split("\0")
    plain = ("unspecified", "unset", "set", "lfs")
    return {name for name, driver in zip(fields[::3], fields[2::3], strict=False) if driver not in plain}


def as_stored(path: Path) -> bytes:
    """A file's content in the index of its own repository, which may be a submodule."""
    return _answer(path.parent, "cat-file", "blob", f":./{path.name}")


def nul_terminated(names: Iterable[str]) -> bytes:
    """Names as git reads them with `-z --stdin`."""
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def _answer(folder: Path, *arguments: str, feed: bytes = b"") -> bytes:
    done = git.run(folder, *arguments, feed=feed)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise TiercelError(f"git cannot tell how it stores the files of {folder}:\n{said}")
    return done.stdout
