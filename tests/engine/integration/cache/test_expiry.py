"""A stored pass expires with the date and with any change to Tiercel, and none is made on an unknown Python."""

import json
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path

import pytest

import tiercel
from support.midnight import DAY
from support.reuse import edit, ran, reasons
from support.tracer.lab import VERSIONS
from tiercel.agent.compat.cpython import TESTED
from tiercel.api import load
from tiercel.cache.keys import Key, Runtime

CURRENT = ("--env", "current", "--no-coverage")
CLOCK = """\
import os, posix, time

real, ahead, flag = time.time, float(os.environ["CI_AHEAD"]), os.environ.get("CI_LATER_WITH", "")
time.time = lambda: real() + ahead + (60 if posix.access(flag, os.F_OK) else 0)
"""
"""Its variables are named like those of a CI job, which count for no pass."""


@pytest.fixture
def startup(workspace, tmp_path):
    """Makes each interpreter run this text as it starts. Returns the variable that does so."""

    def write(text):
        (tmp_path / "sitecustomize.py").write_text(text)
        return {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    workspace.add_file("shop:unit", "def test_it(): pass", "test_plain.py")
    return write


@pytest.fixture
def at(startup):
    """Variables under which the clock shows this time in UTC on a day in March 2030."""
    path = startup(CLOCK)

    def variables(day, hour, minute=0, second=0):
        wanted = (21974 + day - 1) * DAY + hour * 3600 + minute * 60 + second
        return path | {"TZ": "UTC0", "CI_AHEAD": str(wanted - time.time())}

    return variables


@pytest.mark.slow
def test_a_pass_expires_at_midnight_in_utc_and_in_any_zone_that_it_was_in(workspace, at):
    workspace.table('[tool.tiercel.projects."shop:contract"]\nenv.set = { TZ = "EAST-9" }')
    workspace.add_file("shop:contract", "def test_it(): pass", "test_table.py")
    workspace.add_file(
        "shop:unit",
        """
        def test_it():
            os.environ["TZ"] = "FAR-10"
            time.tzset()
            os.environ["TZ"] = "UTC0"
            time.tzset()
        """,
        "test_own.py",
    )
    assert workspace.tiercel("test", *CURRENT, env=at(2, 12)).exit_code == 0

    local, utc = (f"the {name} date has changed since it began" for name in ("local", "UTC"))
    assert reasons(workspace, *CURRENT, env=at(2, 13, 58)) == {}
    assert reasons(workspace, *CURRENT, env=at(2, 14, 1)) == {"own": local}
    assert ran(workspace.tiercel("test", *CURRENT, env=at(2, 15, 1))) == {"own", "table"}
    assert set(reasons(workspace, *CURRENT, env=at(3, 0, 1)).values()) == {utc}
    assert reasons(workspace, *CURRENT, env=at(2, 11))["plain"] == "the clock was set back since it ran"


@pytest.mark.slow
def test_with_cache_max_age_a_pass_outlasts_the_date(workspace, at):
    edit(workspace, "pyproject.toml", "[tool.tiercel.env]", '[tool.tiercel]\ncache-max-age = "1d"\n[tool.tiercel.env]')
    workspace.tiercel("test", *CURRENT, env=at(2, 12))

    assert reasons(workspace, *CURRENT, env=at(3, 11)) == {}


def test_a_day_on_which_the_clocks_go_forward_ends_an_hour_sooner(workspace, at):
    zone = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}  # on the 31st at 01:00 UTC
    workspace.tiercel("test", *CURRENT, env=at(31, 0, 30) | zone)

    assert reasons(workspace, *CURRENT, env=at(31, 21, 58) | zone) == {}
    assert "local date" in reasons(workspace, *CURRENT, env=at(31, 22, 1) | zone)["plain"]


def test_a_pass_that_began_before_midnight_and_ended_after_it_holds_on_neither_day(workspace, at, tmp_path):
    workspace.add_file("shop:e2e", f"def test_it(): Path({str(tmp_path / 'late')!r}).touch()")
    workspace.tiercel("test", *CURRENT, env=at(2, 23, 59, 5) | {"CI_LATER_WITH": str(tmp_path / "late")})

    for moment in (at(3, 0, 1), at(2, 23, 59, 20)):
        assert reasons(workspace, *CURRENT, env=moment) == {"plain": "the UTC date has changed since it began"}


def test_a_resume_runs_again_what_passed_on_another_date(workspace, at):
    workspace.tiercel("test", *CURRENT, env=at(2, 23))

    same, later = (workspace.tiercel("test", "--resume", env=moment) for moment in (at(2, 23, 30), at(3, 0, 1)))

    assert "1 of 1 batches stand" in same.text and "Running" not in same.text
    assert "0 of 1 batches stand, since the date has changed" in later.text
    assert (later.exit_code, ran(later)) == (0, {"plain"})


@pytest.mark.slow
def test_a_resume_runs_again_what_passed_on_another_local_date(workspace, at):
    east = {"TZ": "EAST-9"}
    workspace.tiercel("test", *CURRENT, env=at(2, 14) | east)
    assert "the date has changed" in workspace.tiercel("test", "--resume", env=at(2, 15, 1) | east).text


