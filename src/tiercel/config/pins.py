"""Whether a workspace declares a product's pins. `packaging` is loaded only where the texts differ."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiercel.config.model import Project
from tiercel.config.packages import canonical, read_package
from tiercel.config.reading import TableError

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class Declarations:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._manifest = cache(lambda folder: read_package(folder).declared)

    def lacking(self, pins: Sequence[str], projects: Collection[Project], key: str) -> list[str]:
        """The pins that neither the workspace's package nor those of the product's projects declare."""
        if not pins:
            return []
        lines = [line for project in projects for line in project.env.requirements or ()]
        for folder in {self._root, *(project.root for project in projects)}:
            lines += (line for listed in requirement_lists(self._manifest(folder)) for line in listed)
        if bad := [pin for pin in pins if pin not in lines and parsed(pin) is None]:
            raise TableError(key, f'has "{bad[0]}", which is not a requirement such as "pillow==11.*".')
        return [pin for pin in pins if not is_declared(pin, lines)]

    def not_installed_with(self, folder: Path, pins: Sequence[str]) -> list[str]:
        lines = self._manifest(folder).get("project", {}).get("dependencies", ()) if pins else ()
        return [pin for pin in pins if not is_declared(pin, lines)]


def requirement_lists(manifest: dict[str, Any]) -> Iterator[list[Any]]:
    """The lists in a pyproject.toml: its dependencies, and each extra and group."""
    project = manifest.get("project", {})
    tables = (project.get("optional-dependencies", {}), manifest.get("dependency-groups", {}))
    found = (project.get("dependencies"), *(listed for table in tables for listed in table.values()))
    return (listed for listed in found if isinstance(listed, list))


def parsed(line: object) -> Requirement | None:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(line) if isinstance(line, str) else None
    except InvalidRequirement:
        return None


def name_of(line: object) -> str | None:
    requirement = parsed(line)
    return canonical(requirement.name) if requirement else None


def is_declared(pin: str, lines: Iterable[object]) -> bool:
    """Whether one of the lines asks for the pin's package, and allows no version that the pin forbids."""
    lines = list(lines)
    if pin in lines or not lines:
        return bool(lines)
    wanted = parsed(pin)
    return any(wanted and declared and _implies(declared, wanted) for declared in map(parsed, lines))


def clash(some: Iterable[str], others: Collection[str]) -> bool:
    """Whether a pin of each is for one package, and no version meets both."""
    pairs = ((parsed(one), parsed(other)) for one in some for other in others if one != other)
    return any(one and other and _exclude_each_other(one, other) for one, other in pairs)


def _exclude_each_other(one: Requirement, other: Requirement) -> bool:
    if canonical(one.name) != canonical(other.name) or (one.marker and other.marker and one.marker != other.marker):
        return False
    both = one.specifier & other.specifier
    return not any(both.contains(version, prereleases=True) for version in _trials(one, other))


def _trials(one: Requirement, other: Requirement) -> list[str]:
    bounds = [clause.version.removesuffix(".*") for clause in (*one.specifier, *other.specifier)]
    return ["0", "999!0", *(version for bound in bounds for version in _around(bound))]


def _implies(declared: Requirement, pin: Requirement) -> bool:
    if canonical(declared.name) != canonical(pin.name) or declared.marker not in (None, pin.marker):
        return False
    if not set(map(canonical, pin.extras)) <= set(map(canonical, declared.extras)) or pin.url not in (
        None,
        declared.url,
    ):
        return False
    allowed = [version for version in _trials(declared, pin) if declared.specifier.contains(version, prereleases=True)]
    return bool(allowed) and all(pin.specifier.contains(version, prereleases=True) for version in allowed)


def _around(bound: str) -> Iterator[str]:
    """Two ranges can differ only at a bound, just above it, or where one of its series ends."""
    from packaging.version import InvalidVersion, Version

    try:
        version = Version(bound)
    except InvalidVersion:
        return
    yield bound
    release = version.release
    ends = [(*release[:at], release[at] + 1) for at in range(len(release))]
    for numbers in (release, *ends):
        text = f"{version.epoch}!{'.'.join(map(str, numbers))}"
        yield from (text, f"{text}.0.0.0.1")
