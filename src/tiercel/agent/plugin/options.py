"""Where the user's pytest options meet Tiercel's: theirs hold, but for coverage, workers and shared files."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import Any

import pytest
from _pytest.mark.expression import Expression

from ..process import oldest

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
_TIERCELS = {
    "numprocesses": "-n is left to Tiercel. For more workers, give --footprint balanced or ci before `--`.",
    "basetemp": "--basetemp is left to Tiercel, which gives each worker a folder of its own in TMPDIR.",
    "no_cov": "--no-cov is left to Tiercel. Give --no-coverage before `--`.",
    "cov_report": "--cov-report is left to Tiercel. Give --coverage-report before `--`.",
    "cov_append": "--cov-append is left to Tiercel. `tiercel merge` joins runs.",
}
# Options with which a plugin writes one file for a whole session.
_SESSION_REPORTS = {
    "htmlpath": "--html", "report_log": "--report-log", "json_report": "--json-report", "csv_path": "--csv",
    "md_report_output": "--md-report-output", "excelpath": "--excelreport", "nunit_xmlpath": "--nunit-xml",
    "benchmark_json": "--benchmark-json", "clean_alluredir": "--clean-alluredir", "ctrf": "--ctrf",
    "cucumber_json_path": "--cucumberjson", "store_durations": "--store-durations",
}  # fmt: skip


def has_pytest_cov() -> bool:
    return find_spec("pytest_cov") is not None


def disarm_pytest_cov(config: pytest.Config) -> None:
    config.known_args_namespace.cov_source = []


def without_effect(config: pytest.Config, settings: dict[str, Any]) -> str | None:
    """Why an argument that was added for this run cannot do what it says, if one cannot."""
    if not settings["added"]:
        return None
    if not {"-h", "--help"}.isdisjoint(settings["added"]):  # an older pytest's parser raises on these
        return _RUN_NOTHING["help"]
    parse = config._parser.parse_known_args
    blank, added, typed = vars(parse([])), vars(parse(settings["added"])), vars(parse(settings["typed"]))
    for given, table in ((added, _RUN_NOTHING), (typed, _TIERCELS)):
        for name, why in table.items():
            if given.get(name) and given[name] != blank[name]:
                return why
    return None


def steer(config: pytest.Config, settings: dict[str, Any]) -> str | None:
    """Applies this run's own options. Returns what is wrong with them, if anything."""
    option = config.option
    version = getattr(sys.modules.get("xdist"), "__version__", None)
    if settings["workers"] and version and tuple(map(int, version.split(".")[:2])) < oldest.XDIST:
        return f"pytest-xdist {version} is too old: Tiercel needs {oldest.spelt(oldest.XDIST)} or later. Raise its pin."
    if grep := settings["grep"]:
        try:
            Expression.compile(grep)
        except Exception as error:
            return f'--grep "{grep}" is not a valid expression: {getattr(error, "msg", error)}.'
        option.keyword = f"({option.keyword}) and ({grep})" if option.keyword.strip() else grep
    if settings["fail_fast"]:
        option.maxfail = 1
    if verbose := settings["verbose"]:
        option.verbose = max(option.verbose, verbose)
        if verbose >= 3:
            option.showlocals, option.tbstyle = True, "long"
    if settings["capture"]:
        option.usepdb = option.trace = False  # nobody could answer the prompt
    return None


def override(config: pytest.Config, added: list[str], workers: int) -> dict[str, Any]:
    """Returns what the user asked for that no single piece can give, as `evidence.results.Asked`."""
    option, given = config.option, config._parser.parse_known_args(added)
    for name in _BY_HISTORY:
        if getattr(option, name, None) and not getattr(given, name, None):
            setattr(option, name, False)
    option.basetemp = os.path.join(os.environ["TMPDIR"], "pytest")
    # pytest's own report goes to the log. What tests print is kept, within a limit, in the record.
    option.showcapture, option.color = "no", "no"
    if hasattr(option, "numprocesses"):
        option.numprocesses = workers if workers > 1 else 0
        option.maxprocesses, option.maxworkerrestart, option.looponfail = None, "0", False
        option.distload = option.distload and workers > 1
        option.dist = "load" if option.dist == "each" else option.dist
    junit, option.xmlpath = getattr(option, "xmlpath", None), None
    return {
        "junit": os.path.abspath(os.path.expanduser(os.path.expandvars(junit))) if junit else None,
        "python_files": list(config.getini("python_files")),
        "doctests": bool(getattr(option, "doctestmodules", None)),
        "session_report": _session_report(config),
    }


def _session_report(config: pytest.Config) -> str | None:
    if hasattr(config.option, "log_file") and (config.option.log_file or config.getini("log_file")):
        return "log_file"
    return next((flag for name, flag in _SESSION_REPORTS.items() if getattr(config.option, name, None)), None)


def only_collect(config: pytest.Config) -> None:
    config.option.maxfail = 0
    config.option.no_summary = True
    config.option.verbose = -2


def pose_as_worker(config: pytest.Config) -> None:
    """Set after configuration, so that fixtures see an xdist worker but no plugin waits for a controller."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        config.workerinput = {  # type: ignore[attr-defined]
            "workerid": worker,
            "workercount": int(os.environ["PYTEST_XDIST_WORKER_COUNT"]),
            "testrunuid": os.environ["PYTEST_XDIST_TESTRUNUID"],
        }
        config.workeroutput = {}  # type: ignore[attr-defined]


def stop_posing(config: pytest.Config) -> None:
    vars(config).pop("workerinput", None)


def filters(config: pytest.Config, added: list[str], deselected: int) -> bool:
    """Whether the arguments that were added for this one run leave tests out."""
    if not added:
        return False
    parser = config._parser
    given, blank = parser.parse_known_args(added), parser.parse_known_args([])
    if any(getattr(given, name, None) != getattr(blank, name, None) for name in _FILTERS):
        return True
    standing = any(getattr(config.option, name, None) for name in ("keyword", "markexpr", "deselect"))
    return deselected > 0 and not standing
