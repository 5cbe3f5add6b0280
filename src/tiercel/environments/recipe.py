"""What a project's environment must hold."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Callable, Hashable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from tiercel.config import poetry
from tiercel.config.lock_files import is_pylock, lock_above, own_locks
from tiercel.config.model import Runnable, Workspace
from tiercel.config.packages import Package, canonical, workspace_globs
from tiercel.config.reading import section
from tiercel.environments import python_requests
from tiercel.environments.indexes.declared import without_credentials
from tiercel.environments.requirements import TEST_NAMES, TEST_REQUIREMENTS, find_files, option, with_included
from tiercel.errors import TiercelError, did_you_mean
from tiercel.tree import relative


class Recipe(msgspec.Struct, frozen=True):
    """What an environment holds. Projects with equal recipes share one. Paths are relative to the workspace."""

    python: str | None
    package: str | None
    """The folder of the package that supplies anything; None where nothing is taken from one."""
    install: bool
    groups: tuple[tuple[str, str], ...]
    """Dependency groups, each after the folder that declares it."""
    extras: tuple[str, ...]
    requirements: tuple[tuple[str, ...], ...]
    """Each as arguments of `uv pip install`."""
    build_inputs: tuple[str, ...]
    lock: str | None
    pins: tuple[str, ...] = ()
    """A product's pins, which win over what the package and its lock say."""
    wheel: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    """Where the package comes as a wheel, and so not by `install`: the sources that must not stand in for it."""
    home: str = "."
    """The nearest folder whose settings name indexes."""
    pinned_by: tuple[str, ...] = ()
    """The locks of other tools than uv. Each outranks those after it."""
    installed_whole: tuple[str, ...] = ()
    """Those of them that also say what to install."""
    python_version: tuple[str, ...] = ()
    """Without `python`: the entries of the nearest .python-version."""
    requires_python: tuple[str, ...] = ()
    """Without `python`: the package's bounds, of which one must hold."""

    @property
    def has_wheel(self) -> bool:
        return self.wheel is not msgspec.UNSET

    def lines(self, root: Path) -> list[str]:
        """Its requirements, with the lines of the files that they name."""
        return [line for arguments in self.requirements for line in with_included(" ".join(arguments), root)]

    def without_credentials(self) -> Recipe:
        """The same, with no password in any URL."""
        return msgspec.json.decode(without_credentials(msgspec.json.encode(self).decode()), type=Recipe)

    @property
    def fingerprint(self) -> str:
        """The name of its environment's folder."""
        return hashlib.sha256(msgspec.json.encode(self.without_credentials())).hexdigest()[:12]


def recipe_key(project: Runnable) -> Hashable:
    """Equal for projects that are sure to have the same recipe."""
    return project.root, project.pins, msgspec.structs.replace(project.env, set=None, variants=None)


def recipe(workspace: Workspace, project: Runnable, read: Callable[[Path], Package]) -> Recipe:
    """The project's recipe. It depends on no more of the project than `recipe_key` does."""
    env, root = project.env, workspace.root
    package = read(project.root)
    where = relative(package.folder / "pyproject.toml", root)
    install, wheel = package.buildable if env.install is None else bool(env.install), env.install == "wheel"
    if install and not (package.buildable or package.name):
        raise TiercelError(
            f"{project.id}: env.install is set, but {relative(package.folder, root)}/ holds no package. "
            f'Add a [project] to {where}, or give the domain a "root".'
        )

    groups, extras, requirements = env.groups or (), env.extras or (), env.requirements or ()
    if env.groups is None and env.extras is None and env.requirements is None and not wheel:
        groups, extras, requirements = _defaults(package, root, install)
    for extra in extras:
        if package.extras is not None and canonical(extra) not in package.extras:
            raise _undeclared(project, "extras", extra, package.extras, where)
    owned = []
    listed = [_arguments(project, line) for line in requirements]
    if not (package.buildable and install):  # or its build backend would supply these
        listed += _of_poetry(section(package.declared, "tool", "poetry", "dependencies"), package, root)
    for group in groups:
        owner = next((candidate for candidate in (package, read(root)) if canonical(group) in candidate.groups), None)
        if owner is None:
            raise _undeclared(project, "groups", group, package.groups, where)
        listed += _of_poetry(owner.poetry_groups.get(canonical(group), {}), owner, root)
        if canonical(group) not in owner.poetry_groups or group in section(owner.declared, "dependency-groups"):
            owned.append((relative(owner.folder, root), group))

    lock = ruling_lock(package.folder, root)
    named = {line: name for line in listed if is_pylock(name := _file_of(line))}
    listed = [line for line in listed if line not in named]
    found = whole = [root / name for name in named.values()]
    if not (lock or named):
        selected = [*groups, *(extras if package.extras else ())]
        own = own_locks(package, selected, (*TEST_NAMES, "dev"))
        found = own or lock_above(package.folder, root)
        is_told = bool(selected) or any(map(_file_of, listed))
        whole = [path for path in own if not wheel and _says_what_to_install(path, is_told=is_told)]
    sources = {relative(source, root) for source in sources_of(workspace, package)} if wheel else ()
    supplies = install or package.has_dependencies or extras or owned or lock or (found and not named)
    file = None if project.python else version_file(package.folder, root, lock)
    return Recipe(
        python=project.python,
        package=relative(package.folder, root) if supplies else None,
        install=install and not wheel,
        groups=tuple(sorted(owned)),
        extras=tuple(sorted(extras)),
        requirements=tuple(listed),
        build_inputs=env.build_inputs or (),
        lock=relative(lock, root) if lock else None,
        pins=tuple(sorted(project.pins)),
        wheel=tuple(sorted(sources)) if wheel else msgspec.UNSET,
        pinned_by=tuple(relative(path, root) for path in found),
        installed_whole=tuple(relative(path, root) for path in whole),
        python_version=python_requests.versions(file),
        requires_python=() if project.python else python_requests.required(package),
    )


