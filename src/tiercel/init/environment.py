"""The `env` in which tests run as they do under their own command."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tiercel.agent import log
from tiercel.config.packages import Package, find_sources, ships_nothing
from tiercel.environments import interpreters, python_requests
from tiercel.init.layout import TestLayout
from tiercel.init.needs import NeedsFinder
from tiercel.init.own_command.model import UNKNOWN
from tiercel.tree import relative, within

# These steer installers, coverage.py, the terminal or the CI service. All of that is Tiercel's, or not for a table.
_NOT_FOR_TESTS = re.compile(
    r"(PIP|UV|POETRY|PDM|HATCH|TOX|NOX|VIRTUALENV|COVERAGE|COVERALLS|CODECOV|GITHUB|GH)_\w+|\w*COLORS?|CI|TERM|PATH|HOME"
    r"|TMPDIR|TOXENV|VIRTUAL_ENV|PYTHON(PATH|UNBUFFERED|DONTWRITEBYTECODE|_VERSION)|PYTEST_(ADDOPTS|XDIST_\w+)"
)
_IMPORT = re.compile(r"^(?:import|from) (\w+)", re.MULTILINE)


class Environment:
    """Works out `table`, for tests whose dependencies come from `package`. `siblings` are installed beside it."""

    def __init__(self, package: Package, root: Path, tests: TestLayout, siblings: Sequence[Package]) -> None:
        self._package, self._root, self._command = package, root, tests.command
        self._finder = NeedsFinder(package, root)
        texts = [tests.tree.conftests, *map(tests.tree.text, tests.files)]
        imported = {name for text in texts for name in _IMPORT.findall(text)} - sys.stdlib_module_names
        needs = self._finder.find(tests.command, imported - {path.stem for path in tests.tree.python})
        self.findings = [
            ("Needs", needs.origin if needs else "nothing but pytest, as no list of test requirements was found")
        ]
        self.dropped: list[str] = []
        if not (package.name or any(line.startswith("-r") for line in needs.requirements)):
            unread = (name for name in ("Pipfile", "environment.yml") if (package.folder / name).is_file())
            self.dropped += (f"the packages in {name} (export them to a requirements file)" for name in unread)
        if not self._finder.is_complete(self._command):
            self.dropped += (
                f"the requirement {line}" if line != "..." else "a requirement that is computed"
                for line in self._command.installed.unread
            )
        local = [f"-e {shlex.quote(relative(sibling.folder, root))}" for sibling in siblings if sibling.buildable]
        listed = {"groups": needs.groups, "extras": needs.extras, "requirements": (*local, *needs.requirements)}
        self.table: dict[str, Any] = {key: list(dict.fromkeys(value)) for key, value in listed.items() if value}
        self.table = self.table or {"requirements": []}
        why = self._why_not_installed()
        if why:
            self.table["install"] = False
            self.findings.append(("Package", f"not installed, since {why}"))
        more = {
            "python": self._python(),
            "pythonpath": list(dict.fromkeys(self._pythonpath(is_installed=package.buildable and not why))),
            "set": dict(self._variables()),
        }
        self.table |= {key: value for key, value in more.items() if value}

    def _why_not_installed(self) -> str | None:
        package, command = self._package, self._command
        if not package.buildable or (self._finder.installs_package(command.installed) and not ships_nothing(package)):
            return None
        if ships_nothing(package):
            return "its build backend would find nothing to put in a wheel"
        if command.installed.skips_package and within(package.folder, [command.folder]) and self._is_importable():
            return f"{command.origin} does not install it"
        return None

    def _is_importable(self) -> bool:
        """Whether the command can import the package from the checkout. If not, it installs it in some other way."""
        tops = {source if source.name == "src" else source.parent for source in find_sources(self._package)}
        return tops <= {self._command.folder, *self._given_path()}

    def _given_path(self) -> list[Path]:
        command = self._command
        given = command.variables.get("PYTHONPATH", "").split(os.pathsep)
        return [*command.pythonpath, *(command.folder / text for text in given if text and UNKNOWN not in text)]

    def _pythonpath(self, *, is_installed: bool) -> Iterator[str]:
        found = () if is_installed else find_sources(self._package)
        sources = [source for source in found if not any(source.glob("*/pyproject.toml"))]  # a folder of members
        for folder in (*self._given_path(), *(source if source.name == "src" else source.parent for source in sources)):
            if os.path.isdir(folder) and within(os.path.realpath(folder), [self._root]):
                yield relative(folder, self._root)

    def _variables(self) -> Iterator[tuple[str, str]]:
        for name, value in self._command.variables.items():
            if _NOT_FOR_TESTS.fullmatch(name) or not name.isidentifier():
                continue
            if UNKNOWN in value:
                self.dropped.append(f"the variable {name}")
            else:
                yield name, value.replace(str(self._root), "{workspace}")

    def _python(self) -> str | None:
        """Where the command runs only on later Pythons than this one, and nothing else tells a run so."""
        listed = sorted({int(version.partition(".")[2]) for version in self._command.pythons})
        is_pinned = any((folder / ".python-version").is_file() for folder in (self._package.folder, self._root))
        if not listed or listed[0] <= sys.version_info.minor or is_pinned:
            return None
        with log.suppress(InvalidSpecifier):
            allowed = list(map(SpecifierSet, python_requests.required(self._package)))
            if allowed and not any(f"3.{listed[0] - 1}.99" in each for each in allowed):
                return None
        for version in (f"3.{minor}" for minor in listed):
            if interpreters.look_for(version, self._root):
                why = f"{self._command.origin} runs on none before 3.{listed[0]}"
                self.findings.append(("Python", f"{version}, since {why}"))
                return version
        advice = f"If the tests need it, run `uv python install 3.{listed[0]}` and set env.python"
        self.findings.append(("Warning", f"{self._command.origin} runs on Python 3.{listed[0]} or later. {advice}"))
        return None
