import re
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tiercel.coverage.gates.threshold import GateVariables, exact, judge_ratio
from tiercel.coverage.report import spans
from tiercel.errors import TiercelError
from tiercel.evidence.gate import Gate
from tiercel.ratio import Ratio

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def figures(gate):
    return [Decimal(figure) for figure in re.findall(r"([\d.]+)%", gate.text)]


@seeded
@given(st.integers(1, 10**6), st.integers(0, 100_000), st.integers(-2, 2))
@example(200, 80_000, -1)
@example(100_000, 100_000, -1)
def test_a_threshold_holds_exactly_and_a_miss_is_never_shown_as_reaching_it(total, thousandths, offset):
    covered = min(total, max(0, total * thousandths // 100_000 + offset))
    threshold = Decimal(thousandths) / 1000

    gate = judge_ratio("statements", exact(float(threshold)), Ratio(covered, total), "statements")

    assert gate.passed == (covered * 100_000 >= thousandths * total)
    shown, shown_threshold = figures(gate)
    assert shown_threshold == threshold
    assert (shown >= threshold) == gate.passed
    assert (shown == 100) == (covered == total)
    if not gate.passed:
        more = int(re.search(r"(\d+) more would pass", gate.text)[1])
        assert (covered + more) * 100_000 >= thousandths * total > (covered + more - 1) * 100_000


@seeded
@given(st.integers(1, 10**7), st.fractions(0, 1, max_denominator=10**7), st.integers(-1, 1))
def test_a_miss_of_an_accepted_ratio_is_shown_below_it(total, accepted, offset):
    covered = min(total, max(0, int(total * accepted) + offset))

    gate = judge_ratio("baseline", accepted * 100, Ratio(covered, total), "statements")

    assert gate.passed == (covered * accepted.denominator >= accepted.numerator * total)
    shown, shown_threshold = figures(gate)
    assert gate.passed or shown < shown_threshold


def test_having_no_statements_fails():
    assert judge_ratio("statements", Fraction(0), Ratio(), "statements").passed is False


def test_having_no_branches_passes_and_says_so():
    gate = judge_ratio("branches", Fraction(100), Ratio(), "branches")

    assert gate.passed and "there are no branches" in gate.text


@pytest.mark.parametrize(
    ("release", "minimum", "configured", "threshold"),
    [(False, "50", 90, 50), (True, "50", 90, 90), (True, "95", 90, 95), (True, "5", None, 5), (False, "", 90, 90)],
)
def test_coverage_min_can_only_raise_a_release(release, minimum, configured, threshold):
    assert GateVariables.read({"COVERAGE_MIN": minimum}, release=release).statement_threshold(configured) == threshold


@pytest.mark.parametrize(
    ("enforce", "release", "passed", "blocked"),
    [("0", False, False, False), ("0", True, False, True), ("1", False, None, True), ("1", False, True, False)],
)
def test_coverage_enforce_decides_whether_a_gate_blocks(enforce, release, passed, blocked):
    gates = GateVariables.read({"COVERAGE_ENFORCE": enforce}, release=release).applied_to(
        [Gate("statements", passed, "")]
    )

    assert any(gate.blocks for gate in gates) == blocked
    assert gates[0].passed == passed


@pytest.mark.parametrize("text", ["abc", "101", "-1", "nan", "inf", "1e-999999999"])
@pytest.mark.parametrize(("name", "message"), [("COVERAGE_MIN", "from 0 to 100"), ("COVERAGE_ENFORCE", "must be 0")])
def test_a_variable_with_no_meaning_is_refused(name, message, text):
    with pytest.raises(TiercelError, match=message):
        GateVariables.read({name: text}, release=False)


@seeded
@given(st.sets(st.integers(1, 40), min_size=1), st.sets(st.integers(1, 40), min_size=1))
def test_spans_hold_the_chosen_statements_and_no_other(chosen, others):
    ends = [list(map(int, span.split("-"))) for span in spans(chosen, others).split(", ")]

    assert {line for span in ends for line in range(span[0], span[-1] + 1)} & (chosen | others) == chosen
