"""Which of the workspace's files a client's site may show."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from tiercel import git
from tiercel.config.model import Workspace
from tiercel.release.deploys import Withheld, products_of
from tiercel.release.moves import refuse_misplaced
from tiercel.release.needs import may_be_made_from
from tiercel.release.outputs import Outputs
from tiercel.release.tracked import filtered, in_git
from tiercel.tree import relative, walk


class Public:
    """Says whether the site may show a file.

    It may not if git ignores or filters it, if it lies outside the tree, or if none of the client's deploys ships it.
    """

    def __init__(self, workspace: Workspace, client: str) -> None:
        """Refuses a tree in which what is withheld cannot be told from the rest."""
        self._root = root = workspace.root
        deploys = [name for name, deploy in workspace.config.deploys.items() if client in deploy.clients]
        self.products = products_of(workspace, deploys) if deploys else list(workspace.config.products)
        self._workspace = workspace
        self.withheld = Withheld(workspace, deploys)
        self._known: set[str] | None = None
        if tracked := in_git(root):
            names = {*tracked, *(git.files(root, "--others", "--exclude-standard") or ())}
            self._known = names - filtered(root, names)
        else:
            folders = walk(root, set(map(str, workspace.outputs))) if self.withheld else ()
            names = {relative(os.path.join(here, name), root) for here, _, found in folders for name in found}
        # Once a folder has moved, a stray file in its old place must not pass for the product.
        refuse_misplaced(workspace, self.withheld, tracked or names, f"The site of {client}")
        self.outputs = Outputs(workspace, self.withheld, names)
        self._decided = cache(self._decide)

    def __call__(self, path: Path | str) -> bool:
        return self._decided(str(path))

    def _decide(self, path: str) -> bool:
        real = Path(os.path.realpath(self._root / path))
        name = relative(real, self._root)
        inside = real.is_relative_to(self._root) and real.is_file()
        named = relative(self._root / path, self._root) not in self.withheld
        known = self._known is None or name in self._known
        return inside and named and known and name not in self.withheld and not self._may_leak(name)

    def _may_leak(self, name: str) -> bool:
        """In an artifact, the tasks' outputs were made from what it ships."""
        built = self._workspace.absence.artifact
        is_doubtful = may_be_made_from(self.withheld, self._workspace, name) and not (built and built.had(name))
        return is_doubtful or self.outputs.may_leak(name)
