"""Whether a workspace declares a product's pins. `packaging` is loaded only where the texts differ."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiercel.config.model import Project
from tiercel.config.packages import canonical
from tiercel.config.reading import read_section
from tiercel.config.validation import ConfigError

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class Declarations:
    """The requirements that the workspace's packages declare."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._manifest = cache(lambda folder: read_section(folder / "pyproject.toml"))

    def lacking(self, pins: Sequence[str], projects: Collection[Project], key: str) -> list[str]:
        """The pins that neither the workspace's package nor those of the product's projects declare."""
        if not pins:
            return []
        lines = [line for project in projects for line in project.env.requirements or ()]
        for folder in {self._root, *(project.root for project in projects)}:
            lines += (line for listed in requirement_lists(self._manifest(folder)) for line in listed)
        if bad := [pin for pin in pins if pin not in lines and parse_requirement(pin) is None]:
            raise ConfigError(key, f'has "{bad[0]}", which is not a requirement such as "pillow==11.*".')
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


def parse_requirement(line: object) -> Requirement | None:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(line) if isinstance(line, str) else None
    except InvalidRequirement:
        return None


def name_of(line: object) -> str | None:
    """The canonical name of the package that a line asks for; None if it is no requirement."""
    requirement = parse_requirement(line)
    return canonical(requirement.name) if requirement else None


def is_declared(pin: str, lines: Iterable[object]) -> bool:
    """Whether one of the lines asks for the pin's package, and allows no version that the pin forbids."""
    lines = list(lines)
    if pin in lines or not lines:
        return bool(lines)
    wanted = parse_requirement(pin)
    return any(wanted and declared and _implies(declared, wanted) for declared in map(parse_requirement, lines))


def clash(pins: Iterable[str], others: Collection[str]) -> bool:
    """Whether a pin of each is for one package, and no version meets both."""
    pairs = ((parse_requirement(pin), parse_requirement(other)) for pin in pins for other in others if pin != other)
    return any(first and second and _exclude_each_other(first, second) for first, second in pairs)


def _exclude_each_other(first: Requirement, second: Requirement) -> bool:
    markers_differ = first.marker and second.marker and first.marker != second.marker
    if canonical(first.name) != canonical(second.name) or markers_differ:
        return False
    both = first.specifier & second.specifier
    return not any(both.contains(version, prereleases=True) for version in _versions_to_try(first, second))


def _versions_to_try(first: Requirement, second: Requirement) -> list[str]:
    bounds = [clause.version.removesuffix(".*") for clause in (*first.specifier, *second.specifier)]
    return ["0", "999!0", *(version for bound in bounds for version in _around(bound))]


def _implies(declared: Requirement, pin: Requirement) -> bool:
    if canonical(declared.name) != canonical(pin.name) or declared.marker not in (None, pin.marker):
        return False
    has_extras = set(map(canonical, pin.extras)) <= set(map(canonical, declared.extras))
    if not has_extras or pin.url not in (None, declared.url):
        return False
    versions = _versions_to_try(declared, pin)
    allowed = [version for version in versions if declared.specifier.contains(version, prereleases=True)]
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
