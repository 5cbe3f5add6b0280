"""Every message between the runner and the processes that run tests. Each is a dictionary, sent as a line of JSON.

The runner starts a keeper with a `KeeperConfig`, sends it `Request`s and reads its `Reply`s (see `channel.py`).
The processes of a pytest session append `Event`s to its record (see `record.py`).

The agent needs these only as types. Modules that a test's Python children load import them under `TYPE_CHECKING`,
which spares each child the import of `typing`.
"""

from typing import Literal, TypedDict

from .cov_config import Layers

# The keeper's configuration


class SharedProject(TypedDict):
    """Another project that has tests in the same files."""

    id: str
    markers: str | None
    paths: list[str]
    ignore: list[str]


class PytestSettings(TypedDict):
    """How to run one project's tests. All of it is part of the key of their cached results."""

    workspace: str
    arguments: list[str]
    """pytest's whole command line."""
    paths: list[str]
    discovered: bool
    """Whether the project was found by its folder, rather than named in the configuration."""
    added: list[str]
    """The arguments of this run alone: PYTEST_ADDOPTS, then `typed`."""
    typed: list[str]
    ignore: list[str]
    markers: str | None
    shared: list[SharedProject]
    other_levels: list[str]
    products: dict[str, str]
    packages: dict[str, str]
    """The folder of each top-level package of the project's domain."""
    wheel: bool
    skips: str | list[str]
    xfail: str
    loopback: bool
    secrets: list[str]
    """The names of the variables that hold secrets."""
    grep: str
    failed: bool
    collect_only: bool
    fail_fast: bool
    retries: int
    capture: bool
    verbose: int
    workers: list[dict[str, str]]
    """The variables of each pytest-xdist worker. Empty if the session runs in one process."""


class TracerConfig(TypedDict):
    driver: str
    root: str
    layers: Layers
    sources: list[str]
    skip: list[str]
    """Tests and outputs that lie among the sources."""
    also: list[str]
    """What is measured besides the sources, because `fail_under` counts it."""
    scratch: str


class _ObserverConfig(TypedDict):
    workspace: str
    own: str
    """The run folder. What is read and written there is Tiercel's doing."""
    outputs: list[str]
    uses: bool
    """Whether to record each job's `Uses` too."""


class ObserverConfig(_ObserverConfig, total=False):
    """The keeper adds these."""

    temp: str
    stock: bool
    """Whether coverage.py itself is measuring."""


class SessionConfig(TypedDict):
    """What a keeper needs to start pytest."""

    pytest: PytestSettings
    tracer: TracerConfig | None
    observer: ObserverConfig | None
    startup_folder: str
    """The folder on PYTHONPATH whose `sitecustomize.py` loads the agent. Empty where a `.pth` file does."""
    fork: bool
    """Whether pytest may be set up once, and forked for each job."""
    divided: bool
    """Whether the project's files are to have several sessions, if nothing forbids that."""
    xdist: bool
    """Whether pytest-xdist is loaded."""


class KeeperConfig(TypedDict):
    run: str
    session: SessionConfig | None
    """None for a keeper that runs commands."""
    scratch: str
    inbox: str
    """The folder in which a job's processes leave their record and data."""
    temp: str
    nice: int
    grace: float
    """The seconds between SIGTERM and SIGKILL when the keeper ends."""
    streams: list[int]
    """Under `--no-capture`, the descriptors to use as standard input, output and error."""
    stacks: tuple[str, int]
    """A file for the stack traces of all threads, and the signal that asks for them."""
    rests: bool
    """Whether it starts as after `Rest`: it imports pytest, and then waits for `Wake`."""


class ChildConfig(SessionConfig):
    """What a pytest session leaves in a file for the Python processes that it starts."""

    run: str
    python: int
    """The session's `sys.hexversion`."""
    stacks: tuple[str, int]
    debug_log: str | None


# Requests to a keeper

Import = tuple[str, str, str | None]
"""A module; a name to take from it, or ""; and where its top-level package must be, if that is in the workspace."""


class ListFiles(TypedDict):
    """List the files that pytest would collect from, without importing them."""

    kind: Literal["files"]
    name: str


class FindUnclaimed(TypedDict):
    """Collect, and list the files that hold tests."""

    kind: Literal["unclaimed"]
    name: str


class WorkerIdentity(TypedDict):
    """As in pytest-xdist's `workerinput`."""

    workerid: str
    workercount: int
    testrunuid: str


