import json

import pytest

from tasks.benchmark import excuses, outcomes, points
from tasks.benchmark.points import Comparison, Point

LINE = Point("shop/cart.py", 7)


@pytest.fixture
def junit(tmp_path):
    def read(*cases):
        xml = "".join(f'<testcase classname="t" name="{name}">{body}</testcase>' for name, body in cases)
        (tmp_path / "junit.xml").write_text(f"<testsuites><testsuite>{xml}</testsuite></testsuites>")
        return outcomes.read(tmp_path / "junit.xml")

    return read


def test_order_makes_no_difference_to_outcomes(junit):
    cases = [("a", ""), ("b", "<failure/>")]

    assert outcomes.differences(junit(*cases), junit(*reversed(cases))) == []


@pytest.mark.parametrize(
    "other",
    [
        [("a[1]", "")],
        [("a[1]", ""), ("a[1]", ""), ("a[2]", "<skipped/>")],
        [("a[1]", "<error/>"), ("a[2]", "<skipped/>")],
        [("a[1]", "<skipped/>"), ("a[2]", "")],
        [("a[1]", ""), ("a[2]", '<skipped type="pytest.xfail"/>')],
    ],
    ids=["lost", "run twice", "broken", "swapped", "xfail for skip"],
)
def test_equal_counts_or_not_a_changed_outcome_shows(junit, other):
    assert outcomes.differences(junit(("a[1]", ""), ("a[2]", "<skipped/>")), junit(*other))


def test_an_id_that_holds_the_time_is_matched_within_its_function(junit):
    plain = junit(("a[12:00:01]", ""))

    assert outcomes.differences(plain, junit(("a[12:00:09]", ""))) == []
    assert outcomes.differences(plain, junit(("a[12:00:09]", "<failure/>")))
    assert outcomes.differences(plain, junit(("b[12:00:09]", "")))


def test_lines_and_branches_are_compared_one_by_one(tmp_path):
    def report(*lists):
        keys = ("executed_lines", "missing_lines", "executed_branches", "missing_branches")
        (tmp_path / "c.json").write_text(json.dumps({"files": {"a.py": dict(zip(keys, lists, strict=True))}}))
        return points.read(tmp_path / "c.json")

    found = points.compare(report([1, 2], [3], [[1, 2]], [[1, -1]]), report([1, 2], [4], [[1, -1]], [[1, 2]]), [])

    assert found.lost == [Point("a.py", 1, 2)]
    assert found.gained == [Point("a.py", 1, -1)]
    assert found.mismatches == ["a.py:3: counted by coverage.py alone", "a.py:4: counted by Tiercel alone"]


def test_only_test_code_may_be_left_out_of_the_report():
    reference = {"shop/a.py": {}, "shop/tests/test_a.py": {}, "shop/conftest.py": {}}

    assert points.compare(reference, {"shop/b.py": {}}, ["shop/tests"]).mismatches == [
        "shop/b.py: reported by Tiercel alone",
        "shop/a.py: not reported by Tiercel",
    ]


class Witness:
    """Each test file maps to whether its reruns, one after another, execute the line."""

    def __init__(self, reruns):
        self.reruns = reruns
        self.whole = {LINE.file: {Point(LINE.file, 6): True}}

    def executors(self, point):
        return set(self.reruns)

    def executed_alone(self, point, test_file, attempt):
        return dict(enumerate(self.reruns[test_file])).get(attempt)


@pytest.mark.parametrize(
    ("reruns", "excused"),
    [
        ({"test_a.py": [False]}, True),
        ({"test_a.py": [True, True, False]}, True),
        ({"test_a.py": [True, True, True]}, False),
        ({"test_a.py": [False], "test_b.py": [True, True]}, False),
        ({"test_a.py": []}, False),
        ({"": [False]}, False),
        ({}, False),
    ],
    ids=["sharing", "chance", "always", "another file", "no reruns left", "a child", "nobody"],
)
def test_a_lost_line_needs_every_file_that_ran_it_to_miss_it(reruns, excused):
    peer_that_measures_no_children = {LINE.file: {LINE: False}}

    found = excuses.find(Comparison([], [LINE], []), Witness(reruns), [peer_that_measures_no_children])

    assert (LINE in found) == excused


@pytest.mark.parametrize(
    ("reruns", "in_peer", "excused"),
    [([False, True], False, True), ([], True, True), ([False, False], False, False)],
)
def test_a_gained_line_needs_some_run_to_execute_it(reruns, in_peer, excused):
    found = excuses.find(Comparison([], [], [LINE]), Witness({"test_a.py": reruns}), [{LINE.file: {LINE: in_peer}}])

    assert (LINE in found) == excused


def test_a_file_that_turned_off_earlier_is_also_tried_for_a_gained_line():
    witness = Witness({"test_a.py": [False], "test_b.py": [True]})
    witness.whole = {LINE.file: {Point(LINE.file, 3): True, Point(LINE.file, 6): True}}
    witness.executors = lambda point: {"test_a.py"} if point.line == 6 else {"test_a.py", "test_b.py"}

    assert "test_b.py" in excuses.find(Comparison([], [], [LINE]), witness, [])[LINE]


@pytest.mark.parametrize(
    ("lost", "reruns", "in_peers", "excused"),
    [
        (True, [], [True, False], True),
        (True, [True, True, False], [True], True),
        (True, [False, False], [True], False),
        (True, [True, True], [True], False),
        (False, [False, True], [False], True),
        (False, [False, False], [False], False),
    ],
)
def test_beside_the_peers_a_line_must_be_seen_to_go_both_ways(lost, reruns, in_peers, excused):
    comparison = Comparison([], [LINE] * lost, [LINE] * (not lost))
    peers = [{LINE.file: {LINE: executed}} for executed in in_peers]

    found = excuses.find_beside_peers(comparison, Witness({"test_a.py": reruns}), peers, lambda _: ["test_a.py"])

    assert (LINE in found) == excused
