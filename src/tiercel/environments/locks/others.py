"""What the locks of tools other than uv demand of one environment: one release of each package."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from msgspec import structs
from packaging.markers import InvalidMarker
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tiercel.config import poetry
from tiercel.config.packages import Package, canonical
from tiercel.config.pins import parse_requirement, requirement_lists
from tiercel.config.reading import section
from tiercel.environments.locks import formats
from tiercel.environments.locks.formats import Entry, File, Lock
from tiercel.environments.recipe import Recipe
from tiercel.environments.requirements import TEST_NAMES
from tiercel.environments.target import Target
from tiercel.errors import TiercelError

_SELECTING = re.compile(
    r"""(?P<name>"[^"]*"|'[^']*')\s*(?P<negated>not\s+)?in\s+(?P<among>extras|dependency_groups)\b"""
    r"""|\bextra\s*(?:==|(?P<unequal>!=))\s*(?P<extra>"[^"]*"|'[^']*')"""
)
_ALWAYS, _NEVER = 'os_name != ""', 'os_name == ""'


class OtherLocks:
    """`is_mirrored` tells whether the user's mirror stands for an index that a lock names, or does not name."""

    def __init__(
        self, recipe: Recipe, root: Path, package: Package, target: Target, is_mirrored: Callable[[str], bool]
    ) -> None:
        self._recipe, self._package, self._target, self._is_mirrored = recipe, package, target, is_mirrored
        self._asked = [*recipe.lines(root), *_declared(package)]
        self.held: dict[str, Entry] = {}
        """The release of each package, should anything need it."""
        self.listed: list[str] = []
        """The packages to install whether or not anything needs them."""
        for name in recipe.pinned_by:
            try:
                self._add(formats.read(root / name), is_whole=name in recipe.installed_whole)
            except (InvalidMarker, InvalidVersion, InvalidWheelFilename) as error:
                raise TiercelError(f"{name} is not a valid lock: {error}") from None

    def line(self, name: str, *, with_extras: bool = False) -> str:
        """The package's line in a requirements file."""
        entry = self.held[name]
        if entry.folder:
            named = "" if name in self.listed else f"{name} @ "  # Pipenv may have made the name up
            return f"{'-e ' if entry.is_editable else ''}{named}{entry.folder.as_uri()}"
        asked = (wanted for wanted in map(parse_requirement, self._asked if with_extras else ()) if wanted)
        extras = sorted({extra for wanted in asked if canonical(wanted.name) == name for extra in wanted.extras})
        source = self._file(entry) or entry
        url, hashes = source.url, "".join(f" --hash={each}" for each in source.hashes)
        return (
            name + (f"[{','.join(extras)}]" if extras else "") + (f" @ {url}" if url else f"=={entry.version}") + hashes
        )

    def overrides(self, left_out: Collection[str]) -> list[str]:
        """Where the lock departs from what is declared: a commit for a branch, and PDM's overrides and exclusions."""
        resolution = section(self._package.declared, "tool", "pdm", "resolution") if self.held else {}
        forced = set(map(canonical, section(resolution, "overrides")))
        names = [name for name, entry in self.held.items() if (entry.url or name in forced) and name not in left_out]
        excluded = (f"{name} ; {_NEVER}" for name in resolution.get("excludes", ()) if canonical(name) not in left_out)
        return [*(self.line(name, with_extras=True) for name in names), *excluded]

    def _add(self, lock: Lock, *, is_whole: bool) -> None:
        groups = {canonical(name) for _, name in self._recipe.groups}
        if is_whole and not groups:
            groups = {*TEST_NAMES} & {*lock.groups} or {"dev"} & {*lock.groups}
        selected = {
            "dependency_groups": {*groups, *lock.default_groups},
            "extras": {*map(canonical, self._recipe.extras)},
        }
        possible = [entry for entry in lock.entries if self._applies(entry.marker, None)]
        wanted = [entry for entry in possible if self._applies(entry.marker, selected)]
        by_name: dict[str, list[Entry]] = {}
        for entry in possible:
            if entry.version or entry.url or entry.folder or entry.files:
                by_name.setdefault(entry.name, []).append(entry)
        self._asked += (line for entry in wanted or possible for line in entry.requires)
        chosen = {id(entry) for entry in wanted}
        for name, entries in by_name.items():
            own = [entry for entry in entries if id(entry) in chosen]
            self.held.setdefault(name, self._best(own or entries))
            self.listed += [name] if is_whole and own and name not in self.listed else []

    def _applies(self, marker: str, selected: dict[str, set[str]] | None) -> bool:
        """Whether it holds on the target for the `selected` groups and extras, or with None for some of them."""

        def decided(found: re.Match[str]) -> str:
            name = canonical((found["name"] or found["extra"])[1:-1])
            is_negated = bool(found["negated"] or found["unequal"])
            return _ALWAYS if not selected or (name in selected[found["among"] or "extras"]) != is_negated else _NEVER

        return self._target.meets(_SELECTING.sub(decided, marker))

    def _best(self, entries: list[Entry]) -> Entry:
        """Where markers leave several, Poetry takes the newest that the requirements allow."""
        if len({entry.version for entry in entries}) == 1:  # PDM repeats a release for each of its extras
            return structs.replace(entries[0], hashes=tuple({each: 0 for entry in entries for each in entry.hashes}))
        parsed = (wanted for wanted in map(parse_requirement, self._asked) if wanted)
        own = (wanted for wanted in parsed if canonical(wanted.name) == entries[0].name)
        bounds = [wanted.specifier for wanted in own if self._applies(str(wanted.marker or ""), None)]

        def rank(entry: Entry) -> tuple[int, Version]:
            version = Version(entry.version or "0")
            return sum(bound.contains(version, prereleases=True) for bound in bounds), version

        return max(entries, key=rank)

    def _file(self, entry: Entry) -> File | None:
        """The wheel that suits the target best, or else the sdist. None if an index is to be asked."""
        ranked = [(rank, file) for file in entry.files if (rank := self._rank(file.name)) is not None]
        file = min(ranked, key=lambda pair: pair[0])[1] if ranked else None
        is_remote = file and not file.url.startswith("file:")
        return None if is_remote and entry.version and self._is_mirrored(entry.index) else file

    def _rank(self, name: str) -> int | None:
        ranks = self._target.tags
        if not name.endswith(".whl"):
            return len(ranks)
        return min(
            (ranks[tag] for tag in map(str, parse_wheel_filename(unquote(name))[3]) if tag in ranks), default=None
        )


def _declared(package: Package) -> Iterator[str]:
    """Every requirement in the package's manifest."""
    lists: Iterable[list[object]] = requirement_lists(package.declared)
    yield from (line for listed in lists for line in listed if isinstance(line, str))
    for table in (section(package.declared, "tool", "poetry", "dependencies"), *package.poetry_groups.values()):
        yield from (arguments[0] for arguments in poetry.requirements(table, package.folder))
