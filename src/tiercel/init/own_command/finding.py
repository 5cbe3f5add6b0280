"""Gathers the commands of all of a repository's tools, and chooses for each package the one that is its own."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

from msgspec import structs

from tiercel.config.packages import hatch_environments, read_package
from tiercel.config.reading import text_of
from tiercel.init.own_command import nox, recipes, tox, workflows
from tiercel.init.own_command.model import OwnCommand
from tiercel.init.own_command.shell import Shell
from tiercel.tree import relative

_NAMES = ("test", "tests", "pytest", "unit", "test-unit", "unit-test", "unittest", "unit-tests", "cov", "coverage")
_SCRIPTS = ("scripts/test", "scripts/test.sh", "script/test", "bin/test", "test.sh", "run_tests.sh", "runtests.sh")
_MOST_SESSIONS = 5
_SAMPLE = re.compile("example|demo|sandbox|doc")
_SPECIAL = re.compile(r"bench\w*|codspeed|oldest|low|lowest|min|minimum|minimal|mindeps|nightly|stress|random|e2e")
_SPECIAL_ENVIRONMENT = re.compile(r"main|master|dev|devel|pre|docs?|example\w*|lint|typing|mypy|warnings")
"""A job of such a name may well run the tests too."""


class Commands:
    """Every command that runs tests in a repository. `members` are the folders of its packages, by name."""

    def __init__(self, root: Path, folders: Collection[Path], members: Mapping[str, Path]) -> None:
        self._root, self._members = root, members
        homes = [*folders, root]
        self._of_environments = [
            [command for home in homes for command in tool.commands(home, partial(self._shell, home))]
            for tool in (tox, nox)
        ]
        self._of_ci = list(workflows.commands(root, folders, partial(self._shell, root)))
        self._of_scripts = [command for home in homes for command in self._named_scripts(home)]
        unwritten = (command for home in homes for command in self._unwritten(home))
        self._implied = [structs.replace(command, is_written=False) for command in unwritten]

    def _shell(self, folder: Path, origin: str) -> Shell:
        place = "" if folder == self._root else f" in {relative(folder, self._root)}"
        return Shell(self._root, self._members, origin + place, folder)

    def _named_scripts(self, folder: Path) -> Iterator[OwnCommand]:
        """Of each tool, the first script that is named for tests and runs some."""
        package = read_package(folder)
        typed = [[f"{tool} {name}" for name in _NAMES] for tool in ("make", "just", "poe", "task")]
        typed.append([f"pdm run {name}" for name in _NAMES if name in recipes.of_tasks(package, "pdm")])
        environments = [name for name in ("test", "tests", "default") if name in hatch_environments(package)]
        of_hatch = (
            f"{at}:{name}" for at in environments for name in (*_NAMES, "run") if name in recipes.of_hatch(package, at)
        )
        typed.append([f"hatch run {script}" for script in of_hatch])
        typed.append(["hatch test"] if "hatch-test" in hatch_environments(package) else [])
        typed.append([f"./{name}" for name in (*_SCRIPTS, "runtests.py") if (folder / name).is_file()])
        for alternatives in typed:
            yield from next(filter(None, (self._typed(folder, line) for line in alternatives)), ())

    def _typed(self, folder: Path, line: str, origin: str = "") -> list[OwnCommand]:
        shell = self._shell(folder, origin or f"`{line.removeprefix('./')}`")
        shell.run(line.split())
        return shell.commands

    def _unwritten(self, folder: Path) -> Iterator[OwnCommand]:
        """What one would type where no file says so."""
        scripts = [*folder.glob("manage.py"), *sorted(folder.glob("[!.]*/manage.py"))]
        own = (path for path in scripts if path.parent == folder or not _SAMPLE.search(path.parent.name))
        if script := next(own, None):
            yield from self._typed(script.parent, "./manage.py test", "Django's defaults")
        elif any("TestCase" in text_of(folder / name) for name in ("test.py", "tests.py")):  # pytest passes over these
            yield from self._typed(folder, "python -m unittest", "unittest's defaults")

    def choose(
        self, files: Collection[Path], reach: Callable[[OwnCommand], set[Path]], *, uses_pytest: bool
    ) -> list[OwnCommand]:
        """The commands that run a package's test `files`. `reach` tells those that a command runs.

        There are several only where one job, or plain `tox`, runs several that have no file in common.
        """

        def ranked(commands: list[OwnCommand]) -> list[OwnCommand]:
            merged = [command for command in _merged(commands) if reach(command)]
            return sorted(merged, key=lambda it: (*_doubts(it), -len(reach(it)), it.has_services, -_extras(it)))

        def outruns(job: OwnCommand, chosen: list[OwnCommand]) -> bool:
            """Whether CI runs more: than an environment that is no longer kept up, or tests with no file to name."""
            theirs, own = set[Path]().union(*map(reach, chosen)), reach(job)
            is_old = all(int(version[2:]) < sys.version_info.minor for version in chosen[0].pythons or ["3.99"])
            is_usable = not (job.has_services or _is_special(job) or _downloads(job))
            return is_usable and own > theirs and (is_old or not own - theirs <= set(files))

        for commands in (sorted(ranked(own), key=lambda it: it.has_services) for own in self._of_environments):
            chosen: list[OwnCommand] = []
            for command in (command for command in commands if not _is_special(command)):
                is_apart = not any(reach(command) & reach(other) for other in chosen)
                if not chosen or (command.area and is_apart and not (command.has_services or _downloads(command))):
                    chosen.append(command)
            if chosen:
                chosen = [job for job in ranked(self._of_ci) if outruns(job, chosen)][:1] or chosen
                return [part for command in chosen for part in _sessions(command, reach)]
        # A job that runs a small part is likelier one of several, or a smoke test, than the way to run the tests.
        of_ci = [command for command in _merged(self._of_ci) if len(reach(command)) * 2 > len(files)]
        usable = ranked([*of_ci, *self._of_scripts]) or ([] if uses_pytest else ranked(self._implied))
        usable = [command for command in usable if command.runner != "unittest" or not uses_pytest]
        usable = [command for command in usable if not _is_special(command)]
        best = min(usable, key=lambda command: uses_pytest and command.runner != "pytest", default=None)
        return _sessions(best, reach) if best else []

    @property
    def of_tox(self) -> list[OwnCommand]:
        return self._of_environments[0]


def _merged(commands: list[OwnCommand]) -> list[OwnCommand]:
    """Joins the commands of a job that differ only in their paths."""
    found: dict[str, OwnCommand] = {}
    for command in commands:
        key = str([command.origin, command.folder, command.runner, command.arguments, command.variables])
        key += str([command.installed, command.is_special, command.has_services, bool(command.paths)])
        if (first := found.get(key)) is None:
            found[key] = command
        elif new := [path for path in command.paths if path not in first.paths]:
            parts, shown = [*(first.parts or [first]), command], f"{first.shown}; {command.shown}"
            found[key] = structs.replace(first, paths=[*first.paths, *new], shown=shown, parts=parts)
    return list(found.values())


def _sessions(command: OwnCommand, reach: Callable[[OwnCommand], set[Path]]) -> list[OwnCommand]:
    """A job that starts a runner for each of a few folders may do so because their tests cannot share a process."""
    parts = [part for part in command.parts if reach(part)]
    names = {part.paths[0].stem for part in parts}
    is_apart = sum(len(reach(part)) for part in parts) == len(reach(command)) and len(names) == len(parts)
    if not (is_apart and 0 < len(parts) <= _MOST_SESSIONS):
        return [command]
    return [structs.replace(part, area=part.paths[0].stem if at else command.area) for at, part in enumerate(parts)]


def _doubts(command: OwnCommand) -> tuple[bool, ...]:
    return _is_special(command), _downloads(command), command.is_general


def _extras(command: OwnCommand) -> int:
    """With more of them, fewer tests are skipped."""
    return sum(map(len, command.installed.packages.values()))


def _downloads(command: OwnCommand) -> bool:
    """Whether it takes a requirement from a URL, as a run against another project's unreleased code does."""
    return any("://" in line and not line.startswith("-") for _, line in command.installed.requirements)


def _is_special(command: OwnCommand) -> bool:
    """Also one that picks tests by a marker or a name, rather than leaving some out."""
    filters = (value for option, value in pairwise(command.arguments) if option in ("-m", "-k"))
    picks = any(not re.match(r"[( ]*not\b|unit\b|$", value) for value in filters)
    name = re.findall(r"[a-z0-9]+", command.origin.partition(" in ")[0].lower())
    patterns = (_SPECIAL, _SPECIAL_ENVIRONMENT) if name[:1] in (["tox"], ["nox"]) else (_SPECIAL,)
    return command.is_special or picks or any(pattern.fullmatch(word) for pattern in patterns for word in name)