@pytest.mark.slow
def test_a_resume_goes_by_cache_max_age_where_that_is_set(workspace, at):
    edit(workspace, "pyproject.toml", "[tool.tiercel.env]", '[tool.tiercel]\ncache-max-age = "1d"\n[tool.tiercel.env]')
    workspace.tiercel("test", *CURRENT, env=at(4, 12))
    assert "1 of 1 batches stand" in workspace.tiercel("test", "--resume", env=at(5, 11)).text
    assert "older than cache-max-age" in workspace.tiercel("test", "--resume", env=at(5, 13)).text


@pytest.mark.slow
def test_a_resume_runs_again_what_passed_under_a_tiercel_that_the_run_does_not_name(workspace):
    workspace.add_file("shop:unit", "def test_it(): assert 'BROKEN' not in os.environ")
    path = workspace.tiercel("test", *CURRENT).folder / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["tiercel"]
    path.write_text(json.dumps(manifest))

    resumed = workspace.tiercel("test", "--resume", env={"BROKEN": "1"})

    assert resumed.exit_code == 1 and "0 of 1 batches stand, since Tiercel changed" in resumed.text


def test_the_hosts_time_zone_counts(workspace):
    workspace.add_test("shop:unit", "pass")
    project = load(workspace.root).projects["shop:unit"]

    def key(zone):
        runtime = Runtime(workspace.root, Path(sys.executable), defaultdict(str, {"/etc/localtime": zone}).__getitem__)
        return Key(runtime, project, environ={}, settings={}, driver=None)

    assert key("Tokyo").differences(key("Lima").parts) == ["the host's time zone"]


def test_any_file_of_tiercel_and_its_version_count(workspace, tmp_path):
    workspace.add_file("shop:unit", "def test_it(): pass", "test_plain.py")
    shutil.copytree(Path(tiercel.__file__).parent, tmp_path / "tiercel")
    (metadata := tmp_path / "tiercel-1.dist-info/METADATA").parent.mkdir()
    metadata.write_text("Name: tiercel\nVersion: 1\n")
    env = {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    workspace.tiercel("test", *CURRENT, env=env)

    for path, old, new in (
        (tmp_path / "tiercel/errors.py", "import ", "import  "),
        (tmp_path / "tiercel/site/site.css", "{", " {"),
        (metadata, "1", "2"),
    ):
        text = path.read_text()
        path.write_text(text.replace(old, new))
        assert reasons(workspace, *CURRENT, env=env) == {"plain": "Tiercel changed"}
        path.write_text(text)
    assert reasons(workspace, *CURRENT, env=env) == {}


@pytest.mark.parametrize(
    ("pretence", "named"),
    [
        ("sys.abiflags = 't'", "free-threaded CPython"),
        pytest.param("sys.implementation.name = 'graalpy'", "graalpy 3.", marks=pytest.mark.slow),
        pytest.param("sys.version_info = Version(*sys.version_info[:3], 'beta', 1)", "beta", marks=pytest.mark.slow),
    ],
)
def test_reuse_is_off_on_a_python_that_the_observer_was_not_tested_on(workspace, startup, pretence, named):
    version = "Version = collections.namedtuple('Version', 'major minor micro releaselevel serial')"
    prelude = f"import collections, os, sys, sysconfig\nsysconfig.get_config_vars()\n{version}"
    env = startup(f"{prelude}\nif 'TIERCEL_RUN' in os.environ:\n    {pretence}\n")
    workspace.tiercel("test", *CURRENT, env=env)

    second = workspace.tiercel("test", *CURRENT, env=env)

    assert (second.exit_code, ran(second)) == (0, {"plain"})
    assert "reuse is off: Tiercel's observer was not tested on" in second.stdout and named in second.stdout
    assert named in reasons(workspace, *CURRENT, env=env)["plain"]


@pytest.mark.slow
def test_reuse_is_off_on_a_python_version_that_is_not_listed(workspace, tmp_path):
    workspace.add_file("shop:unit", "def test_it(): pass", "test_plain.py")
    shutil.copytree(Path(tiercel.__file__).parent, tmp_path / "tiercel")
    listing = tmp_path / "tiercel/agent/compat/cpython.py"
    listing.write_text(listing.read_text().replace(str(sys.version_info[:2]), "(3, 0)"))

    run = workspace.tiercel("test", *CURRENT, env={"PYTHONPATH": str(tmp_path)})

    assert "reuse is off: Tiercel's observer was not tested on CPython {}.{}".format(*sys.version_info) in run.stdout


def test_a_test_whose_child_is_an_untested_python_is_not_stored(workspace, startup, tmp_path):
    env = startup("")
    # Python imports the module of a warning's category before anything else.
    (tmp_path / "early.py").write_text("import sys\nsys.abiflags = 't'\nCategory = Warning")
    child = "subprocess.run([sys.executable, '-W', 'ignore::early.Category', '-c', ''], check=True)"
    workspace.add_file("shop:unit", f"def test_it(): {child}", "test_parent.py")

    assert "reuse is off" not in workspace.tiercel("test", *CURRENT, env=env).stdout
    (why,) = reasons(workspace, *CURRENT, env=env).values()
    assert why.startswith("it starts another Python: Tiercel's observer was not tested on free-threaded")


def test_the_versions_that_are_called_tested_are_those_that_the_tests_run_on():
    assert [f"{major}.{minor}" for major, minor in TESTED] == VERSIONS
    assert sys.version_info[:2] in TESTED
