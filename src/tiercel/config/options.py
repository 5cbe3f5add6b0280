"""The options of a run, what each one affects, and the checks on their values.

Code that treats a group of options alike asks for the group here, with `names` or `Options.given`, and keeps no list.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from tiercel.errors import TiercelError

Driver = Literal["auto", "native", "ctrace", "sysmon", "nothing"]
MOST_SHARDS = 1_000
MOST_MINUTES = 1_000_000


class Never(Struct, frozen=True):
    """The option rules a feature out. `why` is the message, in which `{}` stands for the option."""

    why: str


class Effects(Struct, frozen=True, kw_only=True):
    """What an option means to each feature that has to tell options apart."""

    resume: Literal["fixed", "inherited", "new"]
    """A resumed run must keep the last run's value; keeps it unless another is given; or starts from the default."""
    shards: Literal["same", "any"] | Never
    """Whether all the shards of one job must have the same value."""
    merge: Literal["runs", "own"]
    """Whether `tiercel merge` takes the value from the runs that it joins, or from its own command line."""
    pods: Literal["forwarded", "local", "refused"]
    """A run in Kubernetes passes it to the pods, applies it to the merge on this machine, or cannot honour it."""
    cache: Literal["key", "ignored"] | Never
    """Whether a cached pass holds only for the value that it ran with."""
    doit: tuple[Literal["test", "coverage", "build"], ...]
    """The groups of doit tasks that take it."""
    needs_run: bool
    """Whether `--list` and `--graph` refuse it, since they run nothing."""
    misses: tuple[Literal["delegate", "sweep"], ...] = ()
    """The runners other than pytest that it cannot reach, and that warn of it."""


# The three usual kinds of option: it decides the results, it controls how tests run, or it asks for a report.
_TESTS: tuple[Literal["test", "coverage"], ...] = ("test", "coverage")
_RESULTS = Effects(
    resume="fixed", shards="same", merge="runs", pods="forwarded", cache="key", doit=_TESTS, needs_run=False
)
_CONTROL = Effects(
    resume="new", shards="any", merge="own", pods="forwarded", cache="ignored", doit=_TESTS, needs_run=True
)
_REPORT = replace(_CONTROL, resume="inherited", pods="local")

_ALSO_BUILD = (*_TESTS, "build")
_PARTIAL_COVERAGE = Never("A shard has only part of the coverage. Give {} to `tiercel merge`.")
_OWN_FAILURES = Never("{} selects other tests on each machine, so it cannot go with --shard.")
_WATCHED = Never("{} is for watching tests run")


class Options(Struct, frozen=True, kw_only=True):
    """Each field is the `tiercel test` option of the same name. Run manifests store them under these names."""

    footprint: Annotated[str | None, replace(_CONTROL, resume="inherited", doit=_ALSO_BUILD, needs_run=False)] = None
    coverage: Annotated[bool, replace(_RESULTS, doit=("build",))] = True
    coverage_driver: Annotated[Driver, replace(_RESULTS, shards="any", doit=_ALSO_BUILD, needs_run=True)] = "auto"
    env: Annotated[Literal["isolated", "current"], replace(_RESULTS, merge="own", doit=_ALSO_BUILD)] = "isolated"
    batch_timeout: Annotated[float | None, replace(_CONTROL, doit=_ALSO_BUILD, needs_run=False)] = None
    diagnose: Annotated[bool, replace(_CONTROL, resume="inherited")] = False
    junit: Annotated[str | None, _REPORT] = None
    resume: Annotated[bool, replace(_CONTROL, pods="refused")] = False
    fresh: Annotated[bool, replace(_CONTROL, resume="inherited")] = False
    base: Annotated[str | None, replace(_REPORT, shards="same", doit=("coverage",))] = None
    coverage_report: Annotated[tuple[str, ...], replace(_REPORT, shards=_PARTIAL_COVERAGE, doit=("coverage",))] = ()
    coverage_diff: Annotated[str | None, replace(_REPORT, shards=_PARTIAL_COVERAGE, doit=("coverage",))] = None
    grep: Annotated[str | None, replace(_RESULTS, misses=("delegate",))] = None
    failed: Annotated[bool, replace(_RESULTS, shards=_OWN_FAILURES, merge="own", pods="local", doit=())] = False
    fail_fast: Annotated[bool, _CONTROL] = False
    retries: Annotated[int, replace(_RESULTS, cache="ignored", needs_run=True, misses=("delegate", "sweep"))] = 0
    capture: Annotated[bool, replace(_CONTROL, pods="refused", cache=_WATCHED, misses=("delegate",))] = True
    verbose: Annotated[int, replace(_CONTROL, doit=(), needs_run=False)] = 0
    shard: Annotated[
        tuple[int, int] | None, replace(_CONTROL, resume="fixed", pods="refused", doit=(), needs_run=False)
    ] = None
    durations: Annotated[str | None, replace(_REPORT, resume="fixed", doit=(), needs_run=False)] = None
    allure: Annotated[bool, _REPORT] = False
    allure_dir: Annotated[str | None, replace(_REPORT, doit=())] = None
    pytest_args: Annotated[tuple[str, ...], replace(_RESULTS, doit=(), misses=("delegate", "sweep"))] = ()
    # Tiercel sets these itself. They have no flag.
    trial: Annotated[bool, replace(_REPORT, doit=(), needs_run=False)] = False
    """The run tries a plan for `tiercel tune`, so no later command may take it for a run of the configuration."""
    census: Annotated[bool, replace(_REPORT, doit=(), needs_run=False)] = False
    """The run only asks pytest which cases there are, so its results say nothing about them."""
    release: Annotated[bool, replace(_REPORT, cache=Never("a release runs everything"), doit=(), needs_run=False)] = (
        False
    )
    """As under `build`: no environment variable can weaken the run."""

    @property
    def measures(self) -> bool:
        return self.coverage and self.coverage_driver != "nothing"

    @property
    def why_uncached(self) -> str | None:
        """Why a run with these options neither reads nor writes the cache, if so."""
        reasons = ((name, EFFECTS[name].cache) for name in reversed(self.given()))
        return next((cache.why.format(flag(name)) for name, cache in reasons if isinstance(cache, Never)), None)

    def given(self, **effects: object) -> list[str]:
        """Of the options that `names` gives for these effects, those that do not have their default."""
        return [name for name in names(**effects) if getattr(self, name) != getattr(DEFAULTS, name)]

    def arguments(self, chosen: Iterable[str]) -> Iterator[str]:
        """The words that set the options with these names on a command line."""
        for name in chosen:
            value = getattr(self, name)
            if name == "pytest_args":
                yield from ("--", *value)
            elif name == "verbose":
                yield from [flag(name)] * value
            elif isinstance(value, bool):
                yield flag(name)
            else:
                yield f"{flag(name)}={value}"


