"""The configuration, `[tool.tiercel]`, as it is written: one struct for each of its tables. See docs/table.md."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

MOST_WARMUPS, MOST_SAMPLES = 100, 1000

Strings = tuple[str, ...]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Percent = Annotated[float, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1)]
Timeout = Annotated[float, Meta(gt=0, le=1e6)]
ServiceTimeout = Annotated[float, Meta(gt=0, le=1e5)]


class Section(Struct, frozen=True, rename="kebab"):
    """A table whose keys are fixed."""


class Env(Section, frozen=True):
    """What a virtualenv holds, and the tests' variables. A key that is None is inherited from the enclosing table."""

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
    needs: Strings = ()


class Runs(Section, frozen=True, kw_only=True):
    """The keys that tasks, checks and delegates share."""

    cwd: str = "."
    env: Env | None = None
    pass_env: Strings = ()
    needs: Strings = ()
    inputs: Strings = ()
    cache: bool | Literal["inputs"] = False


class Task(Runs, frozen=True, kw_only=True):
    """A step of the build, such as a code generator. One without a command only stands for what it needs."""

    command: Command | None = None
    outputs: Strings = ()
    requires: Strings = ()
    timeout: Timeout | None = None
    cache: bool | Literal["inputs"] = True


class Delegate(Runs, frozen=True, kw_only=True):
    """Another test runner, which runs in place of pytest and reports in JUnit XML."""

    command: Command
    setup: tuple[Command, ...] = ()
    optional: bool = False


class Project(Section, frozen=True):
    group_order: Count | None = None
    paths: Annotated[Strings, Meta(min_length=1)] | None = None
    cwd: str | None = None
    runner: Literal["pytest", "unittest", "django"] | None = None
    runner_script: str | None = None
    markers: str | None = None
    parallel: bool | None = None
    isolation: Literal["file", "project"] | None = None
    together: tuple[Strings, ...] = ()
    split_at: Strings = ()
    start_first: Strings = ()
    max_groups: Count | Literal["none"] | None = None
    pytest_args: Strings = ()
    timeout: Timeout | None = None
    env: Env = Env()
    delegate: Delegate | None = None
    cache: bool | None = None
    inputs: Strings = ()
    skips: Literal["allow", "forbid"] | Strings = "allow"
    xfail: Literal["allow", "strict"] = "allow"
    advisory: Strings | None = None
    platforms: Strings | None = None
    requires: Strings = ()
    needs: Strings = ()
    network: Literal["any", "loopback"] | None = None
    sweep: Sweep | None = None


class Footprint(Section, frozen=True):
    batches: Count | None = None
    workers: Count | None = None
    memory: str | None = None
    worker_memory: str | None = None
    reserve: str | None = None
    threads: Count | str | None = None
    nice: Annotated[int, Meta(ge=0, le=19)] | None = None


class Coverage(Section, frozen=True):
    dir: str = "coverage"
    scope: Literal["all", "loaded"] = "all"
    children: Literal["named", "strict"] = "named"


class Impact(Section, frozen=True):
    """A rule by which a changed path selects tests."""

    paths: Strings
    selects: Strings


class Thresholds(Section, frozen=True):
    statements: Percent | None = None
    branches: Percent | None = None


class Gates(Thresholds, frozen=True):
    patch: Percent | Literal["baseline"] | None = None
    not_sources: Strings = ()
    baseline: str | None = None
    forbid_pragmas: bool | Literal["without-reason"] = False
    levels: dict[str, Thresholds] = field(default_factory=dict)
    domains: dict[str, Thresholds] = field(default_factory=dict)
    paths: dict[str, Thresholds] = field(default_factory=dict)


class Audit(Section, frozen=True):
    mirror: bool = False
    mirror_levels: Strings = ("unit", "integration")
    exceptions: Strings = ()


class Check(Runs, frozen=True, kw_only=True):
    """A command, such as a linter, whose exit code is its only case."""

    command: Command
    timeout: Timeout | None = None


class Service(Section, frozen=True):
    ready: Annotated[int, Meta(ge=1, le=65535)] | str | Command
    """A port, `host:port`, a URL, or a command."""
    command: Command | None = None
    """None for a service that something else has started."""
    setup: tuple[Command, ...] = ()
    reset: Command | None = None
    prepare: tuple[Command, ...] = ()
    """Run once it is ready, and after each reset."""
    needs: Strings = ()
    env: dict[str, str] = field(default_factory=dict)
    secrets: Strings = ()
    requires: Strings = ()
    timeout: ServiceTimeout = 60
    cwd: str | None = None
    path: Strings = ()
    user: str | None = None
    domain: str | None = None
    url: str | None = None


class Login(Section, frozen=True):
    request: str | None = None
    json: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    token: str | None = None
    """The field of the answer that holds a bearer token."""
    headers: dict[str, str] = field(default_factory=dict)
    csrf: str | None = None
    """The cookie, or the field of the answer, that holds the CSRF token."""
    csrf_header: str = "X-CSRF-Token"


class Sweep(Section, frozen=True):
    service: str
    schema: str = "/openapi.json"
    skip: Strings = ()
    public: Strings | None = None
    login: Login | None = None
    events: str | None = None
    transport: Literal["socket", "http"] | None = None
    reset: str | None = None
    timeout: ServiceTimeout = 10


class Benchmark(Section, frozen=True):
    command: Command
    opponents: dict[str, Command] = field(default_factory=dict)
    prepare: tuple[Command, ...] = ()
    warmups: Annotated[int, Meta(ge=0, le=MOST_WARMUPS)] = 1
    samples: Annotated[int, Meta(ge=1, le=MOST_SAMPLES)] = 5
    timeout: Timeout = 10
    cwd: str = "."
    set: dict[str, str] = field(default_factory=dict)


class Product(Section, frozen=True):
    owns: Strings = ()
    pins: Strings = ()
    optional: bool = False


class Deploy(Section, frozen=True):
    product: str | None = None
    ships: Strings | None = None
    clients: Strings = ()
    needs: Strings = ()
    publish: str | None = None
    publish_private: str | None = None


class Report(Section, frozen=True):
    """A coverage report that a client's site shows."""

    id: str
    label: str | None = None
    suite: str | None = None
    path: str | None = None

    @property
    def title(self) -> str:
        return self.label or self.id

    @property
    def home(self) -> str:
        """Where an artifact holds it."""
        return f"docs/coverage/{self.id}"


class ApiDocs(Section, frozen=True):
    modules: Strings
    name: str | None = None
    readme: str | None = None


class OpenApi(Section, frozen=True):
    app: str | None = None
    file: str | None = None
    tags: Strings = ()


class Docs(Section, frozen=True):
    title: str | None = None
    canonical: bool = False
    api_docs: ApiDocs | None = None
    coverage: tuple[Report, ...] = ()
    references: Strings = ()
    views: Strings = ()
    openapi: OpenApi | None = None


class Client(Section, frozen=True):
    docs: Docs = Docs()


class Config(Section, frozen=True):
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
    tasks: dict[str, Task] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    services: dict[str, Service] = field(default_factory=dict)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    products: dict[str, Product] = field(default_factory=dict)
    deploys: dict[str, Deploy] = field(default_factory=dict)
    clients: dict[str, Client] = field(default_factory=dict)
