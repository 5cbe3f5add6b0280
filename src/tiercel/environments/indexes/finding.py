"""Finds every declaration of an index that bears on an environment, and ranks them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct, structs

from tiercel.config.packages import Package, hatch_environments
from tiercel.config.reading import section, text_of
from tiercel.environments import requirements
from tiercel.environments.indexes import pip, uv
from tiercel.environments.indexes.declared import Declaration
from tiercel.tree import folders_up_to, relative
from tiercel.words import some

_USUAL_FILES = ("requirements.txt", "requirements.in", *requirements.TEST_REQUIREMENTS, *requirements.DEV_REQUIREMENTS)
_PDM_FILES = ("pdm.lock", "pdm.toml")
_TOX_FILES = ("tox.ini", "tox.toml", "setup.cfg")

Level = list[Declaration]
"""Declarations of which none outranks another."""


class Levels(Struct, frozen=True):
    """The project's declarations and the user's. Each level outranks those after it."""

    project: list[Level]
    user: list[Level]


class _Folder(Struct, frozen=True):
    own: Level
    stored: Level
    """What the user has stored for the tool that manages this folder's package."""


class Finder:
    """Finds the declarations in a workspace. Each file is read once for a run."""

    def __init__(self, root: Path, read: Callable[[Path], Package]) -> None:
        self._root = root
        self._read = read
        self._folder = cache(self._read_folder)
        self._usual_files = cache(self._read_usual_files)

    @cached_property
    def pip(self) -> pip.Configuration:
        return pip.Configuration(self._root)

    def levels(self, folder: str, required: Iterable[Sequence[str]] = (), remote: Iterable[str] = ()) -> Levels:
        """The declarations for a folder's package, whose `env.requirements` are the `required` arguments.

        `remote` are the options of the requirements files among those that are on the web.
        """
        home = Path(os.path.normpath(self._root / folder))
        lines = [shlex.join(arguments) for arguments in required if arguments[0].startswith("-")]
        configured = self._of_lines(lines, [], self._root, "env.requirements")
        files = self._of_lines(remote, lines, self._root, "")
        above = folders_up_to(home, self._root)[1:]
        project = [[configured], [files, *self._folder(home).own], *self._usual_files(home)]
        project += (level for parent in above for level in (self._folder(parent).own, *self._usual_files(parent)))
        project.append(self._above_workspace)
        stored = next(filter(None, (self._folder(parent).stored for parent in (home, *above))), [])
        variables, user, system = self._of_user
        known = [index for level in (*project, user, system) for declared in level for index in declared.indexes]
        variables = [*variables, uv.from_variables(os.environ, self._root, "uv's variables", known)]
        return Levels(list(map(_not_empty, project)), list(map(_not_empty, [variables, [*user, *stored], system])))

    def of_package(self, folder: Path) -> Level:
        return [declared for level in (self._folder(folder).own, *self._usual_files(folder)) for declared in level]

    @cached_property
    def _of_user(self) -> tuple[Level, Level, Level]:
        return (
            [self.pip.of_variables()],
            [self.pip.of_files(system=False), uv.from_file(uv.user_file())],
            [self.pip.of_files(system=True), uv.from_file(uv.system_file())],
        )

    @cached_property
    def _above_workspace(self) -> Level:
        """uv looks upward until it finds a file."""
        file = uv.nearest_file(self._root) if uv.looks_for_files() else None
        return [uv.under_variables(uv.from_file(file), self._root)] if file and file.path.parent != self._root else []

    def _read_folder(self, folder: Path) -> _Folder:
        package, place = self._read(folder), f"{relative(folder, self._root)}/".removeprefix("./")
        tools = section(package.declared, "tool")
        own, stored = [uv.under_variables(uv.from_package(package, place), self._root)], []
        if "poetry" in tools:
            from tiercel.environments.indexes import poetry

            own.append(poetry.from_package(package, place))
        # Other tools' projects use PDM's build backend, whose settings share its table.
        if section(tools, "pdm").keys() - {"build", "version"} or any((folder / name).is_file() for name in _PDM_FILES):
            from tiercel.environments.indexes import pdm

            declared, users = pdm.from_package(package, place)
            own.append(declared)
            stored.append(users)
        if (folder / "Pipfile").is_file() and not (folder / "uv.lock").is_file():
            from tiercel.environments.indexes import pipenv

            own.append(pipenv.from_folder(folder, place))
        if "tox" in text_of(folder / "pyproject.toml") or any((folder / name).is_file() for name in _TOX_FILES):
            own += self._of_tox(folder, place)
        return _Folder(_not_empty([*own, *self._of_hatch(package, place)]), _not_empty(stored))

    def _of_tox(self, folder: Path, place: str) -> Iterator[Declaration]:
        from tiercel.config import tox

        name, settings = tox.test_environment(folder)
        origin, own = f"tox's settings in {place}{name}", tox.variables(settings["set_env"], folder)
        command = " ".join(settings["install_command"]).partition(" install ")[2]
        lines = [tox.substituted(line, own) for line in (*settings["deps"], command)]
        options = self._of_lines(lines, lines, folder, origin)
        filled = {name: tox.substituted(f"{{env:{name}}}", own) for name in own if _names_index(name)}
        variables = {name: pip.expanded(value, origin) for name, value in filled.items() if value != f"${{{name}}}"}
        yield from _of_runner(variables, folder, origin, options)

    def _of_hatch(self, package: Package, place: str) -> Iterator[Declaration]:
        folder = package.folder
        environments = hatch_environments(package)
        names = ("default", *requirements.TEST_NAMES, "hatch-test")
        tables = (section(environments, name, "env-vars") for name in names)
        if own := {name: str(value) for table in tables for name, value in table.items() if _names_index(name)}:
            from tiercel.config import tox  # hatch writes {env:NAME:default} as tox does

            origin = f"hatch's env-vars in {place or './'}"
            own = {name: re.sub(r"\{root(:uri)?\}", lambda _: str(folder), value) for name, value in own.items()}
            variables = {name: pip.expanded(tox.substituted(value, {}), origin) for name, value in own.items()}
            yield from _of_runner(variables, folder, origin, Declaration("pip", origin))

    def _read_usual_files(self, folder: Path) -> list[Level]:
        """A requirements file that is not installed may be the only one to name an index. Each is a level.

        Such a file may be for an image that is built offline, so it cannot turn indexes off or miss a folder.
        """
        if (folder / "uv.lock").is_file():
            return []
        package = self._read(folder)
        paths = list(requirements.find_files(folder, _USUAL_FILES))
        if package.buildable and package.dynamic_dependencies:
            build = f"{package.declared}{text_of(folder / 'setup.py')}{text_of(folder / 'setup.cfg')}"
            paths += (path for path in requirements.find_files(folder, requirements.OF_BUILDS) if path.name in build)
        levels = []
        for path in dict.fromkeys(paths):
            found = self._of_lines([], [f"-r {path}"], folder, "")
            links = tuple(link for link in found.links if not link.is_folder or os.path.exists(link.url))
            levels.append(_not_empty([structs.replace(found, no_index=False, links=links, is_aside=True)]))
        return list(filter(None, levels))

    def _of_lines(self, given: Iterable[str], naming_files: Iterable[str], folder: Path, origin: str) -> Declaration:
        """From lines that are options, and from the files that other lines name."""
        found = [option for line in given for option in pip.options(line, folder, origin)]
        names = []
        files = {path: lines for line in naming_files for path, lines in requirements.included(line, folder).items()}
        for path, lines in files.items():
            name = relative(path, self._root)
            with_options = filter(pip.has_option, lines)
            if own := [option for line in with_options for option in pip.options(line, folder, name, path.parent)]:
                found += own
                names.append(name)
        return pip.from_options(found, origin or some(names) or "a requirements file")


def _of_runner(variables: dict[str, str], folder: Path, origin: str, options: Declaration) -> Iterator[Declaration]:
    """What tox or hatch has its installer do. An option outranks a variable."""
    own = pip.from_variables(variables, folder, origin)
    yield structs.replace(
        options,
        first=(*options.first, *own.first),
        default=options.default or own.default,
        links=(*options.links, *own.links),
        no_index=options.no_index or own.no_index,
        insecure_hosts=(*options.insecure_hosts, *own.insecure_hosts),
    )
    yield uv.from_variables(variables, folder, origin, ())


def _names_index(variable: str) -> bool:
    return variable in uv.VARIABLES or (variable[:4] == "PIP_" and pip.is_setting(variable[4:]))


def _not_empty(level: Iterable[Declaration]) -> Level:
    return list(filter(None, level))
