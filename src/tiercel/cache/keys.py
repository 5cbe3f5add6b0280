"""The cache key: how a project's tests are run. It counts for each of them, whatever they are seen to read."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tiercel import files
from tiercel.agent.observer.variables import is_volatile
from tiercel.cache.placeholders import SHORTEST_VALUE, Placeholders
from tiercel.config.model import Project
from tiercel.tree import repository

ARGUMENTS = "pytest's arguments or the project's settings"
_INTERPRETER, _TIERCEL = "the interpreter", "Tiercel"
_DRIVER, _ALSO_MEASURED = "the coverage driver", "what fail_under counts"
_ALWAYS_PREFIXES = ("LC_", "LD_", "PYTHON")
_ALWAYS_NAMES = ("TZ", "LANG", "PATH")
_DISTINCTIVE = 2 * SHORTEST_VALUE
"""No text holds a value of this length by chance."""


class Runtime:
    """The part of the key that all projects with one interpreter share, and the places that differ by checkout."""

    def __init__(self, root: Path, python: Path, digest: Callable[[str], str]) -> None:
        self.python = python
        executable = python.resolve()
        # Of two names for one folder the first is used.
        places = {
            "workspace": root,
            "environment": python.parents[1],
            "python": executable.parent.parent,
            "tiercel": Path(__file__).parents[1],
            "home": Path(os.path.expanduser("~")),
            "repository": repository(root),  # a test may read a neighbour of the workspace, such as `../schemas`
        }
        self.placeholders = Placeholders({name: str(path) for name, path in places.items()})
        self.ancestors = {str(folder) for place in places.values() for folder in (place, *place.parents)}
        """Folders that differ between checkouts, and of which a test can learn only that they are there."""
        self.parts = {
            _INTERPRETER: self.digest([str(python), digest(str(executable))]),
            _TIERCEL: files.own_code(),
            "the host's time zone": digest("/etc/localtime"),  # the C library reads it unseen
            "whether root runs it": str(os.name == "posix" and os.geteuid() == 0),
        }
        self.compiler = self.parts[_INTERPRETER] + self.parts[_TIERCEL]
        """Stands for all that decides how two versions of a source compare."""

    def digest(self, value: object) -> str:
        """The same in every checkout."""
        text = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str).encode(errors="backslashreplace")
        return hashlib.sha256(self.placeholders.hide(text)).hexdigest()[:24]


class Key:
    """The key of one project's sessions."""

    def __init__(
        self,
        runtime: Runtime,
        project: Project,
        *,
        environ: Mapping[str, str],
        settings: object,
        driver: str | None,
        also_measured: Sequence[Path] = (),
    ) -> None:
        """`settings` are pytest's, as JSON can hold them. `driver` is None where coverage is not measured."""
        self.runtime = runtime
        self.project = project
        self.measured = driver is not None
        self.variables = Variables(environ, project.env.set or (), runtime.placeholders)
        self.parts = {
            ARGUMENTS: runtime.digest([settings, str(project.working_folder), project.inputs]),
            **runtime.parts,
            _DRIVER: driver or "",
            _ALSO_MEASURED: runtime.digest(also_measured) if also_measured else "nothing",
        }
        """Each under a name that a person can read."""
        # A pass with coverage also serves a run without, or one that measures only the sources.
        self._is_needed = {_DRIVER: self.measured, _ALSO_MEASURED: bool(also_measured)}

    def differences(self, stored: Mapping[str, str]) -> list[str]:
        """The parts for which an entry that has the `stored` key cannot serve."""
        if stored == self.parts:
            return []
        differing = (name for name, value in self.parts.items() if value != stored.get(name))
        return [name for name in differing if self._is_needed.get(name, True)]


class Variables:
    """The environment variables that the tests get. The cache holds digests of their values, never the values."""

    def __init__(self, environ: Mapping[str, str], configured: Iterable[str], placeholders: Placeholders) -> None:
        """`configured` are those that the configuration sets, perhaps for native code, which reads them unseen."""
        self._environ = environ
        self._placeholders = placeholders
        self._portable = placeholders.portable
        self._always = [name for name in environ if name.startswith(_ALWAYS_PREFIXES) or name in _ALWAYS_NAMES]
        self._always += configured

    def that_count(self, read: Iterable[str], *, read_all: bool) -> set[str]:
        """The names that count for a session which read these, or which also walked over them all."""
        return {*read, *self._always, *(self._steady if read_all else ())}

    def values(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._environ.get(name, "") for name in names}

    def digest(self, name: str, salt: str) -> str:
        """Tells whether a variable has changed, and not what it holds. Empty if it is unset."""
        if name not in self._environ:
            return ""
        return hashlib.sha256(os.fsencode(salt + name) + self._portable(self._environ[name])).hexdigest()[:24]

    def shown_in(self, text: bytes) -> set[str]:
        """The variables whose values stand in this JSON. A walk can put there one that would not count otherwise."""
        text = self._placeholders.hide(text)
        return {name for name, value in self._distinctive if self._placeholders.forms(value)[0] in text}

    def expanded_by_mistake(self, read: set[str]) -> str | None:
        """A variable that was read, and whose value has `$` before the name of an unset one that was read too."""
        unset = [f"${name}" for name in read - self._environ.keys() if len(name) >= _DISTINCTIVE]
        for name, value in self._distinctive:
            if name in read and "$" in value and any(reference in value for reference in unset):
                return name
        return None

    def mask(self, text: str) -> str:
        """Puts each variable's name in the place of its value, and of each long word of that value."""
        for name, value in self._masks:
            text = text.replace(value, f"${name}")
        return text.encode(errors="backslashreplace").decode()

    @cached_property
    def _steady(self) -> list[str]:
        return [name for name in self._environ if not is_volatile(name)]

    @cached_property
    def _distinctive(self) -> list[tuple[str, str]]:
        """The variables whose values no text holds by chance, the longest first."""
        found = (pair for pair in self._environ.items() if len(pair[1]) >= _DISTINCTIVE)
        return sorted(found, key=lambda pair: -len(pair[1]))

    @cached_property
    def _masks(self) -> list[tuple[str, str]]:
        forms = self._placeholders.forms
        words = ((name, word.decode()) for name, value in self._distinctive for word in forms(value)[1:])
        return [*self._distinctive, *((name, word) for name, word in words if len(word) >= _DISTINCTIVE)]
