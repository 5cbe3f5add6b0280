"""Where the user's pytest options meet Tiercel's. Theirs hold, except for coverage, workers and shared files."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

from .. import log, oldest
from ..compat import pytest_internals
from .expression import Expression

if TYPE_CHECKING:
    from ..protocol import AskedOptions, PytestSettings

_LAST_FAILED = "cache/lastfailed"
_FILTERS = (
    "keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise", "stepwise_skip", "file_or_dir",
    "override_ini", "testmon",
)  # fmt: skip
# These leave out tests because of an earlier run. As standing settings they would make every green partial.
_BY_HISTORY = ("lf", "stepwise", "stepwise_skip", "stepwise_reset", "testmon", "testmon_forceselect")
_RUN_NOTHING = {
    name: f"{flag} runs no test. For the plan, see `tiercel test --list`."
    for name, flag in (
        ("collectonly", "--collect-only"), ("help", "--help"), ("markers", "--markers"), ("showfixtures", "--fixtures"),
        ("setuponly", "--setup-only"), ("setupplan", "--setup-plan"),
    )
}  # fmt: skip
# As standing settings these are overridden, since plain pytest needs them. Typed for one run, they are refused.
_LEFT_TO_TIERCEL = {
    "numprocesses": "-n is left to Tiercel. For more workers, give --footprint balanced or ci before `--`.",
    "basetemp": "--basetemp is left to Tiercel, which gives each worker a folder of its own in TMPDIR.",
    "no_cov": "--no-cov is left to Tiercel. Give --no-coverage before `--`.",
    "cov_report": "--cov-report is left to Tiercel. Give --coverage-report before `--`.",
    "cov_append": "--cov-append is left to Tiercel. `tiercel merge` joins runs.",
}


class GivenOptions:
    """The options that were given for this run alone, apart from the standing ones such as `addopts`."""

    def __init__(self, parser: pytest.Parser, settings: PytestSettings) -> None:
        """Raises pytest.UsageError for an option that cannot do what it says."""
        if not {"-h", "--help"}.isdisjoint(settings["added"]):  # an older pytest's parser raises on these
            raise pytest.UsageError(_RUN_NOTHING["help"])
        self._is_empty = not settings["added"]
        self._default = self._added = typed = Namespace(file_or_dir=[])
        if settings["added"]:
            self._default, self._added, typed = map(parser.parse_known_args, ([], settings["added"], settings["typed"]))
        for given, reasons in ((self._added, _RUN_NOTHING), (typed, _LEFT_TO_TIERCEL)):
            for name, why in reasons.items():
                if getattr(given, name, None) and getattr(given, name) != getattr(self._default, name):
                    raise pytest.UsageError(why)
        self.paths: list[str] = self._added.file_or_dir

    def has(self, name: str) -> bool:
        return bool(getattr(self._added, name, None) != getattr(self._default, name, None))

    def leave_tests_out(self, config: pytest.Config, deselected: int) -> bool:
        if self._is_empty:
            return False
        has_standing_filter = any(getattr(config.option, name, None) for name in ("keyword", "markexpr", "deselect"))
        return any(map(self.has, _FILTERS)) or (deselected > 0 and not has_standing_filter)


def apply_run_options(config: pytest.Config, settings: PytestSettings) -> None:
    """Turns Tiercel's options, such as `--grep`, into pytest's. Raises pytest.UsageError if that cannot be done."""
    option = config.option
    version = getattr(sys.modules.get("xdist"), "__version__", None)
    if settings["workers"] and version and tuple(map(int, version.split(".")[:2])) < oldest.XDIST:
        needed = oldest.spelt(oldest.XDIST)
        raise pytest.UsageError(f"pytest-xdist {version} is too old: Tiercel needs {needed} or later. Raise its pin.")
    if grep := settings["grep"]:
        try:
            Expression(grep)
        except ValueError as error:
            raise pytest.UsageError(f'--grep "{grep}" is not a valid expression: {error}.') from None
        option.keyword = f"({option.keyword}) and ({grep})" if option.keyword.strip() else grep
    if settings["fail_fast"]:
        option.maxfail = 1
    if verbose := settings["verbose"]:
        option.verbose = max(option.verbose, verbose)
        if verbose >= 3:
            option.showlocals, option.tbstyle = True, "long"
    if settings["capture"]:
        option.usepdb = option.trace = False  # nobody could answer the prompt


def take_over(config: pytest.Config, given: GivenOptions, workers: int) -> AskedOptions:
    """Overrides the options that are Tiercel's to decide. Returns what the user asked of the project as a whole."""
    option = config.option
    for name in _BY_HISTORY:
        if getattr(option, name, None) and not given.has(name):
            log.debug("ignoring the standing option %s, which would leave tests out", name)
            setattr(option, name, False)
    option.basetemp = os.path.join(os.environ["TMPDIR"], "pytest")
    # pytest's own report goes to the log. What tests print is kept, within a limit, in the record.
    option.showcapture, option.color = "no", "no"
    if hasattr(option, "numprocesses"):
        option.numprocesses = workers if workers > 1 else 0
        option.maxprocesses, option.maxworkerrestart, option.looponfail = None, "0", False
        option.distload = option.distload and workers > 1
        option.dist = "load" if option.dist == "each" else option.dist
    if junit := getattr(option, "xmlpath", None):
        option.xmlpath = os.devnull
    suite = config.getini("junit_suite_name") if junit else "pytest"
    return {
        "junit": os.path.abspath(os.path.expanduser(os.path.expandvars(junit))) if junit else None,
        "junit_suite": None if suite == "pytest" else suite,
        "python_files": list(config.getini("python_files")),
        "doctests": bool(getattr(option, "doctestmodules", None)),
    }


class SharedCache:
    """Keeps `--last-failed` true, though the sessions of a project share pytest's cache and each runs a few files."""

    def __init__(self, config: pytest.Config, owns: Callable[[str], bool]) -> None:
        """`owns` tells the paths of the files that this session is for."""
        self._owns = owns
        self._paths: dict[str, str] = {}
        if not config.getoption("newfirst", False):  # the only option that reads them
            pytest_internals.skip_list_of_ids(config)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._paths[collector.nodeid] = str(collector.path)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        """pytest stores the failures that it read at its start. Other sessions have added theirs since."""
        cache = getattr(session.config, "cache", None)
        before = cache.get(_LAST_FAILED, {}) if cache else {}
        yield
        if cache and (after := cache.get(_LAST_FAILED, {})) != before:
            own = {id for id, path in self._paths.items() if self._owns(path)}
            others = {id: True for id in before if id.partition("::")[0] not in own}
            cache.set(_LAST_FAILED, others | {id: True for id in after if id.partition("::")[0] in own})
