"""Runs uv so that it asks the indexes of a search, in their order, and no others."""

from __future__ import annotations

import os
import re
import subprocess
import sys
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
_OF_SOLVING = ("pip", "constraint-dependencies", "override-dependencies", "exclude-newer", "resolution")
_HASH = re.compile(r"--hash=(\S+)")
_PLANNED = re.compile(r"^ \+ ([\w.-]+)==", re.MULTILINE)


class Session:
    """For the building of one environment, in `prefix`."""

    def __init__(self, search: Search, root: Path, prefix: Path, variables: Mapping[str, str]) -> None:
        self._search = search
        self._root = root
        self._prefix = prefix
        self._variables = variables
        self._pip = ["pip", "install", "--python", str(python_of(prefix))]
        self._pages: dict[str, str] = {}
        """For a package, the list of its files in a later index."""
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
        search, order = self._search, order or self._search.order
        if not (search.known or search.insecure_hosts or search.settings or order != [DEFAULT]):
            return uv.run(arguments, self._root, {**self._variables, **variables})
        config = settings.other_settings(home or self._root)
        while True:
            config["find-links"] = [*(one.url for one in search.links), *self._pages.values()]
            with self._configured(order, config) as (option, own):
                done = uv.run([*arguments, option], self._root, {**own, **variables})
            if not (done.returncode and self._look_further(done.stderr, order)):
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
        while True:
            with self._pinning() as pinned:
                done = self.run([*self._pip, *arguments, *pinned, *self._blocking(waiting)])
            if not (needed := [name for name in waiting if done.returncode and _absent_file(name) in done.stderr]):
                return done
            self._pinned |= {name: waiting.pop(name) for name in needed}

    def _routes(self, local: Collection[str]) -> list[Route]:
        only = self._search.order[0].address if len(self._search.order) == 1 else None
        return [one for one in self._search.routes if one.pattern not in local and one.index.address != only]

    def _blocking(self, names: Iterable[str]) -> list[str]:
        if not (lines := [f"{name} @ {(self._prefix / _absent_file(name)).as_uri()}" for name in names]):
            return []
        path = self._prefix / "routed.txt"
        path.write_text("\n".join(lines), encoding="utf-8")
        return uv.file_option("--constraints", relative(path, self._root), "UV_CONSTRAINT")

    def _look_further(self, said: str, order: list[Index]) -> bool:
        """Lets uv see a later index's versions of the packages that it could not solve. Returns whether there are any.

        pip, Poetry and PDM do that for every package, so a stranger's can take a private one's place. Here the
        earlier index must be the public one, or must have copied the package from the later one.
        """
        before = len(self._pages)
        addresses = [one.address for one in order]
        for name, url in _STOPPED_AT.findall("" if _REFUSED.search(said) else said):
            address = index(url, self._root).address
            address = address if address in addresses else DEFAULT.address
            if name in self._pages or address not in self._search.lenient or address not in addresses:
                continue
            stop, *later = order[addresses.index(address) :]
            if source := self._stand_in(name, stop, later):
                page = f"{(source.url or self._public).rstrip('/')}/{name}/"
                self._pages[name] = source.url if source.is_flat else page + ("index.html" if source.is_folder else "")
        return len(self._pages) > before

    def _stand_in(self, name: str, stop: Index, later: list[Index]) -> Index | None:
        if stop.address == self._search.public.address:
            return next((one for one in later if self._newest(name, one)), None)
        if found := self._newest(name, stop):
            pin, hashes = found.split()[0], set(_HASH.findall(found))
            return next((one for one in later if hashes & {*_HASH.findall(self._newest(pin, one))}), None)
        return None

    def _newest(self, requirement: str, where: Index) -> str:
        """The newest version there, with the hashes of its files. It may have files for another Python only."""
        for minor in range(sys.version_info.minor + 4, 7, -1):
            asked = self._ask(requirement, where, f"--python-version=3.{minor}")
            if not asked.returncode or "was not found in the package registry" in asked.stderr:
                break
        return asked.stdout

    def _ask(self, requirement: str, where: Index, *options: str) -> Done:
        arguments = ["pip", "compile", "-", "--no-deps", "--universal", "--generate-hashes", "--no-header", *options]
        arguments += ["--no-annotate", "--python", str(python_of(self._prefix))]
        config = {key: value for key, value in settings.other_settings(self._root).items() if key not in _OF_SOLVING}
        with self._configured([where], config) as (option, variables):
            variables |= {"UV_INDEX": "", "UV_INDEX_STRATEGY": "first-index", "UV_CONSTRAINT": "", "UV_OVERRIDE": ""}
            return uv.run([*arguments, option], self._root, variables, feed=requirement)

    def check(self) -> None:
        """Refuses where uv would pass over an index that it cannot ask."""
        order = self._search.order
        if is_true(os.environ.get("UV_OFFLINE", settings.other_settings(self._root).get("offline"))):
            remote = next((one for one in order if not one.is_folder), DEFAULT)
            if remote != DEFAULT and any(one.is_folder for one in order[order.index(remote) :]):
                raise TiercelError(f"The index {remote.shown} cannot be followed while uv is offline.")
        elif str(os.environ.get("UV_INDEX_STRATEGY", self._search.settings.get("index-strategy"))).startswith("unsafe"):
            # When it asks all indexes at once, it takes one that refuses it for an empty one.
            for one in (one for one in order if one != DEFAULT and not one.is_folder):
                if refusal := _REFUSED.search(self._ask("pytest", one).stderr):
                    raise TiercelError(f"The index {one.shown} cannot be followed: it answers {refusal[0]}.")

    @contextmanager
    def _configured(self, order: list[Index], config: dict[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
        """An option and variables for uv. Only a file can give it an order whole; credentials stay out of that."""
        search = self._search
        entries = [self._entry(one) for one in order[:-1]]
        entries += [self._entry(one) | {"default": True} for one in order[-1:] if one != DEFAULT]
        entries += [
            self._entry(one) | {"explicit": True, "default": not order} for one in search.known if one not in order
        ]
        config = config | search.settings | {"index": entries, "no-index": not (order or search.routes)}
        config["allow-insecure-host"] = search.insecure_hosts
        variables = dict.fromkeys(settings.VARIABLES, "") | settings.overriding(search.known) | self._credentials
        with TemporaryDirectory() as folder:
            (path := Path(folder, "uv.toml")).write_text(tomlkit.dumps(config), encoding="utf-8")
            yield f"--config-file={path}", {**self._variables, **variables}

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
