"""What a package's tests need: what their own command installs, or else the likeliest of the package's lists."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from tiercel.config import tox
from tiercel.config.model import reachable
from tiercel.config.packages import Package, canonical, read_package
from tiercel.config.pins import clash, name_of, parse_requirement
from tiercel.config.reading import lines, section, text_of
from tiercel.environments.indexes.declared import has_credentials, without_credentials
from tiercel.environments.requirements import (
    DEV_REQUIREMENTS,
    TEST_NAMES,
    TEST_REQUIREMENTS,
    find_files,
    included,
    option,
    with_included,
)
from tiercel.init.own_command.installers import default_groups
from tiercel.init.own_command.model import Installed, OwnCommand
from tiercel.init.own_command.recipes import hatch_environment
from tiercel.init.settings import setup_arguments
from tiercel.tree import folders_up_to, relative, within

_DEV_NAMES = ("dev", "develop", "development")
_URL = re.compile(r"(git\+\w+|https?)://")


class Needs(Struct, frozen=True):
    """What to install for a package's tests."""

    origin: str = ""
    """Where they were found, in words."""
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.groups or self.extras or self.requirements)

    def __or__(self, other: Needs) -> Needs:
        pairs = zip(structs.astuple(self)[1:], structs.astuple(other)[1:], strict=True)
        joined = Needs(self.origin, *(tuple(dict.fromkeys([*first, *second])) for first, second in pairs))
        origin = " and ".join(filter(None, [self.origin if self else "", other.origin]))
        return self if joined == self else structs.replace(joined, origin=origin)


