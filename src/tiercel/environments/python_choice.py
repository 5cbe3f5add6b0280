"""Chooses an environment's interpreter: by `env.python`, else by .python-version and `requires-python`."""

from __future__ import annotations

import os
import platform
import re
import sys
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tiercel.agent import oldest
from tiercel.config.lock_files import is_pylock, read_lock
from tiercel.environments import interpreters
from tiercel.environments.locks import formats
from tiercel.environments.recipe import Recipe
from tiercel.errors import TiercelError
from tiercel.tree import relative

_IMPLEMENTATION = r"(?:python|cpython|pypy|graalpy|cp|pp|gp)"
_FOR_UV = re.compile(
    rf"{_IMPLEMENTATION}|(?:{_IMPLEMENTATION}[@-]?)?(?:[<>=!~].+|\d[\d.]*(?:(?:a|b|rc)\d+)?[td]*(?:[+-][a-z]\w+)*)"
)
_NUMBERS = re.compile(rf"(?:{_IMPLEMENTATION}[@-]?)?(\d)\.(\d+)")
_OLDEST = oldest.spelt(oldest.PYTHON)


class PythonChoice:
    """`file` is the version file from which the recipe has its `python_version`."""

    def __init__(self, recipe: Recipe, root: Path, project: str, file: Path | None) -> None:
        self._recipe, self._root, self._project = recipe, root, project
        self._home = file.parent if file else root
        self._origin = "UV_PYTHON" if os.environ.get("UV_PYTHON") else relative(file, root) if file else ""
        self._pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"), "versions")
        self.notes: list[str] = []

    def interpreter(self) -> Path:
        if self._recipe.python:
            return interpreters.find(self._recipe.python, self._root, self._project)
        allowed = self._allowed()
        passed_over, refusal = [], None
        for entry in (entry for entry in self._recipe.python_version if entry != "system"):
            found, version = self._named(entry)
            if not version:
                passed_over.append(f'"{entry}", which is neither a version nor known to pyenv')
            elif tuple(map(int, version.split(".")[:2])) < oldest.PYTHON:
                passed_over.append(f"{entry}, but Tiercel tests on {_OLDEST} and later")
            elif found and _meets(version, allowed):
                return self._noted(found, passed_over)
            else:
                passed_over.append(f"{entry}, which does not meet requires-python ({_shown(allowed)})")
                refusal = refusal or passed_over[-1]
        if refusal:
            raise TiercelError(
                f"{self._project} has no Python: {self._origin} asks for {refusal}. "
                "Make them agree, or set env.python in pyproject.toml."
            )
        return self._noted(self._any(allowed), passed_over)

    def _noted(self, found: Path, passed_over: list[str]) -> Path:
        if passed_over:
            version = interpreters.asked_version(found)
            self.notes.append(f"{self._project} runs on Python {version}: {self._origin} asks for {passed_over[0]}.")
        return found

    def _allowed(self) -> list[SpecifierSet]:
        """A version must be in one of them. A lock may ask for more than the package does."""
        recipe, root = self._recipe, self._root
        locked = [formats.read(root / name).requires_python for name in recipe.installed_whole if is_pylock(name)]
        locked += [read_lock(root / recipe.lock).requires_python] if recipe.lock else []
        texts = (",".join(filter(None, (own, *locked))) for own in recipe.requires_python or [""])
        try:
            # Whoever writes ==3.12 means the series.
            return [SpecifierSet(re.sub(r"(==\s*\d+\.\d+)(?![.\d])", r"\1.*", text)) for text in texts]
        except InvalidSpecifier as error:
            raise TiercelError(f"The requires-python of {self._project} is not valid. {error}.") from None

    def _named(self, entry: str) -> tuple[Path | None, str]:
        """The interpreter and its version. One that is too old is not looked for, and a mere name has neither."""
        if (numbers := _NUMBERS.match(entry)) and tuple(map(int, numbers.groups())) < oldest.PYTHON:
            return None, ".".join(numbers.groups())
        if platform.python_implementation() == "CPython" and f"{platform.python_version()}.".startswith(f"{entry}."):
            return Path(sys.executable).resolve(), platform.python_version()
        found: Path | None = interpreters.python_of(self._pyenv / entry)
        if not (found and found.is_file()):
            request = entry.partition("/envs/")[0].removesuffix("-dev")  # as pyenv spells a virtualenv, and a branch
            if not (_FOR_UV.fullmatch(request) or os.sep in request):
                return None, ""
            if (found := self._find(request)) is None:
                advice = (
                    "Check the path" if os.sep in request else f"Put it on PATH or run `uv python install {request}`"
                )
                raise TiercelError(
                    f'{self._project} needs Python "{entry}", as {self._origin} says, which was not found. '
                    f"{advice}, or set env.python in pyproject.toml."
                )
        return found.resolve(), interpreters.asked_version(found, parts=3)

    def _any(self, allowed: list[SpecifierSet]) -> Path:
        if _meets(platform.python_version(), allowed):
            return Path(sys.executable).resolve()
        if found := next(filter(None, (self._find(str(each & f">={_OLDEST}")) for each in reversed(allowed))), None):
            return found
        raise TiercelError(
            f"{self._project} needs Python {_shown(allowed)}, by its requires-python, and no such version from "
            f"{_OLDEST} on was found. Put one on PATH, run `uv python install '{allowed[-1]}'`, or set env.python "
            "in pyproject.toml."
        )

    def _find(self, request: str) -> Path | None:
        """pyenv's versions count even where they are not active, and so have no shim that works."""
        installed = sorted(
            self._pyenv.glob("*/bin"), key=lambda path: [*map(int, re.findall(r"\d+", path.parent.name))]
        )
        return interpreters.look_for(request, self._home, installed[::-1])


def _meets(version: str, allowed: list[SpecifierSet]) -> bool:
    release = re.split(r"[^\d.]", version)[0]  # a release candidate of 3.14 is a 3.14
    return any(each.contains(release) for each in allowed)


def _shown(allowed: list[SpecifierSet]) -> str:
    return " or ".join(map(str, allowed))
