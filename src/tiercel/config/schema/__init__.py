"""`[tool.tiercel]` as it is written: one struct for each of its tables."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, field

from tiercel.config.schema.base import Command, Count, Section, Strings
from tiercel.config.schema.bench import Benchmark
from tiercel.config.schema.gates import Audit, Gates
from tiercel.config.schema.gates import Check as Check
from tiercel.config.schema.impact import Impact
from tiercel.config.schema.release import Client, Deploy, Product
from tiercel.config.schema.services import Service, Sweep


class Env(Section, frozen=True):
    """None means "as the enclosing table says"."""

    python: str | Strings | None = None
    install: bool | Literal["wheel"] | None = None
    groups: Strings | None = None
    extras: Strings | None = None
    requirements: Strings | None = None
    pythonpath: Strings | None = None
    build_inputs: Strings | None = None
    set: dict[str, str] | None = None
    variants: dict[str, Env] | None = None
    advisory: Strings | None = None
    platforms: Strings | None = None


class Domain(Section, frozen=True):
    root: str | None = None
    sources: Strings = ()
    uses: Strings = ()
    env: Env = Env()


class Delegate(Section, frozen=True):
    command: Command
    cwd: str = "."
    setup: tuple[Command, ...] = ()
    optional: bool = False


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
    cache: bool | None = None
    inputs: Strings = ()
    skips: Literal["allow", "forbid"] | Strings = "allow"
    xfail: Literal["allow", "strict"] = "allow"
    advisory: Strings | None = None
    platforms: Strings | None = None
    requires: Strings = ()
    network: Literal["any", "loopback"] | None = None
    sweep: Sweep | None = None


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


class Table(Section, frozen=True):
    tests: str | None = None
    exclude: Strings = ()
    footprint: str | None = None
    env: Env = Env()
    domains: dict[str, Domain] = field(default_factory=dict)
    projects: dict[str, Project] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    coverage: Coverage = Coverage()
    cache_max_age: str | None = None
    cache_max_size: str = "2GiB"
    impact: tuple[Impact, ...] = ()
    gates: Gates = Gates()
    audit: Audit = Audit()
    checks: dict[str, Check] = field(default_factory=dict)
    services: dict[str, Service] = field(default_factory=dict)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    products: dict[str, Product] = field(default_factory=dict)
    deploys: dict[str, Deploy] = field(default_factory=dict)
    clients: dict[str, Client] = field(default_factory=dict)
