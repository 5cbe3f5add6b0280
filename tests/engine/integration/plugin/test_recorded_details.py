"""What is recorded of a test file besides its outcomes: assertions, properties, lines and warnings."""

import subprocess
import sys

import pytest

from support.results import batches, cases
from support.workspace import PRELUDE, Workspace
from tiercel.evidence.results import grouped

TESTS = """
import threading, warnings
assert os

def check(n):
    assert n >= 0

def test_counts(record_property, record_testsuite_property):
    record_testsuite_property("build", "<1>"), record_testsuite_property("build", "<1>")
    record_property("ticket", 7)
    threads = [threading.Thread(target=lambda: [check(n) for n in range(5000)]) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    if not os:
        assert False

def test_forks():
    import multiprocessing
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(check, range(30))

@pytest.mark.parametrize("n", range(3))
def test_warns(n):
    warnings.warn("old", DeprecationWarning)

def test_many_warnings():
    for n in range(80):
        warnings.warn(f"number {n}")

def test_fails():
    assert (
        1 == 2
    )
"""
LINES = (PRELUDE + TESTS).splitlines()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("recorded")).as_shop()
    workspace.write("tests/conftest.py", "assert True")
    workspace.add_file("shop:unit", TESTS)
    return workspace


@pytest.fixture(scope="module")
def run(recorded):
    return recorded.tiercel("test", "--no-coverage", "--json")


@pytest.fixture(scope="module")
def warnings(run):
    return grouped(warning for piece in batches(run)["shop:unit"].pieces for warning in piece.warnings)


def test_assertions_are_counted_in_threads_and_forks_but_not_in_a_conftest(run):
    assert run.json["assertions"] == 1 + 20_000 + 30 + 1


def test_a_tests_property_is_kept(run):
    assert cases(run)["test_counts"].properties == (("ticket", "7"),)


def test_a_suites_property_is_written_once(run):
    once = '>\n<properties><property name="build" value="&lt;1&gt;"/></properties>\n<testcase '
    assert once in (run.folder / "junit.xml").read_text()


def test_a_failure_is_placed_on_the_first_line_of_its_assertion(run):
    assert LINES[cases(run)["test_fails"].line - 1].strip() == "assert ("


def test_equal_warnings_are_grouped_with_their_place(warnings):
    old = next(warning for warning in warnings if warning.message == "old")

    assert (old.count, old.file) == (3, "tests/shop/unit/test_1.py")
    assert LINES[old.line - 1].strip().startswith('warnings.warn("old"')


def test_warnings_beyond_the_limit_are_still_counted(warnings):
    assert (len(warnings), sum(warning.count for warning in warnings)) == (51, 83)


def test_plain_pytest_does_not_load_the_bytecode_that_counts(recorded, run):
    assert list(recorded.root.glob("tests/shop/unit/__pycache__/*-tiercel*.pyc"))

    plain = subprocess.run([sys.executable, "-m", "pytest", "-q", "tests"], cwd=recorded.root, capture_output=True)

    assert b"1 failed, 6 passed" in plain.stdout
