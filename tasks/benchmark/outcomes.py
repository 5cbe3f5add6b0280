"""Each test's outcome, read from JUnit XML and compared with plain pytest's."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

Outcomes = Counter[tuple[str, str]]  # of (test, outcome), so that a test that ran twice shows


def read(junit: Path) -> Outcomes:
    return Counter(
        (f"{case.get('classname')}::{case.get('name')}", _outcome(case))
        for case in ElementTree.parse(junit).iter("testcase")
    )


def differences(plain: Outcomes, other: Outcomes) -> list[str]:
    """How the outcomes differ.

    Some parameter ids hold the time, or an address, and so differ between any two runs. Cases whose
    id only one side has are therefore matched by their function and outcome.
    """
    shared = {test for test, _ in plain} & {test for test, _ in other}

    def comparable(outcomes: Outcomes) -> Outcomes:
        return Counter(
            (test if test in shared else test.partition("[")[0], outcome) for test, outcome in outcomes.elements()
        )

    expected, got = comparable(plain), comparable(other)
    return [
        f"{test}: {outcome} {got[test, outcome]} time(s), but {expected[test, outcome]} under plain pytest"
        for test, outcome in sorted(expected | got)
        if got[test, outcome] != expected[test, outcome]
    ]


def _outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skipped := case.find("skipped")) is not None:
        return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped"
    return "passed"
