"""A loaded workspace: the validated configuration, joined with what the tree holds. All paths are absolute."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from msgspec import Struct

from tiercel.config import schema
from tiercel.config.absence import Absence, Absent
from tiercel.config.lock_files import pins_environments
from tiercel.config.outputs import Outputs

T = TypeVar("T")
LEVELS = ("audit", "unit", "contract", "integration", "e2e")
CHECKS = "checks"
"""The selector of all checks, and the domain of each."""
MAX_PROJECTS = 5_000
MAX_TASKS = 10_000
TASK = "task:"
"""Begins the id of each task of the configuration, which its name ends."""
_SETTINGS_FILES = frozenset({
    "pyproject.toml", "conftest.py", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini", ".coveragerc",
    ".coveragerc.toml",
})  # fmt: skip


class Share(Struct, frozen=True):
    """An amount: a part of what the host has, or a fixed one."""

    amount: Fraction
    relative: bool = True

    def of(self, whole: int) -> int:
        return int(self.amount * whole if self.relative else self.amount)


class Footprint(Struct, frozen=True):
    """How much of the machine a run may use. None is no limit, which for batches and workers means the cores."""

    name: str
    batches: int | None = None
    workers: int | None = None
    memory: Share | None = None
    reserve: Share | None = None
    threads: Share | None = None
    nice: int = 0
    worker_memory: Share | None = None
    """What one worker needs. No more of them run at once than fit into `memory`."""


class Domain(Struct, frozen=True):
    """A part of the workspace with its own sources and tests, such as a package."""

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


class CommandTask(Struct, frozen=True):
    """A task of the configuration; or the commands of a check or a delegate, which can be cached in the same way."""

    id: str
    commands: tuple[tuple[str, ...], ...]
    cwd: Path
    root: Path
    """The folder whose package and dependency groups its virtualenv takes."""
    env: schema.Env
    has_virtualenv: bool
    pass_env: tuple[str, ...]
    inputs: tuple[str, ...]
    cache: bool | Literal["inputs"]
    outputs: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    """Those that are made before it runs: the parents of its outputs, and the outputs that end in a slash."""
    requires: tuple[str, ...] = ()
    """Its services and theirs, in the order in which they start."""
    timeout: float | None = None
    needs: tuple[str, ...] = ()
    """The ids of the tasks and projects that must have passed."""
    follows_tests: bool = False
    """Whether it needs a project, directly or not. Every other task ends before the first test starts."""

    # What virtualenvs, workers and services ask of a project too.
    pins: ClassVar[tuple[str, ...]] = ()
    loopback: ClassVar[bool] = False
    advisory: ClassVar[bool] = False
    parallel: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.id.removeprefix(TASK)

    @property
    def working_folder(self) -> Path:
        return self.cwd

    @property
    def python(self) -> str | None:
        """A task runs once, so of a list it takes the first."""
        return self.env.python[0] if isinstance(self.env.python, tuple) else self.env.python


class Project(Struct, frozen=True):
    """What runs as one batch: a domain's tests at one level, a delegate's tests, or a check."""

    id: str
    domain: str
    level: str
    order: int
    root: Path
    paths: tuple[Path, ...]
    env: schema.Env
    ignore: tuple[Path, ...] = ()
    """Excluded paths, and areas that are projects of their own."""
    cwd: Path | None = None
    runner: Literal["pytest", "unittest", "django"] = "pytest"
    """Whose rules say what a test is."""
    runner_script: Path | None = None
    """What prepares and starts Django's runner, such as manage.py."""
    markers: str | None = None
    parallel: bool = False
    isolation: Literal["file", "project"] = "project"
    together: tuple[tuple[str, ...], ...] = ()
    """Test files that have to share a session. They are relative to the workspace, and need not exist."""
    split: dict[str, tuple[str, ...]] = {}
    """For a test file, the tests at which a new part of it begins."""
    start_first: tuple[str, ...] = ()
    max_groups: int | Literal["none"] | None = None
    """Into how many sessions its files are divided at most. None leaves that to what the run measures."""
    pytest_args: tuple[str, ...] = ()
    timeout: float | None = None
    delegate: schema.Delegate | None = None
    check: schema.Check | None = None
    absent: Absent | None = None
    folder: Path | None = None
    """For a delegate or an absent project, which has no `paths`: where its tests are, or would be."""
    implicit: bool = False
    """Whether it stands for a workspace with no domains, and so runs what plain `pytest` collects."""
    cache: bool = False
    inputs: tuple[str, ...] = ()
    skips: Literal["allow", "forbid"] | tuple[str, ...] = "allow"
    xfail: Literal["allow", "strict"] = "allow"
    skipped: str | None = None
    """Why the configuration skips it here."""
    pins: tuple[str, ...] = ()
    """Requirements that a release adds to its environment."""
    requires: tuple[str, ...] = ()
    """Its services and theirs, in the order in which they start."""
    loopback: bool = False
    sweep: schema.Sweep | None = None
    cell: Cell | None = None
    advisory: bool = False
    """Whether its outcome is only shown: it decides nothing, and its coverage is not measured."""
    needs: tuple[str, ...] = ()
    """The ids of the tasks and projects that must have passed."""
    commands: CommandTask | None = None
    """What a check or a delegate runs."""

    @property
    def runs_pytest(self) -> bool:
        """Whether it has Python tests, and so a virtualenv. Delegates and checks run a command instead."""
        return not (self.delegate or self.check or self.absent)

    @property
    def working_folder(self) -> Path:
        return self.cwd or self.root

    @property
    def places(self) -> tuple[Path, ...]:
        """Where its tests are, whatever runs them."""
        return (self.folder,) if self.folder else self.paths

    def with_companions(self, file: str) -> list[str]:
        """A test file, and those that it is `together` with, directly or not."""
        return reachable([file], lambda name: (other for group in self.together if name in group for other in group))

    @property
    def counts(self) -> bool:
        """Whether it is among the tests that a coverage report and its gates stand on."""
        return not (self.advisory or self.check)

    @property
    def name(self) -> str:
        """The id without its cell, as the configuration has it."""
        return self.id.partition("@")[0]

    @property
    def python(self) -> str | None:
        """The Python that it asks for. A list of them has become cells by now."""
        assert not isinstance(self.env.python, tuple)
        return self.env.python

    @property
    def part(self) -> str:
        """The id without its domain: `level` or `level:area`, and its cell."""
        return self.id.partition(":")[2]


