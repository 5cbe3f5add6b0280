"""Installs into one environment, with each package from the index that it may come from."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from fnmatch import fnmatchcase
from glob import has_magic
from pathlib import Path

from tiercel.environments import uv
from tiercel.environments.indexes import uv as settings
from tiercel.environments.indexes.client import Client, Completed, without_choices
from tiercel.environments.indexes.declared import DEFAULT, Index, Route, is_true
from tiercel.environments.indexes.mirrors import Mirrors, Remembered
from tiercel.errors import TiercelError
from tiercel.tree import relative

_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden")
_FAILURE = re.compile("error: |\N{MULTIPLICATION SIGN} ")
"""The second is how an older uv begins."""
_VERBOSE = re.compile(r"^(?:DEBUG|INFO|WARN) .*\n(?:[ \t].*\n)*", re.MULTILINE)
_PLANNED = re.compile(r"^ \+ ([\w.-]+)==", re.MULTILINE)


class Session:
    """Runs uv until it succeeds or fails for good, and keeps what each try teaches about routes and mirrors."""

    def __init__(self, client: Client, prefix: Path, local: Collection[str], remembered: Remembered) -> None:
        self._client = client
        self._search = client.search
        self._root = client.root
        self._prefix = prefix
        self._local = local
        """The workspace's own packages, which no index is asked about."""
        self._pip = client.install
        self._mirrors = Mirrors(client, remembered)
        self._pinned: dict[str, list[Route]] = {}
        self._unset: dict[str, str] = {}
        """The variables by which the user has uv choose among versions, if those choices are not to count."""

    def without_choices(self, *, dated: bool) -> Session:
        """A session in which the user's constraints and overrides do not count, nor `exclude-newer` unless `dated`."""
        other = copy(self)
        other._unset = dict.fromkeys(("UV_CONSTRAINT", "UV_OVERRIDE", *(() if dated else ["UV_EXCLUDE_NEWER"])), "")
        return other

    def run(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str] = {},
        home: Path | None = None,
        order: list[Index] | None = None,
    ) -> Completed:
        """`home` is the folder whose other settings for uv apply, if not the workspace's."""
        order = order or self._search.order
        config = settings.other_settings(home) if home else self._client.settings
        if is_altered := bool(self._unset):
            config, variables = (
                without_choices(config, dated="UV_EXCLUDE_NEWER" not in self._unset),
                {**self._unset, **variables},
            )
        while True:
            done = self._client.run(arguments, order, self._mirrors.added_to(config), variables, is_altered=is_altered)
            if not self._mirrors.learn(done.stderr, order, {*self._pinned, *self._local}):
                return done

    def install(self, arguments: Sequence[str]) -> Completed:
        """`uv pip install`, with each routed package from its index alone.

        uv pins only what it is asked for directly. So a routed package is first constrained to a file that is not
        there. If anything needs it, uv fails before it asks any index for it, and is then asked for it directly.
        """
        routes, trial = self._routes(), [*arguments, *({"--dry-run"} - {*arguments})]
        names = [route.pattern for route in routes if not has_magic(route.pattern)]
        if ahead := [route.index for route in routes if has_magic(route.pattern)]:
            # A dry run shows which names the patterns stand for.
            order = list({index.address: index for index in (*ahead, *self._search.order)}.values())
            dry = self.run([*self._pip, *trial], order=order)
            if dry.returncode:
                return dry
            names += _PLANNED.findall(dry.stderr)
        waiting = _matching(routes, names)
        if self._mirrors.are_possible:
            tried = self._solve([*trial, "--verbose"], waiting)
            if "--dry-run" in arguments:
                tried.stderr = _VERBOSE.sub("", tried.stderr)
                return tried
        return self._solve(arguments, waiting)

    def install_exactly(self, lines: Sequence[str], home: Path) -> Completed:
        """Installs these pins, and nothing else. Hashes make it safe to look in every index."""
        path = self._prefix / "locked.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        arguments = [*self._pip, "--no-deps", f"--requirements={relative(path, self._root)}"]
        variables = {"UV_INDEX_STRATEGY": "unsafe-first-match"} if all("--hash" in line for line in lines) else {}
        return self.without_choices(dated=False).run(arguments, variables, home)

    def _solve(self, arguments: Sequence[str], waiting: dict[str, list[Route]]) -> Completed:
        while True:
            with self._client.pinning(self._pinned) as pinned:
                done = self.run([*self._pip, *arguments, *pinned, *self._blocking(waiting)])
            errors = _FAILURE.split(done.stderr, maxsplit=1)[-1] if done.returncode else ""
            if not (needed := [name for name in waiting if _absent_file(name) in errors]):
                return done
            self._pinned |= {name: waiting.pop(name) for name in needed}

    def _routes(self) -> list[Route]:
        places = [*self._search.order, *self._search.links]
        only = places[0].address if len(places) == 1 else None  # nothing else could supply its packages
        return [
            route for route in self._search.routes if route.pattern not in self._local and route.index.address != only
        ]

    def _blocking(self, names: Iterable[str]) -> list[str]:
        if not (lines := [f"{name} @ {(self._prefix / _absent_file(name)).as_uri()}" for name in names]):
            return []
        path = self._prefix / "routed.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        own = uv.file_option("--constraints", relative(path, self._root), "UV_CONSTRAINT")
        return own[:1] if self._unset else own

    def check(self) -> None:
        """Refuses where uv would pass over an index that it cannot ask."""
        order = self._search.order
        if is_true(os.environ.get("UV_OFFLINE", self._client.settings.get("offline"))):
            remote = next((index for index in order if not index.is_folder), DEFAULT)
            if remote != DEFAULT and any(index.is_folder for index in order[order.index(remote) :]):
                raise TiercelError(f"The index {remote.shown} cannot be followed while uv is offline.")
        elif self._search.asks_all:
            # When it asks all indexes at once, it takes one that refuses it for an empty one.
            for index in (index for index in order if index != DEFAULT and not index.is_folder):
                if refusal := _REFUSED.search(self._client.ask("pytest", index).stderr):
                    raise TiercelError(f"The index {index.shown} cannot be followed: it answers {refusal[0]}.")


def _absent_file(name: str) -> str:
    return f"routed/{name.replace('-', '_')}-0-py3-none-any.whl"


def _matching(routes: Iterable[Route], names: Iterable[str]) -> dict[str, list[Route]]:
    """For each name, the first route that fits, or those for different platforms."""
    routes, found = list(routes), {}
    for name in names:
        if fitting := [route for route in routes if fnmatchcase(name, route.pattern)]:
            marked = {route.marker: route for route in reversed(fitting) if route.marker}
            found[name] = list(marked.values()) if fitting[0].marker else fitting[:1]
    return found
