"""A failure in a fork that files shared to save time gives way only if it repeats there."""

import pytest

from tiercel.agent.observer.seen import write_report
from tiercel.evidence.results import Case, PieceResult
from tiercel.tasks.doubts import Doubts


@pytest.fixture
def observed(tmp_path):
    def observed(**notes):
        report = dict.fromkeys(("variables", "inspected", "only_collected", "days"), ())
        write_report(
            str(tmp_path / "seen"), {**report, "paths": [("kind", "/", "folder")], "imports": {}, "notes": notes}
        )
        return [tmp_path / "seen"]

    return observed


def group(a, b):
    status = "failed" if "failed" in (a, b) else "passed"
    return PieceResult("a.py", status, cases=[Case("a.py::test", a), Case("b.py::test", b)], files=["a.py", "b.py"])


def test_one_that_repeats_parts_the_files_and_a_later_pass_is_flaky(observed):
    doubts, later = Doubts(), group("passed", "passed")

    steps = [doubts.weigh(group("passed", "failed"), observed()) for _ in range(2)]
    doubts.mark_flaky(later.cases)

    assert (steps, [case.flaky for case in later.cases]) == (["repeat", "part"], [False, True])


@pytest.mark.parametrize("second", [("passed", "passed"), ("passed", "skipped"), ("failed", "failed")])
def test_one_that_does_not_repeat_exactly_stands(observed, second):
    doubts, again = Doubts(), group(*second)
    doubts.weigh(group("passed", "failed"), observed())

    assert (doubts.weigh(again, observed()), again.status, again.cases[1].outcome) == (None, "failed", "failed")


def test_one_stands_if_the_group_may_have_left_traces(observed):
    assert Doubts().weigh(group("passed", "failed"), observed(unseen="it uses a socket")) is None
