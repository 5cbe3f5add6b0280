"""`tiercel tune`, and then `tiercel test` with the plan that it wrote."""

import os
from xml.etree import ElementTree

import pytest

from support.manual import blocks
from support.planted import plant
from support.sessions import plain, sessions
from tiercel.api import load

pytestmark = pytest.mark.slow
SLEEPER = "def test_{0}(): time.sleep(0.3)\n"


def planned(workspace, project="shop:unit"):
    return load(workspace.root).projects[project]


def outcomes(junit):
    cases = ElementTree.parse(junit).iter("testcase")
    return sorted((case.get("classname").rpartition(".")[2], [child.tag for child in case][:1]) for case in cases)


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [
        (1, ["order", "later import", "port", "folder", "database", "no tests", "listing"]),
        (2, ["pollution", "two causes", "lock file", "leftover", "shell", "made folder", "lock", "fixture"]),
    ],
)
def test_just_the_planted_dependences_stay_together_and_the_outcomes_are_pytests(workspace, tmp_path, seed, kinds):
    groups = plant(workspace, int(os.environ.get("TUNE_SEED", seed)), kinds)

    tuned = workspace.tiercel("tune")

    assert tuned.exit_code == 0 and " already: " in tuned.stdout and "Gain" in tuned.stdout
    assert sorted(map(list, planned(workspace).together)) == groups
    assert not (workspace.root / ".tiercel/runs").exists() and not list(workspace.root.glob("coverage/*/index.html"))
    run = workspace.tiercel("test")
    assert run.manifest["footprint"] == "auto"
    plain(workspace, f"--junitxml={tmp_path}/plain.xml")
    assert outcomes(run.folder / "junit.xml") == outcomes(tmp_path / "plain.xml")


