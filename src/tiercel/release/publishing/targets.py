"""What `publish` and `publish-private` name."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiercel import git
from tiercel.config.model import Workspace
from tiercel.errors import TiercelError
from tiercel.release.publishing.command import masked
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


def target_of(workspace: Workspace, deploy: str, *, private: bool) -> Target:
    section, root = workspace.table.deploys[deploy], workspace.root
    written = section.publish_private if private else section.publish
    key = f"deploys.{deploy}.publish{'-private' if private else ''}"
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
        raise refuse("which does not exist. Mend the path, or create the repository.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise refuse("which Tiercel did not make. Name an empty folder, a new one, or a git repository.")
    return Target("new", str(folder), shown)
