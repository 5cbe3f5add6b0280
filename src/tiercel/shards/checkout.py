"""Whether a run from another checkout tested the code of this one, and on the same Python."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from tiercel import git, snapshot
from tiercel.config.absence import owned
from tiercel.config.model import Workspace, code_folders, is_settings_file
from tiercel.environments import interpreters
from tiercel.shards.runs import StoredRun
from tiercel.tree import within

_NOT_FOR_IMAGES = re.compile(r"\.|docs?/|LICEN[CS]E|(.*/)?(\.git\w+|Dockerfile[^/]*|[^/]*\.(md|rst))$")
_BUILT = (".so", ".pyd", ".dll", ".dylib", ".o")


@cache
def python_version(python: Path) -> str:
    return ".".join(map(str, interpreters.version(python))) or interpreters.asked_version(python)


def large_digests(workspace: Workspace, state: dict[str, str]) -> dict[str, str]:
    """Digests of the files that a snapshot knows only by size and time, since the time differs in each checkout."""
    return {name: snapshot.digest(workspace.root / name) for name, digest in state.items() if " " in digest}


class Checkout:
    """The code that the merge runs in. Logs, downloads and build products are not code, and an image may lack docs."""

    def __init__(
        self,
        workspace: Workspace,
        state: dict[str, str],
        unrelated: Collection[Path],
        selects: Callable[[str], bool],
        made: Collection[str],
    ) -> None:
        """`state` is its snapshot. `unrelated` files and folders are the merge's own inputs and outputs.

        `selects` tells whether a change of a file selects any test. `made` names the tasks that have passed here.
        """
        self._workspace, self._made = workspace, set(made)
        self._root = root = workspace.root
        self._state = state
        self._unrelated = set(unrelated) - {root, *root.parents}
        self._python = code_folders(workspace)
        # Without one of its folders a product is inactive, and its tests are skipped.
        products = {top for product in workspace.config.products.values() for top in owned(root, product)}
        self._code = (self._python | products) - {root}
        self._selects = cache(selects)
        self._tracked = set(git.files(root, "--cached") or ())
        self._commit = git.commit(root)
        self._counts_as_code = cache(self._is_code)
        self._ignored: dict[str, bool] = {}

    def differences(self, run: StoredRun, state: dict[str, str]) -> list[str]:
        """The files in which another checkout's snapshot, `state`, differs from this one.

        Of the tasks' untracked outputs only Python code counts, where both made it or the run measured it. The rest may
        be absent or outdated on a side that did not need them, and a wheel or a binary is seldom the same twice.
        """
        large, commit = (run.seal.large, run.seal.commit) if run.seal else ({}, None)
        mine = self._state
        edited = [name for name in mine.keys() & state.keys() if not self._same(name, state[name], large.get(name))]
        found = [name for name in edited if name in self._tracked or self._counts_as_code(name)]
        other_commit = bool(commit and self._commit and commit != self._commit)
        unmatched = mine.keys() ^ state.keys()
        found += self._not_ignored(
            [name for name in unmatched if other_commit or self._counts_as_code(name) or self.is_data(name)]
        )
        found = [name for name in found if name in self._tracked or not self.producer(name)]
        both = self._made.intersection(task.name for task in run.tasks if task.status == "passed")
        for name in (name for name in (*edited, *unmatched) if name.endswith(".py") and self.producer(name)):
            is_used = self.producer(name) in both or (name in state and run.may_have_measured(name))
            found += [name] if is_used and self._counts_as_code(name) else []
        return sorted(name for name in set(found) if not within(self._root / name, self._unrelated))

    def producer(self, name: str) -> str | None:
        """The name of the task that has this file among its outputs."""
        task = self._workspace.producer_of(self._root / name)
        return task.name if task else None

    def is_data(self, name: str) -> bool:
        """Whether it is no code, but tests may read it. Where it is missing they may skip, or have fewer cases."""
        plain = name in self._tracked and not self._counts_as_code(name) and not _NOT_FOR_IMAGES.match(name)
        return plain and self._selects(name)

    def _same(self, name: str, theirs: str, content: str | None) -> bool:
        mine = self._state[name]
        if " " not in mine:
            return mine == theirs
        if content:
            return snapshot.digest(self._root / name) == content
        return mine.partition(" ")[0] == theirs.partition(" ")[0]

    def _is_code(self, name: str) -> bool:
        path = self._root / name
        if is_settings_file(os.path.basename(name)) or within(path, self._code):
            return name in self._tracked or not name.endswith(_BUILT)
        return name.endswith(".py") and within(path, self._python) and not name.startswith("build/")

    def _not_ignored(self, names: list[str]) -> list[str]:
        """Those of the files that git does not ignore here. An image has no git, so its snapshot lists them all."""
        new = [name for name in names if name not in self._ignored]
        inside = (name for name in new if self._tracked and not os.path.isabs(name) and ".." not in Path(name).parts)
        ignored = git.ignored(self._root, inside)
        self._ignored |= {name: name in ignored for name in new}
        return [name for name in names if not self._ignored[name]]