def effects_of(struct: type[Struct]) -> dict[str, Effects]:
    """What each field declares. One that declares nothing is an error, which stops this module's import."""
    declared = {}
    for name, annotation in get_type_hints(struct, include_extras=True).items():
        effects = getattr(annotation, "__metadata__", [None])[0]
        if not isinstance(effects, Effects):
            raise TypeError(f"The option {name} must say what it affects: Annotated[its type, Effects(...)].")
        declared[name] = effects
    return declared


DEFAULTS = Options()
EFFECTS = effects_of(Options)


def names(**effects: object) -> list[str]:
    """The options that have all these effects, as in `names(resume="fixed")` or `names(doit="build")`."""

    def has(declared: object, wanted: object) -> bool:
        return wanted in declared if isinstance(declared, tuple) else wanted == declared

    return [name for name, own in EFFECTS.items() if all(has(getattr(own, key), effects[key]) for key in effects)]


def flag(name: str) -> str:
    """What a user types to change this option from its default, as messages name it."""
    if name == "pytest_args":
        return "pytest's arguments"
    prefix = "--no-" if getattr(DEFAULTS, name) is True else "--"
    return prefix + name.replace("_", "-")


def check_values(options: Options, spell: Callable[[str], str] = flag) -> None:
    """Refuses a value that is out of range. `spell` gives the message an option's name as the caller wrote it."""
    if options.retries < 0:
        raise TiercelError(f"{spell('retries')} must be 0 or more.")
    if options.batch_timeout is not None:
        check_minutes(options.batch_timeout, spell("batch_timeout"))
    if options.shard and not 1 <= options.shard[0] <= options.shard[1] <= MOST_SHARDS:
        raise TiercelError(f"{spell('shard')} is not I/N, such as 2/4: I goes from 1 to N, and N up to {MOST_SHARDS}.")
    for name in ("junit", "footprint"):
        if getattr(options, name) == "":
            raise TiercelError(f"{spell(name)} was given an empty value. Give it one, or leave it out.")


def check_minutes(minutes: float, option: str) -> None:
    if not 0 < minutes <= MOST_MINUTES:
        raise TiercelError(f"{option} must be a number of minutes above 0, up to {MOST_MINUTES:,}.")


def check_combination(options: Options, spell: Callable[[str], str] = flag) -> None:
    """Refuses options of a test run that contradict each other."""

    def conflict(first: str, second: str) -> TiercelError:
        return TiercelError(f"{first} cannot go with {second}. Leave one of them out.")

    if options.resume and options.failed:
        raise conflict(spell("resume"), spell("failed"))
    if options.base is not None and not options.measures:
        raise conflict(f"{spell('coverage_driver')} nothing" if options.coverage else spell("coverage"), spell("base"))
    if options.coverage_driver not in ("auto", "nothing") and not options.coverage:
        raise conflict(spell("coverage"), spell("coverage_driver"))
    if options.durations and not (options.shard or options.resume):
        raise TiercelError(
            f"{spell('durations')} balances shards. Give {spell('shard')} too; `tiercel merge` is what records them."
        )
    check_shard(options, spell)


def check_shard(options: Options, spell: Callable[[str], str] = flag) -> None:
    """Refuses what a shard cannot honour."""
    for name in options.given() if options.shard else ():
        if isinstance(refusal := EFFECTS[name].shards, Never):
            raise TiercelError(refusal.why.format(spell(name)))
