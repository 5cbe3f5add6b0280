"""`[tool.tiercel]` as it is written: one struct for each of its tables."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Strings = tuple[str, ...]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1)]


class Section(Struct, frozen=True, rename="kebab"):
    """A table whose keys are fixed."""


class Env(Section, frozen=True):
    """None means "as the enclosing table says"."""

    python: str | None = None
    install: bool | None = None
    groups: Strings | None = None
    extras: Strings | None = None
    requirements: Strings | None = None
    pythonpath: Strings | None = None
    build_inputs: Strings | None = None
    set: dict[str, str] | None = None


class Domain(Section, frozen=True):
    root: str | None = None
    sources: Strings = ()
    uses: Strings = ()
    env: Env = Env()


class Delegate(Section, frozen=True):
    command: Command
    cwd: str = "."
    setup: tuple[Command, ...] = ()


class Project(Section, frozen=True):
    group_order: Count | None = None
    paths: Annotated[Strings, Meta(min_length=1)] | None = None
    markers: str | None = None
    parallel: bool | None = None
    isolation: Literal["file", "project"] | None = None
    pytest_args: Strings = ()
    timeout: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    env: Env = Env()
    delegate: Delegate | None = None


class Footprint(Section, frozen=True):
    batches: Count | None = None
    workers: Count | None = None
    memory: str | None = None
    reserve: str | None = None
    threads: Count | str | None = None
    nice: Annotated[int, Meta(ge=0, le=19)] | None = None


class Coverage(Section, frozen=True):
    dir: str = "coverage"
    scope: Literal["all", "loaded"] = "all"
    children: Literal["named", "strict"] = "named"


class Gates(Section, frozen=True):
    statements: Percent | None = None
    branches: Percent | None = None


class Deploy(Section, frozen=True):
    clients: Strings = ()


class Report(Section, frozen=True):
    id: str
    label: str | None = None
    suite: str | None = None
    path: str | None = None


class Docs(Section, frozen=True):
    coverage: tuple[Report, ...] = ()


class Client(Section, frozen=True):
    docs: Docs = Docs()


class Table(Section, frozen=True):
    tests: str | None = None
    exclude: Strings = ()
    footprint: str | None = None
    env: Env = Env()
    domains: dict[str, Domain] = field(default_factory=dict)
    projects: dict[str, Project] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    coverage: Coverage = Coverage()
    gates: Gates = Gates()
    deploys: dict[str, Deploy] = field(default_factory=dict)
    clients: dict[str, Client] = field(default_factory=dict)