def test_the_guide_works_as_typed(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\npaths = ["tests"]\nparallel = false')
    workspace.write("tests/test_cart.py", "import shop\ndef test_add(): shop.total = 1")
    workspace.write("tests/test_pay.py", "import shop\ndef test_total(): assert shop.total")
    workspace.write("tests/test_prices.py", "def test_it(): pass")
    command, *shown = blocks("docs/tuning.md", "console")[0].splitlines()

    run = workspace.run(*command.split()[1:])

    assert [line for line in shown if line.removesuffix("...") not in run.stdout] == []
    written = workspace.read("pyproject.toml")
    assert [
        line.partition(" ")[0] for line in blocks("docs/tuning.md", "toml")[0].splitlines() if line not in written
    ] == ["split-at", "start-first"]


def test_a_long_file_is_split_unless_its_tests_need_each_other(workspace):
    workspace.add_file("shop:unit", "".join(map(SLEEPER.format, "abcdef")), "test_free.py")
    step = "def test_{0}():\n    time.sleep(0.3)\n    seen.append({0})\n    assert seen[0] == 0\n"
    chained = "".join(map(step.format, range(6)))
    workspace.add_file("shop:unit", f"seen = []\n{chained}", "test_chain.py")

    workspace.tiercel("tune")

    assert list(planned(workspace).split) == ["tests/shop/unit/test_free.py"]
    assert workspace.tiercel("test", "--fresh").last_line == "12 passed, 0 failed, 0 skipped"


def test_a_collision_that_leaves_no_trace_is_found_by_running_the_files_side_by_side(workspace):
    holds = "def test_it(): assert not os.system('mkdir held && { sleep 1.5; rmdir held; }')"
    names = [workspace.add_file("shop:unit", holds).name for _ in range(2)]

    tuned = workspace.tiercel("tune")

    assert planned(workspace).together == (tuple(f"tests/shop/unit/{name}" for name in names),)
    assert "runs beside it" in tuned.stdout


def test_a_test_that_hangs_apart_is_stopped_and_the_cause_tells_files_of_one_name_apart(workspace):
    workspace.table('[tool.pytest.ini_options]\naddopts = "--import-mode=importlib"')
    workspace.write("src/shop/jobs.py", "import queue\njobs = queue.Queue()")
    for folder, call in (("cart", "put(1)"), ("pay", "get(block='PYTEST_XDIST_WORKER' in os.environ)")):
        workspace.add_file(
            f"shop:unit:{folder}", f"from shop.jobs import jobs\ndef test_it(): jobs.{call}", "test_a.py"
        )

    assert "pay/test_a.py::test_it passes only after cart/test_a.py" in workspace.tiercel("tune").stdout


def test_failures_that_stop_pytest_and_a_test_that_varies_do_not_stop_it(workspace, tmp_path):
    workspace.table("[tool.pytest.ini_options]\naddopts = '-x'")
    workspace.add_file("shop:unit", "import absent")
    workspace.add_file("shop:unit", "def test_it(): assert 0")
    workspace.add_file("shop:unit", f"def test_it(): os.mkdir({str(tmp_path / 'once')!r})")

    tuned = workspace.tiercel("tune")

    assert "has 2 failures already" in tuned.stdout and "test_3.py::test_it varies" in tuned.stdout
    assert (tuned.exit_code, planned(workspace).parallel, planned(workspace).together) == (0, True, ())


def test_a_project_that_needs_one_session_is_written_so_with_the_cause(workspace):
    workspace.write("tests/conftest.py", "def pytest_sessionfinish(session):\n    session.exitstatus = 0")
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("shop:unit", "pass")

    workspace.tiercel("tune")

    assert "parallel = false # tiercel tune: tests/conftest.py has the hook" in workspace.read("pyproject.toml")
    assert load(workspace.root).config.footprint is None


def test_projects_that_share_a_file_get_different_orders_and_other_levels_are_not_tried(workspace):
    for project in ("shop:unit", "bank:unit"):
        workspace.add_file(project, "def test_it(): Path('ledger').write_text('')")
    workspace.add_file("shop:e2e", "def test_it(): Path('ran').touch()")

    tuned = workspace.tiercel("tune")

    assert "bank:unit, shop:unit share ledger" in tuned.stdout
    assert [planned(workspace, id).order for id in ("bank:unit", "shop:unit")] == [2, 3] and not (
        workspace.root / "ran"
    ).exists()
    assert "Unchanged" in workspace.tiercel("tune").stdout
    assert workspace.tiercel("tune", "tests/shop/e2e/test_3.py").is_refusal("whole projects")


def test_a_project_that_was_not_tried_is_not_spread(workspace):
    for project in ("shop:unit", "bank:unit"):
        workspace.add_test(project, "pass")

    assert "would also spread bank:unit" in workspace.tiercel("tune", "shop").stdout
    assert (load(workspace.root).config.footprint, load(workspace.root).footprints["auto"].batches) == (None, 1)
    workspace.tiercel("tune")
    assert (load(workspace.root).config.footprint, load(workspace.root).footprints["auto"].batches) == ("auto", None)


def test_a_gate_that_only_one_session_meets_keeps_that_and_a_tasks_output_ties_nothing(workspace):
    workspace.write(
        "src/shop/__init__.py", "calls = []\ndef call():\n    if calls:\n        return\n    calls.append(1)"
    )
    workspace.add_task("make", "echo > made", outputs=["made"])
    workspace.table('[tool.tiercel.projects."shop:unit"]\nneeds = ["make"]\n[tool.tiercel.gates]\nstatements = 100')
    for _ in range(2):
        workspace.add_test("shop:unit", "call(); open('made').close()")

    assert "cover less of src/shop/__init__.py apart" in workspace.tiercel("tune").stdout
    assert workspace.tiercel("test").exit_code == 0


def test_init_tunes_only_if_it_is_told_to_and_a_run_without_a_table_names_that(empty):
    empty.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']")
    empty.write("shop/__init__.py", "def one():\n    return 1")
    for name in "ab":
        empty.write(f"tests/test_{name}.py", f"import shop\ndef test_{name}(): assert shop.one()")

    assert "After `tiercel init --tune`, these 2 test files" in empty.tiercel("test", "--env", "current").stdout
    assert empty.tiercel("tune").is_refusal("tiercel init --tune")
    assert "Trying" not in empty.tiercel("init").stdout
    assert "Gain" in empty.tiercel("init", "--tune").stdout
    assert sessions(empty.tiercel("test")) == ["test_a.py", "test_b.py"]
