"""Requirements that must have hashes. uv would demand them of the package under test and of the test tools too."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tiercel.config.pins import name_of
from tiercel.config.reading import section
from tiercel.environments import requirements, uv
from tiercel.environments.indexes.client import Client, Completed
from tiercel.environments.indexes.declared import is_true
from tiercel.environments.indexes.pip import has_option, without_options
from tiercel.environments.indexes.session import Session
from tiercel.environments.recipe import Recipe

_REQUIRE = "--require-hashes"
_SEEDED = ("pip", "setuptools", "distribute")
"""pip-tools leaves these out of its files, and pip accepts that since its virtualenv has them already."""


class Listed:
    """A recipe's `requirements`, with the lines of the files that they name."""

    def __init__(self, recipe: Recipe, client: Client) -> None:
        self._given = [arguments for arguments in recipe.requirements if arguments != (_REQUIRE,)]
        self._root = client.root
        by_uv = is_true(os.environ.get("UV_REQUIRE_HASHES") or section(client.settings, "pip").get("require-hashes"))
        self._is_demanded = by_uv or any(_REQUIRE in arguments for arguments in recipe.requirements)
        self._files = {
            arguments: requirements.flattened(shlex.join(arguments), self._root) for arguments in self._given
        }
        self.constraints = [line for _, lines in self._files.values() for line in lines]
        """The lines of the constraints files."""

    @property
    def demands_hashes(self) -> bool:
        return self._is_demanded or any(map(self._is_hashed, self._given))

    def unhashed(self, installed: Iterable[str], locked: Iterable[str]) -> list[str]:
        """Those of the packages that have no hash, neither here nor in the `locked` lines."""
        lines = [*locked, *(line for both in self._files.values() for lines in both for line in lines)]
        return sorted({*installed} - {name_of(requirements.without_hashes(line)) for line in lines if "--hash" in line})

    @contextmanager
    def arguments(self, indexes: Session, check: Callable[[Completed], None]) -> Iterator[list[str]]:
        """For `uv pip install`, which verifies the hashes that there are. A missing one is refused first."""
        hashed = list(filter(self._is_hashed, self._given))
        plain = (word for arguments in self._given if arguments not in hashed for word in without_options(arguments))
        others = [word for word in plain if word != _REQUIRE]
        if not hashed:
            yield others
            return
        with TemporaryDirectory() as folder:  # a line may hold a password
            for name, at, head in (("hashed.txt", 0, ["-c constraints.txt"]), ("constraints.txt", 1, [])):
                lines = (line for arguments in hashed for line in self._files[arguments][at])
                kept = (line for line in lines if line != _REQUIRE and not has_option(line))
                Path(folder, name).write_text("\n".join([*head, *kept]), encoding="utf-8")
            copy = f"--requirements={Path(folder, 'hashed.txt')}"
            check(indexes.install([copy, _REQUIRE, "--dry-run", *self._excusing(Path(folder, "seeded.txt"))]))
            yield [copy, *others]

    def _excusing(self, path: Path) -> list[str]:
        """Arguments by which nothing needs the seeded packages that have no hash."""
        path.write_text("".join(f'{name} ; os_name == ""\n' for name in self.unhashed(_SEEDED, ())), encoding="utf-8")
        return uv.file_option("--overrides", str(path), "UV_OVERRIDE")

    def _is_hashed(self, arguments: Sequence[str]) -> bool:
        required, constraints = self._files[tuple(arguments)]
        return bool(required or constraints) and (self._is_demanded or _REQUIRE in (*required, *constraints))