Runnable = Project | CommandTask


class Workspace(Struct, frozen=True, dict=True):
    """It never changes, so what follows from its fields alone is cached. What depends on the disk is not."""

    root: Path
    config: schema.Config
    """Without the paths that this tree rightly lacks."""
    absence: Absence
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
    tasks: dict[str, CommandTask] = {}
    """By id, each after those that it needs."""
    has_table: bool = True

    def needed_by(self, ids: Iterable[str]) -> list[str]:
        """These tasks and projects, and all that they need, directly or not."""
        return reachable(ids, self.needs_of)

    def needs_of(self, id: str) -> tuple[str, ...]:
        found = self.tasks.get(id) or self.projects.get(id)
        return found.needs if found else ()

    def producer_of(self, path: Path | str) -> CommandTask | None:
        """The task that has this path among its outputs, or inside one."""
        name = str(path)
        return self.producers.get(name) or self._producer_of_folder(name.rpartition(os.sep)[0])

    @cached_property
    def producers(self) -> dict[str, CommandTask]:
        """By the path of each output."""
        return {str(path): task for task in self.tasks.values() for path in task.outputs}

    @cached_property
    def _producer_of_folder(self) -> Callable[[str], CommandTask | None]:
        return cache(lambda folder: self.producer_of(folder) if folder and self.producers else None)

    @cached_property
    def code_domains(self) -> list[str]:
        """The names of the domains, without the one that only groups the checks."""
        return [name for name in self.domains if name != CHECKS or not self.config.checks]

    @cached_property
    def state(self) -> Path:
        return self.root / ".tiercel"

    @property
    def bytecode_dir(self) -> Path:
        return self.state / "envs" / ".bytecode"

    @property
    def store_dir(self) -> Path:
        return Path(os.environ.get("TIERCEL_CACHE_DIR") or self.state / "store").expanduser().absolute()

    @cached_property
    def coverage_dir(self) -> Path:
        return self.root / self.config.coverage.dir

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
        """Tells Tiercel's outputs from the user's files."""
        sites = tuple(map(self.site_dir, self.config.clients))
        return Outputs(self.root, self.state, self.store_dir, self.coverage_dir, self.dist_dir, sites, self.allure_dir)

    @property
    def outputs(self) -> tuple[Path, ...]:
        """The files and folders that Tiercel wrote, and none of the user's beside them. It looks at the disk."""
        return *self.written.of_runs(), *self.written.of_builds()

    @cached_property
    def sources(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path for domain in self.domains.values() for path in domain.sources))

    @cached_property
    def test_folders(self) -> frozenset[Path]:
        """The workspace's folder of tests, and each domain's."""
        return frozenset(filter(None, [self.tests, *(domain.tests for domain in self.domains.values())]))

    def measured(self, names: Iterable[str]) -> list[Domain]:
        """The domains whose sources a selection measures, in order. A domain without any measures those it uses."""
        domains = self.domains
        reached = reachable(names, lambda name: () if domains[name].sources else domains[name].uses)
        return [domains[name] for name in sorted(reached, key=self._places.__getitem__) if domains[name].sources]

    @cached_property
    def projects_by_name(self) -> dict[str, list[Project]]:
        """Every selector that is a name, with its projects. Callers share it, so none may change it."""
        projects = list(self.projects.values())
        levels = {level: [project for project in projects if project.level == level] for level in LEVELS}
        found = {"all": projects} | {level: own for level, own in levels.items() if own}
        found |= {domain: [] for domain in self.domains}
        for project in projects:
            for name in dict.fromkeys((project.domain, f"{project.domain}:{project.level}", project.name, project.id)):
                found.setdefault(name, []).append(project)
        return found

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.domains)}


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, each once, the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        found += (new := [other for other in dict.fromkeys(successors(node)) if other not in seen])
        seen.update(new)
    return found


def is_settings_file(name: str) -> bool:
    """Whether tests depend on a file of this name, in whatever folder it is."""
    return name in _SETTINGS_FILES or pins_environments(name)


def code_folders(workspace: Workspace) -> set[Path]:
    """The folders that the tests are known to depend on, without running them.

    The workspace itself is among them only if it is a source or holds a project's tests.
    """
    root, projects = workspace.root, workspace.projects.values()
    used = {text for project in projects for text in project.env.pythonpath or ()}
    code = {Path(os.path.normpath(root / text)) for text in used}
    code = (code | {project.folder for project in projects if project.folder}) - {root}
    code |= {*workspace.sources, *(path for project in projects for path in project.paths)}
    return code | workspace.test_folders
