"""Runs uv so that it asks the indexes of a search, in their order, and no others."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from glob import has_magic
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from tiercel.environments import uv
from tiercel.environments.indexes import uv as settings
from tiercel.environments.indexes.declared import DEFAULT, Index, Route, index, is_true, without_credentials
from tiercel.environments.indexes.precedence import Search
from tiercel.environments.interpreters import python_of
from tiercel.errors import TiercelError
from tiercel.probe.masking import Mask
from tiercel.tree import relative

Done = subprocess.CompletedProcess[str]
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden")
_STOPPED_AT = re.compile(r"`([^`]+)` was found on (\S+), but not at the requested version")
_NO_SETTINGS = dict.fromkeys((*settings.VARIABLES, "UV_CONFIG_FILE", "UV_CONSTRAINT", "UV_OVERRIDE"), "")
_PLANNED = re.compile(r"^ \+ ([\w.-]+)==", re.MULTILINE)


class Session:
    """For the building of one environment, in `prefix`."""

    def __init__(self, search: Search, root: Path, prefix: Path, variables: Mapping[str, str]) -> None:
        self._search = search
        self._root = root
        self._prefix = prefix
        self._variables = variables
        self._pip = ["pip", "install", "--python", str(python_of(prefix))]
        self._looks_further = False
        self._pinned: dict[str, list[Route]] = {}

    def masked(self, text: str) -> str:
        """For what uv printed, which includes a build backend's output."""
        secrets = [one.password or one.username for one in self._search.known]
        secrets += (secret for one in self._search.known for secret in one.secrets)
        secrets += (value for name, value in os.environ.items() if re.fullmatch(r"UV_INDEX_\w+_PASSWORD", name))
        return Mask(secrets)(without_credentials(text))

    def run(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str] = {},
        home: Path | None = None,
        order: list[Index] | None = None,
    ) -> Done:
        """`home` is the folder whose other settings for uv apply, if not the workspace's."""
        order = order or self._search.order
        done = self._run(arguments, order, variables, home)
        if self._may_look_further(done, order):
            self._check_access(order)
            self._looks_further = True
            done = self._run(arguments, order, variables, home)
        return done

    def install(self, arguments: Sequence[str], local: Collection[str]) -> Done:
        """`uv pip install`, with each routed package from its index alone, unless it is one of the `local` ones.

        uv pins only what it is asked for directly. So a routed package is first constrained to a file that is not
        there. If anything needs it, uv fails before it asks any index for it, and is then asked for it directly.
        """
        routes = self._routes(local)
        names = [one.pattern for one in routes if not has_magic(one.pattern)]
        if ahead := [one.index for one in routes if has_magic(one.pattern)]:
            # A dry run shows which names the patterns stand for.
            order = list({one.address: one for one in (*ahead, *self._search.order)}.values())
            dry = self.run([*self._pip, "--dry-run", *arguments], order=order)
            if dry.returncode:
                return dry
            names += _PLANNED.findall(dry.stderr)
        waiting = _matching(routes, names)
        passed: dict[str, list[Index]] = {}
        while True:
            with self._pinning() as pinned:
                done = self.run([*self._pip, *arguments, *pinned, *self._blocking(waiting)])
            if not done.returncode or _REFUSED.search(done.stderr):
                return done
            if needed := [name for name in waiting if _absent_file(name) in done.stderr]:
                self._pinned |= {name: waiting.pop(name) for name in needed}
            elif not self._pass_over(done.stderr, passed):
                return done

    def _routes(self, local: Collection[str]) -> list[Route]:
        only = self._search.order[0].address if len(self._search.order) == 1 else None
        return [one for one in self._search.routes if one.pattern not in local and one.index.address != only]

    def _blocking(self, names: Iterable[str]) -> list[str]:
        if not (lines := [f"{name} @ {(self._prefix / _absent_file(name)).as_uri()}" for name in names]):
            return []
        path = self._prefix / "routed.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        return uv.file_option("--constraints", relative(path, self._root), "UV_CONSTRAINT")

    def _may_look_further(self, done: Done, order: list[Index]) -> bool:
        """pip, Poetry and PDM go on to the next index for a version that one lacks. uv does not, for its own."""
        earlier = order[:-1]
        is_unsolved = "No solution found" in done.stderr and not _REFUSED.search(done.stderr)
        is_allowed = bool(earlier) and all(one.address in self._search.lenient for one in earlier)
        return is_unsolved and is_allowed and not (self._looks_further or self._strategy)

    def _pass_over(self, said: str, passed: dict[str, list[Index]]) -> bool:
        """Where some indexes are uv's own, packages go past the others one by one. Returns whether one has."""
        order, lenient = self._search.order, self._search.lenient
        if self._looks_further or self._strategy:
            return False
        for name, url in _STOPPED_AT.findall(said):
            at = next((at for at, one in enumerate(order) if one.address == index(url, self._root).address), None)
            if name not in self._pinned and at is not None and all(one.address in lenient for one in order[at:-1]):
                passed[name] = order[at + 1 :]
                break
        name = next((name for name in reversed(passed) if passed[name] and name in said), "")
        if name:
            self._pinned[name] = [Route(name, passed[name].pop(0))]
        return bool(name)

    @cached_property
    def _strategy(self) -> str:
        """The one that the user has chosen."""
        return os.environ.get("UV_INDEX_STRATEGY") or str(self._search.settings.get("index-strategy", ""))

    def check(self) -> None:
        """Refuses where uv would pass over an index that it cannot ask."""
        order = self._search.order
        if is_true(os.environ.get("UV_OFFLINE", settings.other_settings(self._root).get("offline"))):
            remote = next((one for one in order if not one.is_folder), DEFAULT)
            if remote != DEFAULT and any(one.is_folder for one in order[order.index(remote) :]):
                raise TiercelError(f"The index {remote.shown} cannot be followed while uv is offline.")
        elif self._strategy.startswith("unsafe"):
            self._check_access(order)

    def _check_access(self, order: list[Index]) -> None:
        """When uv asks all indexes at once, it takes one that refuses it for an empty one."""
        for one in (one for one in order if one != DEFAULT and not one.is_folder):
            asked = self._run(
                [*self._pip, "--dry-run", "--no-deps", "--reinstall", "--index-strategy=first-index", "pytest"], [one]
            )
            if refusal := _REFUSED.search(asked.stderr):
                raise TiercelError(f"The index {one.shown} cannot be followed: it answers {refusal[0]}.")

    def _run(
        self, arguments: Sequence[str], order: list[Index], variables: Mapping[str, str] = {}, home: Path | None = None
    ) -> Done:
        """Only a configuration file can give uv this order whole. Credentials go in variables."""
        search = self._search
        further = {"UV_INDEX_STRATEGY": "unsafe-first-match"} if self._looks_further else {}
        variables = {**self._variables, **further, **variables}
        if not (search.known or search.links or search.insecure_hosts or order != [DEFAULT]):
            return uv.run(arguments, self._root, variables)

        others = [one for one in search.known if one not in order]
        entries = [self._entry(one) for one in order[:-1]]
        entries += [self._entry(one) | {"default": True} for one in order[-1:] if one != DEFAULT]
        entries += [self._entry(one) | {"explicit": True, "default": not order} for one in others]
        config = settings.other_settings(home or self._root) | search.settings
        config["allow-insecure-host"] = [*config.get("allow-insecure-host", ()), *search.insecure_hosts]
        config |= {"find-links": [one.url for one in search.links], "index": entries}
        config["no-index"] = not (order or search.routes)
        with TemporaryDirectory() as folder:
            Path(folder, "uv.toml").write_text(tomlkit.dumps(config), encoding="utf-8")
            own = dict.fromkeys(settings.VARIABLES, "") | settings.overriding(search.known) | self._credentials
            return uv.run([*arguments, f"--config-file={Path(folder, 'uv.toml')}"], self._root, own | variables)

    @contextmanager
    def _pinning(self) -> Iterator[list[str]]:
        """Arguments that ask for each pinned package from its index, which only a pyproject.toml can say."""
        sources = {
            name: [{"index": self._name(one.index), **({"marker": one.marker} if one.marker else {})} for one in routes]
            for name, routes in self._pinned.items()
        }
        used = {self._name(one.index): self._entry(one.index) for routes in self._pinned.values() for one in routes}
        project = {
            "dependency-groups": {"routed": list(sources)},
            "tool": {"uv": {"sources": sources, "index": list(used.values())}},
        }
        with TemporaryDirectory() as folder:
            (path := Path(folder, "pyproject.toml")).write_text(tomlkit.dumps(project), encoding="utf-8")
            yield [f"--group={path}:routed"] if sources else []

    def _entry(self, one: Index) -> dict[str, Any]:
        return {"name": self._name(one), "url": one.url or self._public, **one.settings}

    def _name(self, one: Index) -> str:
        return self._names.get(one.address, "tiercel-public")

    @cached_property
    def _names(self) -> dict[str, str]:
        """By address. An index keeps its name if it can, since uv looks for credentials under that."""
        names: dict[str, str] = {}
        for number, one in enumerate(self._search.known):
            name = re.sub(r"[^\w.-]", "-", one.name, flags=re.ASCII)
            is_free = name and _variable(name) not in map(_variable, names.values())
            names.setdefault(one.address, name if is_free else f"tiercel-{number}")
        return names

    @cached_property
    def _credentials(self) -> dict[str, str]:
        pairs = (
            (f"{_variable(self._name(one))}_{part}", value)
            for one in self._search.known
            for part, value in (("USERNAME", one.username), ("PASSWORD", one.password))
        )
        return {name: value for name, value in pairs if value and name not in os.environ}

    @cached_property
    def _public(self) -> str:
        """The address of the index that uv uses by default."""
        arguments = ["pip", "compile", "--no-config", "--offline", "--emit-index-url", "--no-header", "-"]
        asked = uv.run([*arguments, "--python", str(python_of(self._prefix))], self._root, _NO_SETTINGS)
        return asked.stdout.split()[1]


def _matching(routes: Iterable[Route], names: Iterable[str]) -> dict[str, list[Route]]:
    """For each name, the first route that fits, or those for different platforms."""
    routes, found = list(routes), {}
    for name in names:
        if fitting := [one for one in routes if fnmatchcase(name, one.pattern)]:
            marked = {one.marker: one for one in reversed(fitting) if one.marker}
            found[name] = list(marked.values()) if fitting[0].marker else fitting[:1]
    return found


def _absent_file(name: str) -> str:
    return f"routed/{name.replace('-', '_')}-0-py3-none-any.whl"


def _variable(name: str) -> str:
    return "UV_INDEX_" + re.sub(r"[\W_]", "_", name).upper()
