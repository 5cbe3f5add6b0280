"""Installs what a uv.lock says, from the user's mirror where that has taken the place of the lock's index."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tiercel.agent import log
from tiercel.config.lock_files import Locked, read_lock
from tiercel.environments import requirements
from tiercel.environments.indexes import uv as settings
from tiercel.environments.indexes.client import Client, Completed
from tiercel.environments.indexes.declared import DEFAULT, Index, parse_index
from tiercel.environments.indexes.session import Session
from tiercel.environments.inputs import from_index
from tiercel.errors import TiercelError
from tiercel.tree import relative

_NOT_SERVED = re.compile(r"Failed to download[^`]*`([\w.-]+)==([^`]+)`.*client error \((40[34]|410)", re.DOTALL)


class UvLock:
    """The lock at `path`, for the environment in `prefix`. `check` raises the error for a uv that has failed."""

    def __init__(
        self, path: Path, prefix: Path, client: Client, indexes: Session, check: Callable[[Completed], None]
    ) -> None:
        self._path, self._prefix, self._client, self._indexes, self._check = path, prefix, client, indexes, check
        self._shown = relative(path, client.root)
        self._packages = read_lock(path).packages
        self._variables = {"UV_PROJECT_ENVIRONMENT": str(prefix)}
        self._replaced = self._find_replaced()

    def install(self, member: Path, selection: Sequence[str], left_out: Sequence[str]) -> None:
        """Installs a member's dependencies. `selection` has uv's options for groups and extras."""
        project = ["--project", str(member), *self._client.python]
        if not settings.is_frozen():
            self._check_fresh(project)
        wanted = ["--frozen", "--no-default-groups", *project, *selection]
        if self._replaced:
            self._install_from_mirror(wanted, left_out)
        skipped = (f"--no-install-package={name}" for name in sorted({*left_out, *from_index(self._prefix)}))
        done = self._indexes.run(["sync", "--inexact", *wanted, *skipped], self._variables, self._path.parent)
        if done.returncode and (refused := _NOT_SERVED.search(done.stderr)):
            raise TiercelError(
                f"{self._shown} holds {refused[1]} {refused[2]}, whose file the index does not serve ({refused[3]}). "
                f"If the release was withdrawn, run `uv lock --upgrade-package {refused[1]}`. Otherwise check your "
                "credentials, or name your mirror in UV_DEFAULT_INDEX or to pip."
            )
        self._check(done)

    def _find_replaced(self) -> list[Index]:
        """The lock's indexes that were the default one, until the user named another."""
        search = self._client.search
        is_overridden = bool(os.environ.get("UV_DEFAULT_INDEX"))
        if search.public == DEFAULT and not is_overridden:
            return []
        own = settings.nearest_file(self._path.parent) if is_overridden else None
        locked = {self._index(locked).address: self._index(locked) for locked in self._packages}
        return [locked[address] for address in sorted(locked.keys() & self._client.replaced(own))]

    def _index(self, locked: Locked) -> Index:
        return parse_index(locked.registry, self._path.parent)

    def _check_fresh(self, project: list[str]) -> None:
        """A lock is fresh or stale by uv's own settings, to which a mirror adds the indexes that it stands for."""
        check = ["lock", "--check", *project]
        if self._replaced:
            order = [*self._client.search.order, *self._replaced]
            checked = self._indexes.run(check, self._variables, self._path.parent, order)
        else:
            checked = self._client.run_as_configured(check, self._variables)
        if checked.returncode and "needs to be updated" in checked.stderr:
            raise TiercelError(
                f"{self._shown} is out of date: it does not match the pyproject.toml files. "
                "Run `uv lock`, and commit the result."
            )
        self._check(checked)

    def _install_from_mirror(self, wanted: list[str], left_out: Sequence[str]) -> None:
        """`uv sync` would fetch the addresses in the lock, whatever index it is given."""
        exported = self._indexes.run(["export", *wanted], self._variables, self._path.parent)
        self._check(exported)
        replaced = {index.address for index in self._replaced}
        others = {locked.pin for locked in self._packages if self._index(locked).address not in replaced}
        pins = {locked.pin for locked in self._packages if locked.name not in left_out} - others
        lines = [line for line in requirements.entries(exported.stdout) if line.split()[0] in pins]
        search = self._client.search
        while lines:
            done = self._indexes.install_exactly(lines, self._path.parent)
            words = set(re.findall(r"[\w.-]+", done.stderr)) if "No solution found" in done.stderr else set()
            lacking = [line for line in lines if line.partition("==")[0] in words]
            # uv's own settings still lead to the lock's index if only pip was told of the mirror.
            if not (lacking and search.public.address in search.unknown_to_uv):
                return self._check(done)
            log.debug("the mirror lacks %s", [line.split()[0] for line in lacking])
            lines = [line for line in lines if line not in lacking]