class NeedsFinder:
    """Finds the needs of the tests that run in a package's environment."""

    def __init__(self, package: Package, root: Path) -> None:
        self._package = package
        self._folder = package.folder
        self._root = root
        self._workspace = read_package(root)
        self._setup = setup_arguments(package.folder)
        self._extras = self._read_extras()

    def find(self, command: OwnCommand, imported: Collection[str]) -> Needs:
        """`imported` are the modules without which some test file cannot be loaded."""
        found = self._installed(command.origin, command.installed)
        if not self.is_complete(command):
            declared = self._declared()
            if declared and command.installed.unread:
                found = structs.replace(found, requirements=())
            found = self._with_imported(declared | found, imported)
        if command.runner == "django" and "pytest-django" not in self._names(found):
            found |= Needs("pytest-django", requirements=("pytest-django",))
        if (bare := tuple(map(_without_password, found.requirements))) != found.requirements:
            origin = f"{found.origin}, less the credentials in a URL (put them in .netrc)"
            found = structs.replace(found, origin=origin, requirements=bare)
        return found

    def is_complete(self, command: OwnCommand) -> bool:
        """Whether all that the command installs is known. It is not if its own runner is missing from that."""
        needs = self._installed("", command.installed)
        has_runner = any(name.startswith("pytest") for name in self._names(needs)) or command.runner != "pytest"
        is_hidden = any(not self._extras.get(canonical(name)) for name in needs.extras)
        return bool(command.installed) and not command.installed.unread and (has_runner or is_hidden)

    def installs_package(self, installed: Installed) -> bool:
        """Whether the package is among them, also by way of a requirements file."""
        listed = ((folder, inner) for folder, line in installed.requirements for inner in with_included(line, folder))
        places = (folder / option(line)[1].partition("[")[0] for folder, line in listed if not _URL.search(line))
        return self._folder in installed.packages or self._folder in map(Path.resolve, places)

    def _installed(self, origin: str, installed: Installed) -> Needs:
        found = self._listed("", [], installed.packages.get(self._folder))
        for folder, line in installed.requirements:
            found |= self._listed("", [line], folder=folder)
        # Of two installs one after the other, the second wins. In a single one they would clash.
        in_files = [inner for line in found.requirements for inner in with_included(line, self._root)[1:]]
        listed = found.requirements
        kept = [line for at, line in enumerate(listed) if not clash([line], [*in_files, *listed[at + 1 :]])]
        for folder, extras in installed.packages.items():
            if folder != self._folder and within(folder, [self._root]) and read_package(folder).buildable:
                named = f"[{','.join(dict.fromkeys(extras))}]" if extras else ""
                kept.append(f"-e {shlex.quote(relative(folder, self._root) + named)}")
        known = self._package.groups | self._workspace.groups
        groups = (
            name for at, name in installed.groups if at in (self._folder, self._root) and canonical(name) in known
        )
        return Needs(f"what {origin} installs", tuple(dict.fromkeys(groups)), found.extras, tuple(kept))

    def _declared(self) -> Needs:
        """What is meant for tests wins over what is for development. A member that has neither gets the workspace's."""
        origin, listed = tox.test_environment(self._folder)
        groups = tuple(name for name in listed["dependency_groups"] if canonical(name) in self._package.groups)
        from_tox = self._listed(origin, [line for line in listed["deps"] if "{" not in line], listed["extras"])
        from_tox = structs.replace(from_tox, groups=groups)
        found = next(filter(None, self._candidates(from_tox)), Needs())
        # tox also names the package's own optional features, which its tests use.
        found |= Needs(extras=from_tox.extras)
        has_lock = any((folder / "uv.lock").is_file() for folder in folders_up_to(self._folder, self._root))
        if has_lock or "default-groups" in section(self._package.declared, "tool", "uv"):
            found |= Needs("the groups that `uv run` installs", tuple(default_groups(self._package)))
        if not found and self._folder != self._root:
            found = structs.replace(NeedsFinder(self._workspace, self._root)._declared(), extras=())
        # A list that includes others is whole, and requirements.txt is then for production.
        is_whole = any(len(included(line, self._root, ("-r",))) > 1 for line in found.requirements)
        is_declared = self._dependencies or (self._package.buildable and self._package.dynamic_dependencies)
        return found if is_whole or is_declared else self._files(("requirements.txt",)) | found

    def _candidates(self, from_tox: Needs) -> Iterator[Needs]:
        yield from self._named(TEST_NAMES)
        yield self._files(TEST_REQUIREMENTS)
        yield from map(self._hatch, ("hatch-test", *TEST_NAMES))
        yield from_tox
        yield self._listed("tests_require", lines(self._setup.get("tests_require")))
        yield from self._named(_DEV_NAMES)
        yield self._files((*DEV_REQUIREMENTS, "requirements/local.txt"))
        yield self._hatch("default")
        if "pytest" in text_of(self._folder / "requirements.txt"):
            yield self._files(("requirements.txt",))

    def _with_imported(self, needs: Needs, imported: Collection[str]) -> Needs:
        """For each module that is missing by its name, adds the shortest of the package's lists that has it."""
        lists = [*self._named(sorted({*self._package.groups, *self._extras})), self._files(DEV_REQUIREMENTS)]
        lists = sorted(filter(None, lists), key=lambda other: len(self._names(other)))
        for module in sorted(map(canonical, imported)):
            names = {module, *(f"{prefix}{module}" for prefix in ("py", "python-", "django-"))}
            if names.isdisjoint({*self._names(needs), canonical(self._package.name or ""), "pytest"}):
                needs |= next((other for other in lists if names & self._names(other)), Needs())
        return needs

    def _names(self, needs: Needs) -> set[str]:
        """The packages that these, and the package itself, ask for directly."""
        listed = [
            *self._dependencies,
            *(inner for line in needs.requirements for inner in with_included(line, self._root)),
        ]
        for name in needs.groups:
            listed += _of_group(self._package if canonical(name) in self._package.groups else self._workspace, name)
        for name in reachable(
            [*needs.extras, *self._own_extras(listed)],
            lambda name: self._own_extras(self._extras.get(canonical(name), ())),
        ):
            listed += self._extras.get(canonical(name), ())
        return {name for name in map(name_of, listed) if name}

    @cached_property
    def _dependencies(self) -> list[str]:
        declared = self._package.declared
        listed = [*lines(section(declared, "project").get("dependencies")), *lines(self._setup.get("install_requires"))]
        return [*listed, *section(declared, "tool", "poetry", "dependencies").keys() - {"python"}]

    def _own_extras(self, listed: Iterable[str]) -> list[str]:
        """Those that lines such as `shop[yaml]` ask for."""
        own = (line for line in listed if name_of(line) == canonical(self._package.name or "?"))
        return [name for wanted in filter(None, map(parse_requirement, own)) for name in sorted(wanted.extras)]

    def _named(self, names: Collection[str]) -> Iterator[Needs]:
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
        own = hatch_environment(self._package, name)
        listed = [*lines(own.get("dependencies")), *lines(own.get("extra-dependencies"))]
        listed = [line for line in listed if "{" not in line]
        needs = self._listed(f'the hatch environment "{name}"', listed, lines(own.get("features")))
        return structs.replace(needs, groups=tuple(lines(own.get("dependency-groups"))))

    def _listed(
        self, origin: str, listed: list[str], extras: list[str] | None = None, folder: Path | None = None
    ) -> Needs:
        """From lines whose paths start at `folder`, or the package. One that names the package gives its extras."""
        extras, requirements, folder = list(extras or ()), [], folder or self._folder
        for line in listed:
            flag, target = option(line)
            place, bracket, named = target.partition("[")
            if place in (".", "./") or (name_of(line) or "") == canonical(self._package.name or "?"):
                extras += re.findall(r"[\w.-]+", named.partition("]")[0])
            elif (flag or place.startswith(".")) and (folder / place).exists():
                moved = relative(folder / place, self._root) + bracket + named
                requirements.append(f"{flag} {shlex.quote(moved)}" if flag else f"./{moved}")
            elif parse_requirement(line) or _URL.match(target):
                requirements.append(target if flag == "-e" else line)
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


def _of_group(package: Package, name: str) -> list[str]:
    """The requirements in a group, and in those that it includes."""
    declared = {canonical(key): entries for key, entries in section(package.declared, "dependency-groups").items()}

    def inner(group: str) -> list[str]:
        return [
            canonical(entry.get("include-group", "")) for entry in declared.get(group, ()) if isinstance(entry, dict)
        ]

    listed = [line for group in reachable([canonical(name)], inner) for line in lines(declared.get(group))]
    of_uv = lines(section(package.declared, "tool", "uv").get("dev-dependencies")) if name == "dev" else []
    return [*listed, *of_uv, *package.poetry_groups.get(canonical(name), ())]


def _without_password(line: str) -> str:
    """A variable is no secret."""
    return without_credentials(line) if has_credentials(line) and "${" not in line else line
