"""What a package's tests need, from wherever it says so. What is meant for tests wins over what is for development."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from tiercel.config import tox
from tiercel.config.packages import Package, canonical, hatch_environments
from tiercel.config.pins import name_of, parse_requirement
from tiercel.config.reading import lines, section, text_of
from tiercel.environments.indexes.declared import has_credentials, without_credentials
from tiercel.environments.requirements import (
    DEV_REQUIREMENTS,
    TEST_NAMES,
    TEST_REQUIREMENTS,
    find_files,
    option,
)
from tiercel.init.settings import setup_arguments
from tiercel.tree import relative

_DEV_NAMES = ("dev", "develop", "development")


class Needs(Struct, frozen=True):
    """What to install for a package's tests."""

    origin: str = ""
    """Where they were found, in words."""
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.groups or self.extras or self.requirements)


class NeedsFinder:
    """Looks in each place where a package may list its tests' requirements, the likeliest first."""

    def __init__(self, package: Package, root: Path) -> None:
        self._package = package
        self._folder = package.folder
        self._root = root
        self._setup = setup_arguments(package.folder)
        self._extras = self._read_extras()

    def find(self) -> Needs:
        origin, listed = tox.test_environment(self._folder)
        groups = tuple(name for name in listed["dependency_groups"] if canonical(name) in self._package.groups)
        from_tox = self._listed(origin, [line for line in listed["deps"] if "{" not in line], listed["extras"])
        from_tox = structs.replace(from_tox, groups=groups)
        found = next(filter(None, self._candidates(from_tox)), Needs())
        # tox also names the package's own optional features, which its tests use.
        found = structs.replace(found, extras=tuple(dict.fromkeys([*found.extras, *from_tox.extras])))
        if not self._package.buildable and (own := self._files(("requirements.txt",))):
            merged = tuple(dict.fromkeys([*own.requirements, *found.requirements]))
            found = structs.replace(found, origin=found.origin or own.origin, requirements=merged)
        if (bare := tuple(map(_without_password, found.requirements))) != found.requirements:
            origin = f"{found.origin}, less the credentials in a URL (put them in .netrc)"
            found = structs.replace(found, origin=origin, requirements=bare)
        return found

    def _candidates(self, from_tox: Needs) -> Iterator[Needs]:
        yield from self._named(TEST_NAMES)
        yield self._files(TEST_REQUIREMENTS)
        yield from map(self._hatch, ("hatch-test", *TEST_NAMES))
        yield from_tox
        yield self._listed("tests_require", lines(self._setup.get("tests_require")))
        yield from self._named(_DEV_NAMES)
        yield self._files(DEV_REQUIREMENTS)
        yield self._hatch("default")
        if "pytest" in text_of(self._folder / "requirements.txt"):
            yield self._files(("requirements.txt",))

    def _named(self, names: tuple[str, ...]) -> Iterator[Needs]:
        for name in names:
            if name in self._package.groups:
                yield Needs(f'the dependency group "{name}"', groups=(name,))
        for name in names:
            if name in self._extras:
                yield Needs(f'the extra "{name}"', extras=(name,))
            pdm = section(self._package.declared, "tool", "pdm", "dev-dependencies")
            yield self._listed(f'the PDM group "{name}"', lines(pdm.get(name)))

    def _files(self, patterns: tuple[str, ...]) -> Needs:
        path = next(find_files(self._folder, patterns), None)
        name = relative(path, self._folder) if path else ""
        return self._listed(name, [f"-r {name}"] if path else [])

    def _hatch(self, name: str) -> Needs:
        environments = hatch_environments(self._package)
        own = section(environments, name)
        if own and name != "hatch-test" and not own.get("detached"):
            own = section(environments, own.get("template", "default")) | own
        listed = [*lines(own.get("dependencies")), *lines(own.get("extra-dependencies"))]
        listed = [line for line in listed if "{" not in line]
        needs = self._listed(f'the hatch environment "{name}"', listed, lines(own.get("features")))
        return structs.replace(needs, groups=tuple(lines(own.get("dependency-groups"))))

    def _listed(self, origin: str, listed: list[str], extras: list[str] | None = None) -> Needs:
        """From lines whose paths start at the package. Those that name the package itself only give its extras."""
        extras, requirements = list(extras or ()), []
        for line in listed:
            flag, target = option(line)
            place, bracket, named = target.partition("[")
            if place in (".", "./") or (name_of(line) or "") == canonical(self._package.name or "?"):
                extras += re.findall(r"[\w.-]+", named.partition("]")[0])
            elif (flag or place.startswith(".")) and (self._folder / place).exists():
                moved = relative(self._folder / place, self._root) + bracket + named
                requirements.append(f"{flag} {shlex.quote(moved)}" if flag else f"./{moved}")
            elif parse_requirement(line):
                requirements.append(line)
        known = self._package.extras
        extras = [name for name in dict.fromkeys(extras) if known is None or canonical(name) in known]
        return Needs(origin, (), tuple(extras), tuple(requirements))

    def _read_extras(self) -> dict[str, list[str]]:
        declared = self._package.declared
        tables: list[Any] = [section(declared, "project", "optional-dependencies")]
        if self._package.extras is None:  # only the build backend knows for sure
            built = re.findall(r"^Provides-Extra: (\S+)", text_of(self._folder / "PKG-INFO"), re.MULTILINE)
            dynamic = section(declared, "tool", "setuptools", "dynamic", "optional-dependencies")
            poetry_extras = section(declared, "tool", "poetry", "extras")
            tables += [dict.fromkeys(built), dynamic, poetry_extras, self._setup.get("extras_require")]
        return {
            canonical(str(name)): lines(table[name]) for table in tables if isinstance(table, dict) for name in table
        }


def _without_password(line: str) -> str:
    """A variable is no secret."""
    return without_credentials(line) if has_credentials(line) and "${" not in line else line
