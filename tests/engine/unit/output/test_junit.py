"""`junit.xml`, from results that are written out here."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.workspace import Workspace
from tiercel.api import load, plan
from tiercel.config.options import Options
from tiercel.evidence.gate import Gate
from tiercel.evidence.results import BatchResult, Case, PieceResult, Problem
from tiercel.graph.result import Result
from tiercel.output.junit import class_and_name, write_junit


@pytest.fixture(scope="module")
def junit(tmp_path_factory):
    """Writes and parses the file of a run with one batch."""
    workspace = Workspace(tmp_path_factory.mktemp("junit")).as_shop()
    workspace.add_test("shop:unit", "pass")
    planned = plan(load(workspace.root))

    def write(*cases, status="passed", merge="passed", **fields):
        batch = BatchResult("shop:unit", 1, status, pieces=[PieceResult("test_x.py", status, cases=list(cases))])
        write_junit(
            Result(planned, Options(), workspace.root, [batch], merge=merge, **fields), workspace.root / "j.xml"
        )
        return ElementTree.parse(workspace.root / "j.xml")

    return write


@pytest.mark.parametrize(
    ("id", "names"),
    [
        ("tests/test_a.py::test_b", ("tests.test_a", "test_b")),
        ("tests/test_a.py::TestB::TestC::test_d", ("tests.test_a.TestB.TestC", "test_d")),
        ("tests/test_a.py::test_b[c::d/e.py]", ("tests.test_a", "test_b[c::d/e.py]")),
        ("tests/test_a.py", ("", "tests.test_a")),
    ],
)
def test_a_case_is_named_as_pytest_names_it(id, names):
    assert class_and_name(Case(id, "passed"), "shop:unit") == names


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(*[st.text("a<>&\"' \n\t語", min_size=1)] * 3)
def test_names_and_messages_stay_text(junit, file, name, message):
    case = junit(Case(f"{file}::{name}", "failed", message=message)).find(".//testcase")

    assert (case.get("file"), case.get("name"), case.find("failure").get("message")) == (file, name, message)


def test_a_suite_counts_each_kind_of_outcome(junit):
    outcomes = ("passed", "xpassed", "failed", "error", "skipped", "xfailed", "unreached")

    suite = junit(*(Case(f"test_x.py::{outcome}", outcome) for outcome in outcomes)).find("testsuite")

    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["7", "1", "1", "3"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"status": "interrupted"}, "The batch did not finish: it is interrupted."),
        ({"merge": "pending"}, "The run did not finish."),
        ({"problems": [Problem("No test ran.")]}, "No test ran."),
        ({"gates": [Gate("patch", False, "too low")]}, "Gate patch: too low."),
    ],
)
def test_whatever_else_fails_the_run_is_an_error(junit, fields, message):
    errors = junit(Case("test_x.py::test_a", "passed"), **fields).iter("error")

    assert [error.get("message") for error in errors] == [message]
