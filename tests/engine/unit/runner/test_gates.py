from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.errors import TiercelError
from tiercel.gates.floors import Measures, coverage_min, judge
from tiercel.ratio import Ratio
from tiercel.table.schema import Gates

HALF = Measures(Ratio(1, 2), Ratio(1, 2))


def verdicts(table, minimum=None, measures=HALF, why_not="", release=False):
    return {gate.name: gate.passed for gate in judge(table, minimum, measures, why_not=why_not, release=release)}


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.integers(1, 10**6), st.integers(0, 100_000), st.integers(-2, 2))
def test_a_floor_holds_exactly_and_a_miss_is_never_shown_as_reaching_it(total, thousandths, offset):
    covered = min(total, max(0, total * thousandths // 100_000 + offset))
    floor = Decimal(thousandths) / 1000

    (gate,) = judge(
        Gates(statements=float(floor)),
        None,
        Measures(Ratio(covered, total), Ratio()),
        why_not="",
        release=False,
    )

    assert gate.passed == (covered * 100_000 >= thousandths * total)
    shown = Decimal(gate.text.split("(")[1].split("%")[0])
    assert (shown >= floor) == gate.passed
    lacking = gate.ratio.shortfall(gate.floor)
    assert Ratio(covered + lacking, total).meets(gate.floor)
    assert gate.passed or not Ratio(covered + lacking - 1, total).meets(gate.floor)


def test_no_statements_fails_but_no_branches_passes():
    assert verdicts(Gates(0, 100), measures=Measures(Ratio(), Ratio())) == {
        "statements": False,
        "branches": True,
    }


def test_coverage_min_applies_to_a_narrow_run_and_can_only_raise_a_build():
    assert verdicts(Gates(90, 90), Fraction(50), why_not="narrow") == {"statements": True, "branches": None}
    assert verdicts(Gates(90), Fraction(50), release=True) == {"statements": False}
    assert verdicts(Gates(10), Fraction(60), release=True) == {"statements": False}


@pytest.mark.parametrize("text", ["abc", "101", "-1", "nan", "inf", "1e-999999999"])
def test_a_coverage_min_that_is_no_percentage_is_refused(text):
    with pytest.raises(TiercelError, match="from 0 to 100"):
        coverage_min({"COVERAGE_MIN": text})
