from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.coverage.gates.gaps import ranked
from tiercel.coverage.measured import Lines, Region

NAMES = ["top.py", "a/x.py", "a/b/x.py", "a/b/y.py", "a/b/c/x.py", "a/d/x.py", "e/x.py"]


def lines(missing):
    """Two functions. The statement on line 2 goes on to line 3."""
    statements = {1, 2, 4, 5, 6, 7}
    regions = [Region("function", "first", 1, {2, 3, 4}), Region("function", "second", 5, {6, 7})]
    return Lines(statements, statements - missing, set(), set(), {2: 2, 3: 2}, set(), set(), set(), regions)


def test_gaps_spread_outward_from_the_changed_lines():
    found = ranked({name: lines({2, 4, 6} if name == "a/b/x.py" else {2}) for name in NAMES}, {"a/b/x.py": {3}})

    assert [(why, gap.file, gap.statements) for why, gap in found] == [
        ("changed lines", "a/b/x.py", [2]),
        ("changed functions", "a/b/x.py", [4]),
        ("changed files", "a/b/x.py", [6]),
        ("package a/b", "a/b/c/x.py", [2]),
        ("package a/b", "a/b/y.py", [2]),
        ("package a", "a/d/x.py", [2]),
        ("package a", "a/x.py", [2]),
        ("elsewhere", "e/x.py", [2]),
        ("elsewhere", "top.py", [2]),
    ]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from(NAMES), st.sets(st.sampled_from([1, 2, 4, 5, 6, 7]))),
    st.dictionaries(st.sampled_from(NAMES), st.sets(st.integers(1, 9))),
)
def test_each_untested_statement_is_listed_once(missing, changed):
    found = ranked({name: lines(own) for name, own in missing.items()}, changed)

    listed = sorted((gap.file, line) for _, gap in found for line in gap.statements)
    assert listed == sorted((name, line) for name, own in missing.items() for line in own)
