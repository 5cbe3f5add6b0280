"""A run of named tests starts Python while it takes its snapshot. No test may be able to tell."""

import sys

import pytest

from support.reuse import edit_unnoticed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only a keeper that forks starts early")
DEBUG = {"TIERCEL_LOG": "debug"}


def decisions(run, *words):
    """The words that the debug log has, in its order."""
    return [word for line in run.stderr.splitlines() for word in words if word in line]


def test_pytest_is_imported_during_the_snapshot_and_configured_after_it(workspace):
    test = workspace.add_test("shop:unit", "assert checkout()")

    run = workspace.tiercel("test", f"{test}::test_a", env=DEBUG)

    steps = ["started the keeper", "prepare: passed", "waking the keeper"]
    assert (run.exit_code, decisions(run, *steps)) == (0, steps)
    assert workspace.coverage()["executed_lines"] == [1, 2, 5]


def test_a_conftest_is_imported_once_and_sees_the_snapshot_taken(workspace, tmp_path):
    seen = tmp_path / "seen"
    noting = f"open({str(seen)!r}, 'a').write(str(len(list(Path().glob('.tiercel/runs/*/code.json')))))"
    workspace.add_file("shop:unit", noting, name="conftest.py")
    test = workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", test).exit_code == 0
    assert seen.read_text() == "1"


def test_a_cached_test_starts_no_keeper(workspace):
    test = workspace.add_test("shop:unit", "assert checkout()")
    workspace.tiercel("test", test, env=DEBUG)

    run = workspace.tiercel("test", test, env=DEBUG)

    assert (run.exit_code, decisions(run, "started the keeper")) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "raise ValueError"])
def test_an_edit_counts_in_a_module_that_python_imports_as_it_starts(workspace, ending):
    workspace.write("src/sitecustomize.py", f"import os\nos.environ['STATE'] = 'paid'\n{ending}")
    test = workspace.add_test("shop:unit", "import os; assert os.environ['STATE'] == 'paid'")
    assert workspace.tiercel("test", "--no-coverage").exit_code == 0
    edit_unnoticed(workspace, "src/sitecustomize.py", "paid", "lost")
    for number in range(3000):  # so that the snapshot outlasts Python's start
        workspace.write(f"data/{number}.txt")

    run = workspace.tiercel("test", test, "--no-coverage")

    assert (run.exit_code, run.outcomes) == (1, {"test_a": "failure"})


@pytest.mark.slow
def test_a_project_s_time_limit_does_not_count_its_wait_for_a_turn(workspace):
    workspace.table('[tool.tiercel.footprints.two]\nbatches = 2\n[tool.tiercel.projects."a:unit"]\ntimeout = 0.1')
    tests = [
        workspace.add_test(f"{domain}:unit", f"import time; time.sleep({seconds})")
        for domain, seconds in {"a": 0.3, "b": 6, "c": 6}.items()
    ]
    workspace.tiercel("test", "--no-coverage", "--footprint", "two")  # so that the longer ones start first

    run = workspace.tiercel("test", *tests, "--fresh", "--no-coverage", "--footprint", "two")

    assert run.exit_code == 0