def _file_of(arguments: tuple[str, ...]) -> str:
    """The requirements file that the arguments name, if any."""
    flag, name = option(" ".join(arguments))
    return name if flag == "-r" else ""


def _says_what_to_install(lock: Path, *, is_told: bool) -> bool:
    """`is_told` is whether groups, extras or a requirements file do. PDM's lock goes by those groups itself."""
    return lock.name == "pdm.lock" or (lock.name != "poetry.lock" and not is_told)


def version_file(package: Path, root: Path, lock: Path | None) -> Path | None:
    """The .python-version that counts. A uv workspace may begin above Tiercel's."""
    return python_requests.version_file(package, lock.parent if lock and root.is_relative_to(lock.parent) else root)


def sources_of(workspace: Workspace, package: Package) -> list[Path]:
    """The sources below a package's folder, of the domains whose root that is."""
    domains = (domain for domain in workspace.domains.values() if domain.root == package.folder)
    return [source for domain in domains for source in domain.sources if package.folder in source.parents]


def _of_poetry(dependencies: dict[str, Any], package: Package, root: Path) -> list[tuple[str, ...]]:
    return poetry.requirements(dependencies, Path(relative(package.folder, root)))


def _defaults(package: Package, root: Path, install: bool) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Groups, extras and requirements, for an `env` that names none of them."""
    known = package.extras or frozenset()
    if groups := tuple(name for name in TEST_NAMES if name in package.groups):
        return groups, (), ()
    if extras := tuple(name for name in TEST_NAMES if name in known):
        return (), extras, ()
    # Extras that only the backend knows are asked for on trust: uv passes over one that is not there.
    unseen = TEST_NAMES if install and package.extras is None else ()
    by_pattern = (list(find_files(package.folder, [pattern])) for pattern in TEST_REQUIREMENTS)
    if listed := next(filter(None, by_pattern), None):
        return (), unseen, tuple(f"-r {shlex.quote(relative(path, root))}" for path in listed)
    if "dev" in package.groups:
        return ("dev",), unseen, ()
    return (), ("dev",) if "dev" in known else unseen, ()


def _undeclared(project: Runnable, key: str, name: str, known: frozenset[str], where: str) -> TiercelError:
    hint = did_you_mean(name, known) or f" Declare it there, or take it out of env.{key}."
    return TiercelError(f'{project.id}: env.{key} names "{name}", which {where} does not declare.{hint}')


def _arguments(project: Runnable, line: str) -> tuple[str, ...]:
    if not re.match(r"\s*-", line):
        return (line.strip(),)
    try:
        return tuple(shlex.split(line))
    except ValueError as error:
        raise TiercelError(f"{project.id}: env.requirements has {line!r}: {error}.") from None


def ruling_lock(package: Path, root: Path) -> Path | None:
    """The uv.lock that rules this package: its own, or that of the uv workspace which it is a member of."""
    for folder in (package, *package.parents):
        if (folder / "uv.lock").is_file():
            members, exclude = workspace_globs(folder)
            name = relative(package, folder)
            if folder == package or (_matches(name, members) and not _matches(name, exclude)):
                return folder / "uv.lock"
        if (folder / ".git").exists() and root.is_relative_to(folder):
            break
    return None


def _matches(name: str, patterns: list[str]) -> bool:
    """A `*` stands for one folder: a package inside a member is no member."""
    bare = (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    return any(
        fnmatchcase(name, pattern) and ("**" in pattern or pattern.count("/") == name.count("/")) for pattern in bare
    )
