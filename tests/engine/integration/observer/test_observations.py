"""What the observer notes of a few statements, in a process with no pytest and no runner around it."""

import json
import subprocess
import sys

import pytest

from tiercel import agent
from tiercel.agent.compat import pytest_frames
from tiercel.agent.observer.look import look

OBSERVE = """
import json, os, runpy, sys, types
boot, statements, extra = sys.argv[1:]
runpy.run_path(boot)["load"]()
from _tiercel_agent import observer
here = os.getcwd()
config = {"workspace": here, "temp": here + "/temp", "own": here + "/own", "outputs": []}
seen = observer.start(config | json.loads(extra))
exec(statements)
paths = [[how, path[len(here) + 1 :]] for how, path in seen.paths if path.startswith(here + "/")]
print(json.dumps({"paths": paths, "notes": seen.notes, "variables": list(seen.variables)}))
"""
AS_COVERAGE = "exec({!r}, {{'__name__': 'coverage.anything'}})".format


@pytest.fixture
def observe(tmp_path):
    for folder in ("data", "temp", "own"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text("a")

    def run(statements, **config):
        command = [sys.executable, "-c", OBSERVE, agent.BOOT, statements, json.dumps(config)]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return run


@pytest.mark.parametrize(
    ("statements", "how"),
    [
        ("os.open('data/a.txt', os.O_RDONLY)", "read"),
        ("os.open(path='data/a.txt', flags=os.O_RDONLY)", "read"),
        ("os.open('a.txt', os.O_RDONLY, dir_fd=os.open('data', os.O_RDONLY))", "read"),
        ("os.stat('a.txt', dir_fd=os.open('data', os.O_RDONLY))", "stat"),
        ("os.path.getsize('data/a.txt')", "stat"),
        ("os.path.exists('data/a.txt')", "kind"),
    ],
)
def test_a_file_is_noted_with_no_more_than_the_call_shows(observe, statements, how):
    assert [way for way, path in observe(statements)["paths"] if path == "data/a.txt"] == [how]


def test_the_sessions_own_folders_are_no_inputs(observe):
    assert observe("open('temp/a.txt'), open('own/a.txt')")["paths"] == []


@pytest.mark.parametrize(("config", "paths"), [({}, [["read", "data/a.txt"]]), ({"stock": True}, [])])
def test_what_coverage_py_reads_counts_unless_it_is_measuring_for_tiercel(observe, config, paths):
    assert observe(AS_COVERAGE("open('data/a.txt')"), **config)["paths"] == paths


def test_the_toml_settings_that_coverage_py_reads_always_count(observe, tmp_path):
    (tmp_path / "pyproject.toml").touch()

    assert observe(AS_COVERAGE("open('pyproject.toml')"), stock=True)["paths"] == [["read", "pyproject.toml"]]


def test_what_the_choice_of_a_driver_reads_counts(observe):
    seen = observe("from _tiercel_agent import tracer; tracer.choose('auto', here)")

    assert ["read", ".coveragerc"] in seen["paths"]
    assert {"COVERAGE_CORE", "COVERAGE_RCFILE"} <= set(seen["variables"])


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("hook", ["settrace", "setprofile"])
def test_a_tests_own_hook_runs_where_coverage_cannot_see(observe, hook, stock):
    assert observe(f"sys.{hook}(None)", stock=stock)["notes"] == {"untraced": f"sys.{hook}"}


@pytest.mark.parametrize(("name", "counts"), [("v/plugin/key", True), ("v/cache/nodeids", False), ("README.md", False)])
def test_of_pytests_cache_only_the_values_of_tests_and_plugins_count(observe, tmp_path, name, counts):
    path = tmp_path / ".pytest_cache" / name
    path.parent.mkdir(parents=True)
    path.touch()

    seen = observe(f"exec('open(path)', {{'__name__': {pytest_frames.CACHE!r}, 'path': {str(path)!r}}})")

    assert bool(seen["paths"]) is counts


def test_a_listing_shows_which_entries_are_folders_and_where_links_lead(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("file")

    assert look("list", str(tmp_path), ()).splitlines() == ["listed", "file", "folder/", "link (link to file, file)"]
