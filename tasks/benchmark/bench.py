"""One suite on one interpreter, and where its copies live."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tasks.benchmark.commands import run, tool
from tasks.benchmark.suites import Suite
from tiercel.api import load

# Each has a copy of the suite to itself, so that none is helped or hindered by what another left.
Side = Literal["peer", "parallel", "serial", "first", "testmon"]


@dataclass(frozen=True, slots=True)
class Python:
    executable: str
    version: str

    @classmethod
    def find(cls, request: str) -> "Python":
        """The installed interpreter that a version or a path names."""
        find = [tool("uv"), "python", "find", "--no-project", "--system", request]
        # Resolved, so that every way to name an interpreter finds the same prepared copies.
        executable = str(Path(run(find, Path.cwd()).strip()).resolve())
        version = run([executable, "-c", "import platform; print(platform.python_version())"], Path.cwd())
        return cls(executable, version.strip())

    @property
    def minor(self) -> str:
        return self.version.rpartition(".")[0]


@dataclass(frozen=True, slots=True)
class Bench:
    work: Path
    suite: Suite
    python: Python

    def __str__(self) -> str:
        return f"{self.suite.name} on {self.python.minor}"

    @property
    def folder(self) -> Path:
        return self.work / self.suite.slug / self.python.version

    def tree(self, side: Side) -> Path:
        return self.folder / side

    @property
    def references(self) -> Path:
        return self.folder / "reference"

    def peer_tool(self, name: str) -> Path:
        """A program in the virtualenv that nox made for the peer."""
        (path,) = self.tree("peer").glob(f".nox/*/bin/{name}")
        return path

    @property
    def test_folders(self) -> list[str]:
        tree = self.tree("peer")
        return sorted(str(path.relative_to(tree)) for glob in self.suite.tests for path in tree.glob(glob))

    @property
    def variables(self) -> dict[str, str]:
        # Tiercel's copies are git repositories, from which setuptools-scm would derive another version.
        name = re.sub(r"\W", "_", self.suite.name).upper()
        path = os.pathsep.join([os.path.dirname(self.python.executable), os.environ["PATH"]])
        return {f"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{name}": self.suite.version, "PATH": path}

    @property
    def peer_variables(self) -> dict[str, str]:
        """As in the activated virtualenv."""
        folder = self.peer_tool("python").parent
        active = {"VIRTUAL_ENV": str(folder.parent), "PATH": os.pathsep.join([str(folder), self.variables["PATH"]])}
        return self.variables | active

    def coverage_json(self, side: Side) -> Path:
        """Where Tiercel writes it. `init` chooses the folder."""
        return load(self.tree(side)).coverage_dir / "coverage-final.json"
