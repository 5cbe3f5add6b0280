"""Tells a package that an extra index only mirrors from one that is its own.

pip, Poetry and PDM take the best version of any index, so a stranger's package can replace a private one. uv stops at
the first index that has the name, so a stale mirror holds a package back. Here uv sees a later index's versions of a
package if, and only if, the first index has a copy of one of that index's files.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec import Struct

from tiercel.agent import log
from tiercel.config.lock_files import read_lock
from tiercel.config.packages import canonical, read_package
from tiercel.config.pins import parse_requirement
from tiercel.config.reading import section
from tiercel.environments.indexes.client import Client, public_address
from tiercel.environments.indexes.declared import DEFAULT, Index
from tiercel.environments.indexes.finding import Finder
from tiercel.environments.indexes.precedence import search
from tiercel.errors import TiercelError

_CONSIDERED = re.compile(r"Adding (?:direct dependency|transitive dependency for \S+): ([a-z0-9][a-z0-9-]*)")
_FROM_A_URL = re.compile(r"compatible version of ([a-z0-9-]+)\S* @ ")
_UNSOLVED = re.compile(r"`([a-z0-9-]+)[^`]*` was found on \S+, but not at the requested version")
_HASH = re.compile(r"--hash=(\S+)")


class Release(Struct, frozen=True):
    pin: str
    hashes: frozenset[str]
    options: tuple[str, ...]
    """Those with which uv found it."""


Remembered = dict[tuple[str, ...], list[Index]]
"""For a package and an order of indexes, those that may supply it too. The environments of a run share it."""


def newest(client: Client, name: str, where: Index) -> Release | None:
    """The newest release of a package in one index, even if it has files for other Pythons only."""
    if where.is_folder and not (where.is_flat or os.path.isdir(os.path.join(where.url, name))):
        return None
    others = (("--universal", f"--python-version=3.{minor}") for minor in range(sys.version_info.minor + 4, 7, -1))
    for options in ((), *others):
        asked = client.ask(name, where, *options)
        if asked.stdout.strip():
            return Release(asked.stdout.split()[0], frozenset(_HASH.findall(asked.stdout)), options)
        if "No solution found" not in asked.stderr:
            return Release(name, frozenset(), ())  # it cannot be asked, so nothing may take its place
        if "was not found in the package registry" in asked.stderr:
            return None
    return Release(name, frozenset(), ())


def originals(client: Client, release: Release, others: Sequence[Index]) -> list[Index]:
    """Those of the indexes that have one of its files too."""
    answers = ((index, client.ask(release.pin, index, *release.options)) for index in others if release.hashes)
    return [index for index, answer in answers if release.hashes.intersection(_HASH.findall(answer.stdout))]


class Mirrors:
    """Learns, from uv's output, which packages may come from a later index too."""

    def __init__(self, client: Client, remembered: Remembered) -> None:
        self._client = client
        self._search = client.search
        self._remembered = remembered
        self._sources: dict[str, list[Index]] = {}
        self._ceilings: list[str] = []

    @property
    def are_possible(self) -> bool:
        earlier = {index.address for index in self._search.order[:-1]} - {self._search.public.address}
        return bool(earlier & self._search.unknown_to_uv) and not self._search.asks_all

    def added_to(self, config: dict[str, Any]) -> dict[str, Any]:
        """uv joins the files of a `find-links` page to those of the first index."""
        pages = (self._client.page(name, index) for name, sources in self._sources.items() for index in sources)
        keys = ("constraint-dependencies", "build-constraint-dependencies") if self._ceilings else ()
        bounds = {key: [*config.get(key, ()), *self._ceilings] for key in keys}
        return config | bounds | {"find-links": [*(index.url for index in self._search.links), *pages]}

    def learn(self, output: str, order: list[Index], settled: Collection[str]) -> bool:
        """Looks into the packages that uv names, except the `settled` ones. Returns whether it should try again."""
        unsolved = set(_UNSOLVED.findall(output))
        names = sorted(
            {*_CONSIDERED.findall(output), *unsolved}.difference(settled, _FROM_A_URL.findall(output), self._sources)
        )
        with ThreadPoolExecutor() as pool:
            found = dict(zip(names, pool.map(lambda name: self._find(name, order), names), strict=True))
        self._sources |= found
        # Nothing is lost where the public index gives way, as it does to a supplemental source.
        addresses = [*(index.address for index in order), self._search.public.address]
        public = addresses.index(self._search.public.address)
        for name in sorted(unsolved.difference(settled)) if order[public + 1 :] else ():
            if not (self._sources[name] or any(newest(self._client, name, index) for index in order[:public])):
                found[name] = self._sources[name] = [
                    index for index in order[public + 1 :] if newest(self._client, name, index)
                ]
        for name, sources in found.items():
            if sources:
                log.debug("%s may also come from %s", name, [index.shown for index in sources])
        self._ceilings += self._ceilings_of(found)
        return any(found.values())

    def _find(self, name: str, order: list[Index]) -> list[Index]:
        key = (name, *(index.address for index in order))
        if key not in self._remembered:
            self._remembered[key] = []
            for at, index in enumerate(order[:-1]):
                if release := newest(self._client, name, index):
                    if index.address in self._search.unknown_to_uv and index.address != self._search.public.address:
                        self._remembered[key] = originals(self._client, release, order[at + 1 :])
                    break
        return self._remembered[key]

    def _ceilings_of(self, found: dict[str, list[Index]]) -> list[str]:
        """A `find-links` page has no dates, so `exclude-newer` becomes a bound on the version."""
        settings = self._client.settings
        if not (os.environ.get("UV_EXCLUDE_NEWER") or "exclude-newer" in settings | section(settings, "pip")):
            return []
        answers = (self._client.ask(name, sources[-1], dated=True).stdout for name, sources in found.items() if sources)
        return [answer.split()[0].replace("==", "<=") for answer in answers if answer.strip()]


def check_lockable(root: Path, requirements: Iterable[str]) -> None:
    """Refuses to add to uv.lock a package that is in another tool's index: `uv lock` would look elsewhere for it."""
    if not (lock := root / "uv.lock").is_file():
        return
    locked = {pin.partition("==")[0] for pin in read_lock(lock).pins}
    parsed = filter(None, map(parse_requirement, requirements))
    if not (names := {canonical(requirement.name) for requirement in parsed if not requirement.url} - locked):
        return
    finder = Finder(root, read_package)
    found = search(levels := finder.levels("."), public_address)
    client = Client(found, root, Path(sys.executable), finder.pip.network_variables())
    others = [index for index in found.known if index.address in found.unknown_to_uv]
    of_uv = [index for index in found.known if index not in others]
    declarations = (declared for level in (*levels.project, *levels.user) for declared in level)
    if not any(declared.tool == "uv" and declared.default for declared in declarations):
        of_uv.append(DEFAULT)
    for name, index in ((name, index) for name in sorted(names) for index in others):
        if (release := newest(client, name, index)) and not originals(client, release, of_uv):
            raise TiercelError(
                f"{name} is in the index {index.shown}, which uv's own settings do not name, so uv.lock could get "
                "another package of that name. Add the index to [[tool.uv.index]]."
            )
