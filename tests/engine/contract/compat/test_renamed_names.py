"""With any private name of pytest or coverage.py renamed, Tiercel gives the same verdicts and numbers."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import coverage
import pytest

from support.compat.renaming import declared_names, defines, library_of, renamed
from support.compat.trial import Setup, run_trial, write_workspace
from support.midnight import wait_out_midnight
from support.pythons import interpreter
from support.workspace import Workspace

# What a name needs in order to be used. The first pattern that matches "compatibility module/name" decides.
SETUPS = {
    "*/coverage.*:*plugin*": Setup(template_plugin=True),
    "*/coverage.plugin_support*": Setup(template_plugin=True),
    "coverage_tracing/coverage.bytecode*": Setup(python="3.14"),
    "coverage_tracing/coverage.sysmon*": Setup(python="3.14"),
    "coverage_tracing/coverage.version": Setup(python="3.14"),
    "coverage_tracing/*:_collectors": Setup(("--coverage-driver", "sysmon"), python="3.14"),
    "coverage_tracing/*": Setup(("--coverage-driver", "ctrace")),
    "*:TerminalWriter._file": Setup(("--no-capture",)),
    "*": Setup(),
}
# Only these names take part in deciding what is cached, so only they are worth a second run.
DECIDES_REUSE = "pytest_frames"
OLDEST = {"python": "3.11", "oldest": True}
RUN_BY_DEFAULT = {"_pytest.cacheprovider"}


def _cases():
    declared = declared_names()
    cases = {}
    for module, names in declared.items():
        for name in names:
            setup = next(setup for pattern, setup in SETUPS.items() if fnmatch(f"{module}/{name}", pattern))
            marks = () if name in RUN_BY_DEFAULT else pytest.mark.slow
            cases[name, setup] = pytest.param(name, setup, name in declared[DECIDES_REUSE], id=name, marks=marks)
    return list(cases.values())


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """For a setup: its workspace, its virtualenv's site-packages, and its trial with nothing renamed."""

    @cache
    def workspace_with(python, oldest):
        return Workspace(tmp_path_factory.mktemp("renaming"))

    @cache
    def make(setup):
        workspace = workspace_with(setup.python, setup.oldest)
        trial = _try(workspace, setup, with_cache=setup in (Setup(), replace(Setup(), **OLDEST)))
        (site_packages,) = workspace.root.glob(".tiercel/envs/*/*/lib/*/site-packages")
        return workspace, site_packages, trial

    return make


def _try(workspace, setup, with_cache, **variables):
    wait_out_midnight(60)
    write_workspace(workspace, setup, setup.python and interpreter(setup.python))
    trial = run_trial(workspace, setup, variables, with_cache=with_cache)
    assert workspace.end_survivors() == []
    return trial


@pytest.mark.recent
def test_the_trial_passes_and_then_fails_for_each_edit(reference):
    first, second = reference(Setup())[2].results

    assert first["result"] == "passed"
    assert {name for name, outcome in second["outcomes"].items() if outcome == "failure"} == {
        "shop", "test_member", "test_price", "test_secret[***]", "test_stock",
    }  # fmt: skip


@pytest.mark.slow
def test_the_trial_measures_a_template_through_its_plugin(reference):
    assert reference(Setup(template_plugin=True))[2].results[-1]["files"]["src/shop/page.html"]["executed_lines"]


@pytest.mark.recent
def test_the_trial_reuses_a_result(reference):
    assert reference(Setup())[2].reused


@pytest.mark.parametrize(("name", "setup", "with_cache"), _cases())
def test_a_renamed_name_changes_no_verdict_or_number(name, setup, with_cache, reference, tmp_path):
    if not defines(reference(setup)[1], name):
        setup = replace(setup, **OLDEST)
    workspace, site_packages, expected = reference(setup)
    assert defines(site_packages, name), "neither the newest nor the oldest release has it"

    with ExitStack() as stack:
        stack.enter_context(renamed(site_packages, name, tmp_path / "aside"))
        runners = tmp_path / "runner"  # the runner has a coverage.py of its own
        if library_of(name) == "coverage":
            shutil.copytree(Path(coverage.__file__).parent, runners / "coverage")
            if defines(runners, name):
                stack.enter_context(renamed(runners, name, tmp_path / "runner-aside"))
        found = _try(workspace, setup, with_cache, PYTHONPATH=str(runners))

    runs = len(found.results)
    assert found.results == expected.results[-runs:]
    assert found.assertions in (expected.assertions[-runs:], [0] * runs)  # the count may be dropped, but not be wrong
    assert found.leaks == []
