"""No change that a test depends on is missed."""

import pytest

from support.midnight import wait_out_midnight
from support.pythons import interpreter
from support.reuse import edit, failed, measured, ran, reasons
from support.stale import IN_CODE, IN_FILES, database
from support.tracer.lab import VERSIONS
from support.workspace import Workspace


def lay_out(workspace, cases):
    for name, case in cases.items():
        for path, text in case.files.items():
            workspace.write(path, text)
        lines = "".join(f"    {line}\n" for line in case.body.splitlines())
        workspace.add_file("shop:unit", f"def test_it():\n{lines}", f"test_{name}.py")
    workspace.add_file("shop:unit", "from shop import *\ndef test_it():\n    assert checkout()", "test_apart.py")


def add_data(workspace):
    workspace.write("data/one.txt")
    (workspace.root / "data/current").symlink_to("one.txt")
    database(1)(workspace)


def check(workspace, cases, *arguments):
    lay_out(workspace, cases)
    workspace.commit()
    before = {"SHOP_MODE": "first", "CI_SHOP": "first", "GITHUB_CLIENT_ID": "first"}
    after = {"SHOP_MODE": "second", "SHOP_NEW": "1", "CI_SHOP": "second", "GITHUB_CLIENT_ID": "second"}
    first = workspace.tiercel("test", *arguments, env=before)
    assert first.exit_code == 0
    assert reasons(workspace, *arguments, env=before) == {}

    for case in cases.values():
        case.change(workspace) if callable(case.change) else edit(workspace, *case.change)
    given = reasons(workspace, *arguments, env=after)
    second = workspace.tiercel("test", *arguments, env=after)

    assert ran(second) == failed(second) == set(cases)
    return {name: given[name] for name, case in cases.items() if case.reason not in given[name]}


def test_no_change_of_code_is_missed_and_why_names_it(workspace):
    workspace.write(".coveragerc", "[report]\nignore_errors = true\n")
    assert check(workspace, IN_CODE) == {}


@pytest.mark.parametrize("arguments", [(), pytest.param(("--no-coverage",), marks=pytest.mark.slow)])
def test_no_change_of_a_file_or_variable_is_missed_and_why_names_it(workspace, arguments):
    add_data(workspace)
    assert check(workspace, IN_FILES, *arguments) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "version, driver",
    [*((version, "auto") for version in VERSIONS), ("3.14", "sysmon"), ("3.11", "ctrace")],
)
def test_no_change_is_missed_on_any_python_and_driver(empty, version, driver):
    workspace = empty.as_shop()
    edit(workspace, "pyproject.toml", "pythonpath", f'python = "{interpreter(version)}"\npythonpath')
    workspace.write(".coveragerc", "[report]\nignore_errors = true\n")
    add_data(workspace)
    assert check(workspace, IN_CODE | IN_FILES, "--coverage-driver", driver) == {}


def test_only_the_files_that_ran_an_edited_function_run_and_the_report_is_a_fresh_ones(workspace):
    workspace.add_file("shop:unit", "from shop import *\ndef test_it():\n    assert checkout()", "test_checkout.py")
    workspace.add_file("shop:unit", "from shop import *\ndef test_it():\n    assert discount(1)", "test_discount.py")
    workspace.add_file("shop:e2e", "def test_it():\n    pass", "test_journey.py")
    workspace.tiercel("test")
    unchanged = workspace.tiercel("test", "--json")
    assert (ran(unchanged), unchanged.json["cases"]["cached"]) == ({"shop:e2e"}, 2)

    edit(workspace, "src/shop/__init__.py", 'return "paid"', 'if not discount:\n        return ""\n    return "sent"')
    edit(workspace, "src/shop/__init__.py", "def checkout", "# The shop.\n\ndef checkout")
    edit(workspace, "src/shop/__init__.py", "        return 10", "        # For members.\n        return 10")
    workspace.add_file("shop:unit", "def test_it():\n    pass", "test_sibling.py")
    assert ran(workspace.tiercel("test", "unit")) == {"checkout", "sibling"}
    reused = measured(workspace)

    assert ran(workspace.tiercel("test", "unit", "--fresh")) == {"checkout", "discount", "sibling"}
    assert measured(workspace) == reused


@pytest.mark.slow
def test_a_project_that_pytest_xdist_spreads_is_stored_and_follows_edits(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\nisolation = "project"')
    workspace.add_test("shop:unit", "assert checkout()", "assert checkout()")
    spread = ("--footprint", "balanced")
    assert workspace.tiercel("test", *spread).exit_code == 0
    edit(workspace, "src/shop/__init__.py", "10", "11")
    workspace.write("NOTES.md")
    assert reasons(workspace, *spread) == {}
    workspace.add_file("shop:unit", "", "test_new.py")
    assert reasons(workspace, *spread) == {"shop:unit": "tests/shop/unit/test_new.py appeared"}


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "raise ValueError"])
def test_a_file_that_python_reads_as_it_starts_is_not_missed(workspace, ending):
    workspace.write(
        "src/sitecustomize.py", f"import os\nos.environ['MODE'] = open('mode.txt').read().strip()\n{ending}"
    )
    workspace.write("mode.txt", "lax")
    workspace.add_file("shop:unit", "import os\ndef test_it():\n    assert os.environ['MODE'] == 'lax'", "test_mode.py")
    assert workspace.tiercel("test").exit_code == 0

    edit(workspace, "mode.txt", "lax", "strict")

    assert "src/sitecustomize.py as it starts" in reasons(workspace)["mode"]
    assert failed(workspace.tiercel("test")) == {"mode"}


