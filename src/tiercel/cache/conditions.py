"""How a project's pieces are run: what counts for each of them, whatever it is seen to read."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from tiercel import files
from tiercel.agent.observer.variables import is_volatile
from tiercel.cache.placeholders import SHORTEST_VALUE, Placeholders
from tiercel.config.model import Project
from tiercel.tree import repository

ARGUMENTS, DRIVER = "pytest's arguments or the project's settings", "the coverage driver"
_COUNTED = "what fail_under counts"
_ALWAYS = ("LC_", "LD_", "PYTHON")
_ALWAYS_NAMED = ("TZ", "LANG", "PATH")
_TELLING = 2 * SHORTEST_VALUE
_TIERCEL = Path(__file__).parents[1]


class Conditions:
    def __init__(
        self,
        root: Path,
        project: Project,
        python: Path,
        *,
        environ: Mapping[str, str],
        settings: Mapping[str, Any],
        driver: str | None,
        digest: Callable[[str], str],
        also_measured: Sequence[Path] = (),
    ) -> None:
        """`driver` is None where coverage is not measured."""
        self.project = project
        self.python = python
        self.environ = environ
        self.measured = driver is not None
        interpreter = python.resolve()
        # Of two names for one folder the first is used.
        places = {"workspace": root, "environment": python.parents[1], "python": interpreter.parent.parent}
        # A piece may read a neighbour of the workspace, as `../schemas`, and each checkout has its own.
        places |= {"tiercel": _TIERCEL, "home": Path(os.path.expanduser("~")), "repository": repository(root)}
        self.on_the_way = {str(folder) for place in places.values() for folder in (place, *place.parents)}
        """Folders that differ between checkouts, and of which a piece can learn only that they are there."""
        self.places = Placeholders({name: str(path) for name, path in places.items()})
        self._arguments = [settings, str(project.root), project.inputs]
        self._interpreter = partial(digest, str(interpreter))
        self._zone = partial(digest, "/etc/localtime")  # the C library reads it unseen
        self._driver = driver or ""
        self._also_measured = also_measured
        self.value = cache(self._value)
        self._always = [name for name in environ if name.startswith(_ALWAYS) or name in _ALWAYS_NAMED]
        # What the table sets may be meant for native code, which reads it unseen.
        self._always += project.env.set or ()
        self._walked = [name for name in environ if not is_volatile(name)]

    @cached_property
    def variant(self) -> dict[str, str]:
        """Each part under a name that a person can read."""
        return {
            ARGUMENTS: self._digest(self._arguments),
            "the interpreter": self._digest([str(self.python), self._interpreter()]),
            "Tiercel": files.own_code(),
            "the host's time zone": self._zone(),
            "whether root runs it": str(os.name == "posix" and os.geteuid() == 0),
            DRIVER: self._driver,
            _COUNTED: self._digest(self._also_measured),
        }

    def differences(self, variant: Mapping[str, str]) -> list[str]:
        """A result with coverage also serves a run without, or one that measures only the sources."""
        needed = {DRIVER: self._driver, _COUNTED: self._also_measured}
        return [one for one, now in self.variant.items() if now != variant.get(one) and needed.get(one, True)]

    def counting(self, read: Iterable[str], *, walked: bool) -> set[str]:
        """The variables that count for a piece which read these."""
        return {*read, *self._always, *(self._walked if walked else ())}

    def shown_in(self, text: bytes) -> set[str]:
        """The variables whose values stand in this JSON. A walk can put there one that would not count otherwise."""
        text = self.places.hide(text)
        return {name for name, value in self._telling if self.places.forms(value)[0] in text}

    def spelled_in(self, names: set[str]) -> str | None:
        """One of these whose value has `$` and another that is unset, as a key that is expanded by mistake has."""
        unset = [f"${name}" for name in names - self.environ.keys() if len(name) >= _TELLING]
        expanded = (pair for pair in self._telling if "$" in pair[1] and pair[0] in names)
        return next((name for name, value in expanded if any(one in value for one in unset)), None)

    def _value(self, name: str) -> bytes:
        return self.places.hide(json.dumps(self.environ.get(name)).encode())

    def sealed(self, name: str, salt: str) -> str:
        """Tells whether a variable has changed, and not what it holds."""
        if name not in self.environ:
            return ""
        return hashlib.sha256(os.fsencode(salt + name) + self.value(name)).hexdigest()[:24]

    def without_values(self, text: str) -> str:
        """With each variable's name in the place of its value, and of each long word of that."""
        words = ((name, word.decode()) for name, value in self._telling for word in self.places.forms(value)[1:])
        for name, value in (*self._telling, *(pair for pair in words if len(pair[1]) >= _TELLING)):
            text = text.replace(value, f"${name}")
        return text.encode(errors="backslashreplace").decode()

    @cached_property
    def _telling(self) -> list[tuple[str, str]]:
        """The variables whose values no text holds by chance, the longest first."""
        found = (pair for pair in self.environ.items() if len(pair[1]) >= _TELLING)
        return sorted(found, key=lambda pair: -len(pair[1]))

    def _digest(self, value: object) -> str:
        text = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str).encode(errors="backslashreplace")
        return hashlib.sha256(self.places.hide(text)).hexdigest()[:24]
