"""`--failed`, cases by number, and the commands that rerun a failure."""

import re

import pytest

from support.views.terminal import WAIT
from support.workspace import BIN, wait_until

BY_NAME = """
@pytest.mark.parametrize("name", os.environ.get("NAMES", "a b c").split())
def test_it(name):
    assert name not in os.environ.get("BAD", "")

def test_other():
    pass
"""
AWKWARD = r"""
@pytest.mark.parametrize("text", ["a b", "it's \"x\"", "[1], [2]", "a::b", "$HOME `id` !", "é 語", "back\\slash "])
def test_ü(text):
    assert False
"""


def run(workspace, *arguments, **env):
    return workspace.tiercel("test", "--no-coverage", "--fresh", *arguments, env=env)


def reruns(done):
    return re.findall(r"^ +rerun (.*)$", done.text, re.MULTILINE)


def test_failed_needs_an_earlier_run(workspace):
    workspace.add_test("shop:unit", "pass")

    assert run(workspace, "--failed").is_refusal("no earlier run")


@pytest.mark.slow
def test_failed_keeps_each_failure_until_it_is_fixed_or_gone(workspace):
    workspace.add_file("shop:unit", BY_NAME, "test_names.py")
    doomed = workspace.add_test("shop:e2e", "assert 0")
    run(workspace, BAD="abc")
    run(workspace, "tests/shop/unit/test_names.py::test_it[a]")
    doomed.unlink()

    again = run(workspace, "--failed", BAD="c")
    assert again.outcomes == {"test_it[b]": "passed", "test_it[c]": "failure"}
    assert "Testing the last failures" in again.stdout and f"{doomed.name} failed last time" in again.stderr

    assert run(workspace, "--failed", NAMES="x y").outcomes == {"test_it[x]": "passed", "test_it[y]": "passed"}
    nothing = run(workspace, "--failed")
    assert nothing.exit_code == 0 and "No failure is left" in nothing.stdout


@pytest.mark.slow
@pytest.mark.parametrize("footprint", ["safe", "balanced"])
def test_failed_covers_crashes_broken_files_and_renamed_tests(workspace, footprint):
    workspace.table('[tool.tiercel.projects."shop:e2e"]\nparallel = true\nisolation = "project"')
    crashing = workspace.add_test("shop:unit", "pass", "os._exit(0)", "pass")
    broken = workspace.add_file("shop:unit", "import absent")
    renamed = workspace.add_file("shop:e2e", "def test_old(): assert 0\ndef test_near(): pass")
    workspace.add_file("shop:e2e", "def test_kept(): assert 0\ndef test_far(): pass")
    run(workspace)
    crashing.write_text(crashing.read_text().replace("os._exit(0)", "pass"))
    broken.write_text("def test_fixed(): pass")
    renamed.write_text(renamed.read_text().replace("test_old(): assert 0", "test_new(): pass"))

    assert set(run(workspace, "--failed", "shop:unit").outcomes) == {"test_b", "test_fixed"}
    assert set(run(workspace, "--failed", "--footprint", footprint).outcomes) == {"test_new", "test_near", "test_kept"}
    assert set(run(workspace, "--failed").outcomes) == {"test_kept"}


def test_failed_knows_what_failed_before_the_runner_was_killed(workspace):
    workspace.add_test("shop:unit", "pass", "assert 0", WAIT)
    started = workspace.start("tiercel", "test", "--no-coverage")
    wait_until(lambda: [path for path in workspace.root.glob(".tiercel/failed/*.jsonl") if path.read_text()])
    started.process.kill()
    started.wait()
    wait_until(lambda: not workspace.survivors())

    assert run(workspace, "--failed").outcomes == {"test_b": "failure"}


@pytest.mark.slow
def test_a_failures_suite_and_case_number_select_it(workspace):
    workspace.add_test("shop:unit", "pass", "pass")
    workspace.add_file("shop:unit", BY_NAME)
    (failure,) = run(workspace, "--json", BAD="b").json["failures"]

    assert (failure["suite"], failure["case"]) == ("shop:unit", 4)
    assert run(workspace, "1", "4").outcomes == {"test_it[b]": "passed"}
    assert len(list(workspace.root.glob(".tiercel/runs/*"))) == 2


@pytest.mark.slow
def test_a_case_number_out_of_range_is_refused(workspace):
    workspace.add_test("shop:unit", "pass", "pass")
    workspace.add_file("shop:unit", BY_NAME)

    assert run(workspace, "shop:unit", "7").is_refusal("has 6 cases")


@pytest.mark.slow
def test_the_list_numbers_the_cases_that_would_run(workspace):
    workspace.add_file("shop:e2e", BY_NAME, "test_x.py")

    (project,) = workspace.tiercel("test", "--list", "-v", "--json", "--grep", "other").json["projects"]
    assert project["cases"] == [{"id": "tests/shop/e2e/test_x.py::test_other", "index": 4}]


@pytest.mark.slow
def test_cases_cannot_be_numbered_if_a_file_fails_to_import(workspace):
    workspace.add_file("shop:e2e", BY_NAME, "test_x.py")
    workspace.add_file("shop:e2e", "import absent")

    assert run(workspace, "1", "1").is_refusal("cannot be numbered", "absent")


@pytest.mark.slow
def test_each_rerun_command_works_from_the_folder_that_the_run_started_in(workspace):
    workspace.table("[tool.tiercel.domains.bank]")
    workspace.add_test("bank:unit", "pass")
    workspace.add_file("shop:unit", AWKWARD, "test_a, b's.py")
    done = workspace.tiercel("test", "--no-coverage", cwd="src/shop")
    assert done.stdout.startswith("    Testing shop: 1 project (the domain of this folder)")
    first, *others = reruns(done)

    # As one command, to save six runs: the shell still has to read each word.
    together = " ".join([first, *(other.partition("tiercel test ")[2] for other in others), "--no-coverage"])
    pasted = workspace.run("sh", "-c", together, cwd="src/shop")

    assert len(done.outcomes) == 7 and pasted.outcomes == done.outcomes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "command"),
    [
        ("src", "nox -f ../noxfile.py -s unit"),
        ("src", "doit -f ../dodo.py test:unit"),
        ("..", "nox -f {name}/noxfile.py -s unit"),
    ],
)
def test_a_rerun_command_works_in_the_shell_that_started_nox_or_doit(workspace, folder, command):
    workspace.write("noxfile.py", "import tiercel.nox\ntiercel.nox.register()")
    workspace.write("dodo.py", "from tiercel.doit import *")
    workspace.add_file("shop:unit", BY_NAME)
    shell = {"cwd": folder, "env": {"BAD": "b", "PATH": "/usr/bin:/bin"}}

    (rerun,) = reruns(workspace.run("sh", "-c", f"{BIN}/{command.format(name=workspace.root.name)}", **shell))

    assert workspace.run("sh", "-c", rerun, **shell).outcomes == {"test_it[b]": "failure"}


@pytest.mark.slow
def test_a_listing_that_was_killed_is_no_run_to_resume(workspace):
    workspace.add_file("shop:unit", "Path('importing').touch(); time.sleep(60)")
    listing = workspace.start("tiercel", "test", "--list", "-v")
    wait_until((workspace.root / "importing").exists)
    listing.process.kill()
    listing.wait()
    wait_until(lambda: not workspace.survivors())

    assert workspace.tiercel("test", "--resume").is_refusal("no run to resume")