class Trials(TypedDict):
    """Try each session fixture in a fork first. If it is slow or has an effect, hand the job back."""

    seconds: float
    known: dict[str, bool]
    """Whether each fixture that has been tried passed."""
    hands_back: bool
    """Without it, a fixture that does not pass is only reported."""


class Part(TypedDict):
    """Which part of a split file, from 0; and the tests at which the parts after the first begin."""

    number: int
    starts: list[str]


class _Division(TypedDict, total=False):
    preload: list[Import]
    """Modules to import before forking."""
    conftests: list[str]
    """To load, though none of the files is below them."""
    worker: WorkerIdentity
    trials: Trials
    apart: bool
    """Run one of the files, and hold the session fixtures for further jobs with the others, if that can be done."""
    next: list[str]
    """With `apart`, the files that are to share this job's fork. Without it, the one that pytest would end first."""
    tied: bool
    """Whether these are all the files whose marks tie them to each other."""
    part: Part
    tested: list[str]
    """The files whose tests run, if the others are only to be imported."""
    reverse: bool
    """Whether the last of the files is to run first."""


class RunTests(_Division):
    kind: Literal["run"]
    name: str
    files: list[str]
    """Empty for all the files of the project."""


class RunCommand(TypedDict):
    kind: Literal["command"]
    command: list[str]
    user: tuple[int, int] | None
    """The user and the group to run it as."""
    observe: str | None
    """A file to which to write the command's `Accesses`, as JSON, before its exit code is reported."""


class Accesses(TypedDict):
    """What the kernel saw a tree of processes do."""

    paths: list[tuple[Literal["read", "run", "stat", "probe", "list", "write"], str, str, str]]
    """In the order of first use: a way of using a path, the absolute path as given, its real path, and its state.

    "stat" shows a file's size and times, and "probe" no more than its kind. "write" is any attempt to make, change,
    rename or remove it. The real path and the state are as they were just before that use. The state is a `look`:
    the `signature`, but for "list" the names in the folder, sorted and joined by "/".
    """
    connections: list[str]
    """The addresses that it tried to reach, other than its own processes'."""
    incomplete: str
    """Why it may have done more than this shows. Empty if it did not."""
    hindered: bool
    """Whether it was stopped, because it would have behaved differently for being observed."""


class Interrupt(TypedDict):
    """Pass on Ctrl+C, and refuse further jobs."""

    kind: Literal["interrupt"]


class Rest(TypedDict):
    """End every process below the keeper, and wait for `Wake`."""

    kind: Literal["rest"]


class Wake(TypedDict):
    """Start pytest for another project, or get ready for another task's commands."""

    kind: Literal["wake"]
    session: SessionConfig | None
    cwd: str
    log: str


PytestJob = ListFiles | FindUnclaimed | RunTests
Job = PytestJob | RunCommand
Request = Job | Interrupt | Rest | Wake

# A keeper's replies


class Ready(TypedDict):
    """The first reply of a keeper that can take jobs."""

    kind: Literal["ready"]
    driver: str
    """The coverage driver, if coverage is measured."""
    why: str
    """Why that is not the native driver, if it had the choice."""
    users_module: str
    """A module that it has imported that is neither installed nor in the standard library, if it `rests`."""


class Unusable(TypedDict):
    """The only reply of a keeper whose environment cannot run the tests."""

    kind: Literal["unusable"]
    reason: str


class _Survivors(TypedDict, total=False):
    waiting: list[int]
    """The processes that hold session fixtures for the next job. They stay, and so does what is in TMPDIR."""


class Exited(_Survivors):
    """A job has ended, and so has every process that it started."""

    kind: Literal["exited"]
    code: int


class Emptied(TypedDict):
    """No process is left below the keeper, which now rests or ends. The times are since it last said so."""

    kind: Literal["emptied"]
    cpu_seconds: float
    own_cpu_seconds: float


Reply = Ready | Unusable | Exited | Emptied

# The events of a record. `worker` names a pytest-xdist worker, and is empty for the main process.

Outcome = Literal["passed", "xpassed", "failed", "error", "skipped", "xfailed", "unreached"]
Properties = tuple[tuple[str, str], ...]