def test_a_function_that_only_a_native_thread_ran_counts_under_a_trace_function(workspace):
    workspace.add_file(
        "shop:unit",
        """
        import ctypes, shop
        def test_it():
            found, thread, libc = [], ctypes.c_ulong(), ctypes.CDLL(None)
            start = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: found.append(shop.checkout()))
            libc.pthread_create(ctypes.byref(thread), None, start, None)
            libc.pthread_join(thread, None)
            assert found == ["paid"]
        """,
        "test_thread.py",
    )
    assert workspace.tiercel("test", "--coverage-driver", "ctrace").exit_code == 0
    assert reasons(workspace, "--coverage-driver", "ctrace") == {}
    edit(workspace, "src/shop/__init__.py", "paid", "sent")
    assert reasons(workspace, "--coverage-driver", "ctrace") == {"thread": "src/shop/__init__.py changed"}


def test_another_checkout_is_judged_by_its_own_neighbours_of_the_workspace(empty, tmp_path):
    backend, store = Workspace(empty.root / "backend").as_shop(), {"TIERCEL_CACHE_DIR": str(tmp_path / "store")}
    empty.write("schemas/order.json", "1")
    backend.add_file("shop:unit", "def test_it():\n    assert open('../schemas/order.json').read() == '1'", "test_a.py")
    backend.add_file("shop:unit", "def test_it():\n    pass", "test_b.py")
    empty.commit()
    assert backend.tiercel("test", env=store).exit_code == 0

    empty.git("worktree", "add", "--quiet", str(tmp_path / "second"))
    (tmp_path / "second/schemas/order.json").write_text("2")
    run = Workspace(tmp_path / "second/backend").tiercel("test", env=store)
    assert ran(run) == failed(run) == {"a"}


@pytest.mark.slow
def test_real_libraries_are_reused_in_the_next_ci_job_unless_they_may_read_what_changed(empty):
    workspace = empty.as_shop()
    edit(workspace, "pyproject.toml", "pythonpath", 'requirements = ["markupsafe", "msgspec", "psutil"]\npythonpath')
    imports = {
        "speedups": "import markupsafe._speedups, msgspec",
        "psutil": "import psutil",
        "memory": "import psutil\npsutil.virtual_memory()",
        "patched": "from unittest.mock import patch\nwith patch.dict(os.environ, A='1'):\n    os.environ.copy()",
    }
    for name, text in imports.items():
        workspace.add_file("shop:unit", f"{text}\ndef test_it():\n    pass", f"test_{name}.py")
    workspace.commit()
    assert workspace.tiercel("test", env={"GITHUB_SHA": "1", "BUILDKITE_JOB_ID": "1"}).exit_code == 0
    workspace.write("docs/guide.md")
    workspace.commit()

    assert reasons(workspace, env={"GITHUB_SHA": "2", "BUILDKITE_JOB_ID": "2", "GITHUB_RUN_ID": "2"}) == {
        "psutil": "docs/guide.md appeared, and native code (psutil._psutil_linux) may read it",
        "memory": "it reads /proc/meminfo, which can change unseen",
    }


@pytest.fixture(scope="module")
def reasons_after(shop_root):
    """What `why` says of one run's passes after each of these changes. The changes add up."""
    wait_out_midnight(30)
    workspace = Workspace(shop_root).as_shop()
    workspace.table('[tool.tiercel.projects."shop:e2e"]\ncache = true\ninputs = ["data/*.csv"]')
    workspace.table('[tool.tiercel.projects."shop:unit"]\nenv.set.UNREAD = "early"')
    workspace.write("data/a.csv")
    workspace.add_test("shop:e2e", "pass")
    workspace.add_file("shop:unit", "import coverage\ndef test_it():\n    pass", "test_one.py")
    workspace.tiercel("test")
    found = {"arguments": reasons(workspace, "--", "-W", "error"), "zone": reasons(workspace, env={"TZ": "Asia/Tokyo"})}
    workspace.write("data/b.csv")
    found["input"] = reasons(workspace)
    workspace.write("tests/conftest.py")
    found["conftest"] = reasons(workspace)
    edit(workspace, "pyproject.toml", "early", "late")
    return found | {"variable": reasons(workspace)}


def test_pytests_arguments_count(reasons_after):
    reason = "pytest's arguments or the project's settings changed"
    assert reasons_after["arguments"] == {"one": reason, "shop:e2e": reason}


def test_the_time_zone_counts_unread(reasons_after):
    assert reasons_after["zone"] == dict.fromkeys(("one", "shop:e2e"), "the variable TZ was set")


def test_a_declared_input_counts_for_its_project_alone(reasons_after):
    assert reasons_after["input"] == {"shop:e2e": "data/b.csv appeared, and it is among the project's inputs"}


def test_a_new_conftest_counts(reasons_after):
    assert reasons_after["conftest"]["one"] == "tests/conftest.py appeared"


def test_a_variable_that_the_configuration_sets_counts_unread(reasons_after):
    assert reasons_after["variable"]["one"] == "the variable UNREAD changed"
