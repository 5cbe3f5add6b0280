"""Settings that a team brings from pytest and pytest-cov."""

import pytest


def addopts(workspace, text, more=""):
    workspace.write("pytest.ini", f"[pytest]\naddopts = {text}\n{more}")


@pytest.mark.parametrize("option", ["--lf", "--sw"])
def test_options_that_go_by_the_last_run_cannot_hide_a_new_failure(workspace, option):
    addopts(workspace, option)
    workspace.add_test("shop:e2e", "assert not Path('second').exists()", "assert Path('second').exists()")
    workspace.tiercel("test", "--no-coverage")
    workspace.write("second")

    assert workspace.tiercel("test", "--no-coverage").outcomes == {"test_a": "failure", "test_b": "passed"}


def test_pytest_covs_threshold_and_settings_file_hold(workspace):
    addopts(workspace, "--cov=shop --cov-fail-under=85\n  --cov-config ci/rc")
    workspace.write("ci/rc", "[run]\nomit = */unused.py")
    workspace.write("src/shop/unused.py", "x = 1")
    workspace.add_test("shop:unit", "checkout(); discount(True)")

    run = workspace.tiercel("test")

    assert run.exit_code == 1 and "fail_under failed: 5 of 6 statements (83.33%), floor 85%" in run.stdout


@pytest.mark.parametrize(
    ("settings", "unclaimed"),
    [
        ("", {"src/shop/test_beside.py"}),
        ("testpaths = tests", set()),
        ("testpaths = tests extra", {"extra/test_extra.py"}),
        ("addopts = --doctest-modules tests src", {"src/shop/test_beside.py", "src/shop/vat.py"}),
    ],
)
def test_what_plain_pytest_would_run_is_not_dropped_silently(workspace, settings, unclaimed):
    workspace.write("pytest.ini", f"[pytest]\n{settings}")
    workspace.add_test("shop:unit", "pass")
    for name in ("src/shop/test_beside.py", "extra/test_extra.py", "linked/test_linked.py"):
        workspace.write(name, "def test_it(): assert 0")
    workspace.write("src/shop/test_tools.py", "def helper(): pass")
    workspace.write("src/shop/vat.py", '""">>> 1\n2\n"""')
    (workspace.root / "tests/common").symlink_to("../linked")

    run = workspace.tiercel("test", "--json", "--no-coverage")

    assert run.statuses == {"shop:unit": "passed"}
    assert {failure["file"] for failure in run.json["failures"]} == {"tests/common/test_linked.py", *unclaimed}


def test_an_ignored_level_is_left_out_unless_the_configuration_names_it(workspace):
    addopts(workspace, "--ignore=tests/shop/e2e --ignore tests/shop/audit")
    workspace.write("tests/conftest.py", "collect_ignore = ['shop/contract']")
    workspace.table('[tool.tiercel.projects."shop:audit"]')
    for level, body in {"audit": "pass", "unit": "pass", "contract": "assert 0", "e2e": "assert 0"}.items():
        workspace.add_test(f"shop:{level}", body)

    run = workspace.tiercel("test", "--no-coverage")

    assert (run.exit_code, run.last_line) == (0, "2 passed, 0 failed, 2 skipped")
    assert run.stdout.count("pytest's settings ignore the folder") == 2


@pytest.mark.slow
def test_a_path_among_pytests_arguments_narrows_the_run(workspace):
    chosen = workspace.add_test("shop:unit", "pass", "assert 0")
    workspace.add_test("shop:unit", "assert 0")
    workspace.add_test("shop:e2e", "assert 0")

    run = workspace.tiercel("test", "--json", "--", f"{chosen.relative_to(workspace.root)}::test_a")

    assert (run.exit_code, run.json["cases"]["total"], run.json["coverage"]["key"]) == (0, 1, "all.partial")


@pytest.mark.slow
def test_hooks_that_count_on_tests_do_not_see_the_listing_of_files(workspace):
    workspace.write(
        "tests/conftest.py",
        """
        def pytest_collection_modifyitems(items): items[0]
        def pytest_sessionfinish(session): session.exitstatus = session.exitstatus or not session.testscollected
        """,
    )
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", "--no-coverage").exit_code == 0


@pytest.mark.slow
def test_a_file_that_a_test_leaves_open_is_flushed(workspace):
    for name in "ab":
        workspace.add_file("shop:unit", f"LOG = open('{name}.log', 'w')\ndef test_it(): LOG.write('hello')")

    workspace.tiercel("test")

    assert workspace.read("a.log") == workspace.read("b.log") == "hello"


def test_a_run_that_stepwise_stops_has_failed(workspace):
    workspace.add_test("shop:unit", "assert 0", "pass")

    assert workspace.tiercel("test", "--no-coverage", "--", "--sw").statuses == {"shop:unit": "failed"}


@pytest.mark.parametrize("option", ["--co", "--help"])
def test_an_option_that_runs_no_test_is_refused(workspace, option):
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test", "--no-coverage", "--", option).is_refusal("runs no test")


@pytest.mark.slow
def test_a_missing_package_gets_a_hint(workspace):
    workspace.add_file("shop:unit", "def test_it(mocker): pass")

    assert "[tool.tiercel.env] requirements" in workspace.tiercel("test", "--no-coverage").stdout


@pytest.mark.slow
def test_a_flat_setuptools_layout_that_asks_for_the_coverage_folder_is_told_what_that_breaks(empty):
    empty.write(
        "pyproject.toml",
        '[project]\nname = "my-tool"\nversion = "1"\n[build-system]\nrequires = ["setuptools"]',
    )
    empty.table('[tool.tiercel.coverage]\ndir = "coverage"')
    empty.write("mytool/__init__.py", "x = 1")
    empty.write("tests/test_it.py", "def test_it(): import mytool")
    assert "setuptools will take coverage/" in empty.tiercel("test").stdout

    assert empty.tiercel("test", "--footprint", "ci").exit_code == 0