class AskedOptions(TypedDict, total=False):
    """What pytest's options ask of a project as a whole. `evidence.results.Asked` stores and explains them."""

    junit: str | None
    junit_suite: str | None
    fail_under: float | None
    branch: bool
    cov_sources: list[str]
    bare_cov: bool
    cov_config: str | None
    ini_folder: str | None
    python_files: list[str]
    doctests: bool
    usual_starts: list[str]


class Begin(TypedDict):
    event: Literal["begin"]
    run: str
    piece: str
    worker: str
    pid: int
    workers: int
    warm_up: float
    unforked: str | None
    """None in a fork of a warm pytest. Otherwise why not, which is empty if no fork was wanted."""
    asked: AskedOptions


class _Claim(TypedDict, total=False):
    claimed: list[str]
    """Where a job's files run apart: those that this result is for. A second such event adds to the first."""
    unforked: str
    """Why they run in one process."""


class Collected(_Claim):
    event: Literal["collected"]
    worker: str
    ids: list[str]
    files: dict[str, bool]
    """The files that pytest collected from, and whether each is a test module."""
    fruitful: list[str]
    """Those that held a test, selected or not."""
    deselected: int
    ignored: bool
    """Whether pytest's settings ignore the project's folder."""
    filtered: bool
    """Whether this run's arguments left tests out."""
    unclaimed: list[str]
    """A message for each test that belongs to no project."""


class Divided(TypedDict):
    """A part has been chosen. The checksum is of the ids of all the file's tests, in order."""

    event: Literal["divided"]
    checksum: int


class Start(TypedDict):
    event: Literal["start"]
    id: str
    worker: str


class CaseDetails(TypedDict, total=False):
    seconds: float
    line: int
    message: str
    detail: str
    output: str
    flaky: bool
    properties: Properties


class CaseEnd(CaseDetails):
    """A test's result; or as "uncollected", that of a file or folder that failed or was skipped as a whole."""

    event: Literal["case", "uncollected"]
    id: str
    outcome: Outcome


class JUnit(TypedDict):
    """The `<testcase>` elements that pytest would write for a case, if it was asked for a file."""

    event: Literal["junit"]
    id: str
    elements: list[str]


class _Traceback(TypedDict, total=False):
    file: str
    detail: str


class Refused(_Traceback):
    """pytest did not start: its usage was wrong, or else a conftest.py could not be imported."""

    event: Literal["refused"]
    usage: bool
    message: str


class Crash(TypedDict):
    """A pytest-xdist worker died."""

    event: Literal["crash"]
    worker: str
    code: int
    """Its exit code, if that is known."""


class Trial(TypedDict):
    """A session fixture was tried, as `Trials` asks."""

    event: Literal["trial"]
    fixture: str
    passed: bool
    quit: bool
    """Whether the job is handed back, with no test run."""


class OneSession(TypedDict):
    """A project cannot be divided by file."""

    reason: str
    spread: bool
    """Whether it is written for pytest-xdist, which may spread it."""


class WarningGroup(TypedDict):
    category: str
    message: str
    file: str
    line: int
    case: str
    count: int


class _EndDetails(TypedDict, total=False):
    properties: Properties
    one_session: OneSession | None
    conftests: list[str]
    """From a listing: the files, relative to the workspace, whose hooks reach tests outside their folders."""


class End(_EndDetails):
    event: Literal["end"]
    worker: str
    exit: int
    stopped: bool
    """Whether pytest gave up early, as at `--maxfail`."""
    collection: float
    tests: float
    first_setup: float
    copies: list[str]
    """A message for each of the workspace's packages that was imported from somewhere else."""
    halted: bool
    """Whether the runner asked that no further test be started."""
    quit: bool
    """Whether the user quit the debugger."""
    assertions: int
    warnings: list[WarningGroup]


class Process(TypedDict):
    """A process has started to measure, and owes a `Data` event with the same `name`."""

    event: Literal["process"]
    name: str
    pid: int
    command: str


class Data(TypedDict):
    event: Literal["data"]
    name: str
    run: str
    file: str
    checksum: int
    doubt: str | None
    """Why the data may be incomplete."""


class Unsaved(TypedDict):
    """A process could not write its data."""

    event: Literal["unsaved"]
    name: str
    reason: str


class Unreached(TypedDict):
    """A Python child that cannot be measured."""

    event: Literal["unreached"]
    command: str
    reason: str


ProcessEvent = Process | Data | Unsaved | Unreached
Event = Begin | Collected | Divided | Start | CaseEnd | JUnit | Refused | Crash | Trial | End | ProcessEvent
