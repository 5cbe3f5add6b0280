"""A checked workspace: the table joined with what the tree holds. All paths are absolute."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiercel.config import schema
from tiercel.config.footprints import Footprint
from tiercel.config.outputs import Outputs
from tiercel.config.schema.services import Sweep

LEVELS = ("audit", "unit", "contract", "integration", "e2e")
CHECKS = "checks"
"""The selector of all checks, and the domain of each."""
MAX_PROJECTS = 5_000


class Domain(Struct, frozen=True):
    name: str
    root: Path
    """The tests' working folder, which supplies their settings and dependency groups."""
    tests: Path | None
    """The folder that holds one folder for each level."""
    sources: tuple[Path, ...]
    uses: tuple[str, ...]
    env: schema.Env


class Cell(Struct, frozen=True):
    """One of the environments that a project runs in."""

    name: str
    python: str | None
    """None where the project lists no versions."""
    variant: str | None
    """None where the project has no variants."""


class Project(Struct, frozen=True):
    id: str
    domain: str
    level: str
    order: int
    root: Path
    paths: tuple[Path, ...]
    env: schema.Env
    ignore: tuple[Path, ...] = ()
    """Excluded paths, and areas that are projects of their own."""
    markers: str | None = None
    parallel: bool = False
    isolation: Literal["file", "project"] = "project"
    pytest_args: tuple[str, ...] = ()
    timeout: float | None = None
    delegate: schema.Delegate | None = None
    """Another test runner, which runs in place of pytest and reports in JUnit XML."""
    check: schema.Check | None = None
    """A command, such as a linter, whose exit code is the project's only case."""
    implicit: bool = False
    """Stands for a workspace with no table: it runs what plain `pytest` collects."""
    cache: bool = False
    inputs: tuple[str, ...] = ()
    skips: Literal["allow", "forbid"] | tuple[str, ...] = "allow"
    xfail: Literal["allow", "strict"] = "allow"
    skipped: str | None = None
    """Why the table itself skips it here."""
    pins: tuple[str, ...] = ()
    """Requirements that a release adds to its environment."""
    requires: tuple[str, ...] = ()
    """Its services and theirs, in the order in which they start."""
    loopback: bool = False
    sweep: Sweep | None = None
    cell: Cell | None = None
    advisory: bool = False
    """Its outcome is shown, but decides nothing, and its coverage is not measured."""

    @property
    def runs_pytest(self) -> bool:
        """Whether it has Python tests, and so a virtualenv. Delegates and checks run a command instead."""
        return not (self.delegate or self.check)

    @property
    def counts(self) -> bool:
        """Whether it is among the tests that a coverage report and its gates stand on."""
        return not (self.advisory or self.check)

    @property
    def name(self) -> str:
        """The id without its cell, as the table has it."""
        return self.id.partition("@")[0]

    @property
    def python(self) -> str | None:
        """The one that it asks for: a list has become cells."""
        assert not isinstance(self.env.python, tuple)
        return self.env.python

    @property
    def part(self) -> str:
        """The id without its domain: `level` or `level:area`, and its cell."""
        return self.id.partition(":")[2]


class Workspace(Struct, frozen=True):
    root: Path
    table: schema.Table
    tests: Path | None
    exclude: tuple[Path, ...]
    domains: dict[str, Domain]
    projects: dict[str, Project]
    """In the order in which they run."""
    footprints: dict[str, Footprint]
    shared: dict[str, tuple[str, ...]]
    """For a project, the others with which it shares files, told apart by markers."""
    products: dict[str, str] = {}
    """For each product, why it is not active; empty if it is."""
    sites_folder: str = "public"

    @property
    def code_domains(self) -> list[str]:
        """The names of the domains, without the one that only groups the checks."""
        return [name for name in self.domains if name != CHECKS or not self.table.checks]

    @property
    def state(self) -> Path:
        return self.root / ".tiercel"

    @property
    def bytecode_dir(self) -> Path:
        return self.state / "envs" / ".bytecode"

    @property
    def store_dir(self) -> Path:
        return Path(os.environ.get("TIERCEL_CACHE_DIR") or self.state / "store").expanduser().absolute()

    @property
    def coverage_dir(self) -> Path:
        return self.root / self.table.coverage.dir

    @property
    def dist_dir(self) -> Path:
        return self.root / "dist"

    @property
    def allure_dir(self) -> Path:
        return self.root / "allure-results"

    def site_dir(self, client: str) -> Path:
        return self.root / self.sites_folder / client / "docs"

    @property
    def written(self) -> Outputs:
        sites = tuple(map(self.site_dir, self.table.clients))
        return Outputs(self.root, self.state, self.store_dir, self.coverage_dir, self.dist_dir, sites, self.allure_dir)

    @property
    def outputs(self) -> tuple[Path, ...]:
        """The files and folders that Tiercel wrote, and none of the user's beside them. It looks at the disk."""
        return *self.written.of_runs(), *self.written.of_builds()

    @property
    def sources(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path for domain in self.domains.values() for path in domain.sources))

    def measured(self, names: Iterable[str]) -> list[Domain]:
        """The domains whose sources a selection measures: one without any stands for those it uses."""
        seen: set[str] = set()
        waiting = list(names)
        while waiting:
            domain = self.domains[waiting.pop()]
            if domain.name not in seen and not domain.sources:
                waiting += domain.uses
            seen.add(domain.name)
        return [domain for domain in self.domains.values() if domain.name in seen and domain.sources]
