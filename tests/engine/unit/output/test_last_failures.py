"""Which failures `--failed` still has to run after a later batch."""

import pytest

from tiercel.api import load, plan
from tiercel.config.options import Options
from tiercel.evidence.results import BatchResult, Case, PieceResult
from tiercel.graph.events import BatchFinished
from tiercel.runner.last_failures import WHOLE_PROJECT, LastFailures

FAILING, OTHER = "tests/shop/unit/test_1.py::test_a", "tests/shop/unit/test_1.py::test_b"


def finish(workspace, cases, status="passed", selector="all", **options):
    """Ends a batch with these cases, and returns the failures that are left."""
    (batch,) = plan(workspace, [selector]).batches
    result = BatchResult("shop:unit", 1, status, pieces=[PieceResult("test_1.py", status, cases=cases)])
    LastFailures(workspace).note(BatchFinished(batch, result), Options(**options))
    return LastFailures(workspace).of(batch.project)


@pytest.fixture
def failed_once(empty):
    empty.as_shop().add_test("shop:unit", "assert 0", "pass")
    workspace = load(empty.root)
    assert finish(workspace, [Case(FAILING, "failed")], "failed") == [FAILING]
    return workspace


def test_a_failure_is_dropped_once_it_passes(failed_once):
    assert finish(failed_once, [Case(FAILING, "passed")], selector=FAILING) == []


def test_a_failure_is_dropped_once_a_whole_run_no_longer_has_it(failed_once):
    assert finish(failed_once, [Case(OTHER, "passed")]) == []


@pytest.mark.parametrize("narrowed", [{"selector": OTHER}, {"grep": "test_b"}, {"status": "interrupted"}])
def test_a_failure_is_kept_by_a_run_that_left_it_out(failed_once, narrowed):
    assert finish(failed_once, [Case(OTHER, "passed")], **narrowed) == [FAILING]


def test_a_failure_is_kept_by_a_run_that_did_not_reach_it(failed_once):
    assert finish(failed_once, [Case(OTHER, "failed"), Case(FAILING, "unreached")], "failed") == [FAILING, OTHER]


def test_a_damaged_file_makes_the_whole_project_a_failure(failed_once):
    (file,) = (failed_once.state / "failed").glob("*.jsonl")
    file.write_text('{"format": 1, "tar')

    assert LastFailures(failed_once).of(failed_once.projects["shop:unit"]) == [WHOLE_PROJECT]
