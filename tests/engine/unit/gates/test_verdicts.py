"""The gates' verdicts on a real configuration, given coverage that is written out here."""

import json
from fractions import Fraction

import pytest
from msgspec import structs

from support.workspace import Workspace
from tiercel.api import load, plan
from tiercel.coverage.gates.baseline.evidence import NAMES, Evidence
from tiercel.coverage.gates.baseline.gate import baseline_gate
from tiercel.coverage.gates.baseline.proof import differences, take
from tiercel.coverage.gates.baseline.record import decode
from tiercel.coverage.gates.gaps import gaps_in
from tiercel.coverage.gates.inputs import MergedCoverage
from tiercel.coverage.gates.scope import PathSet, Scope
from tiercel.coverage.gates.threshold import GateVariables, ThresholdGates, judge_ratio
from tiercel.coverage.measured import Exclusions, FileCounts, Lines, Measured, Region
from tiercel.coverage.report import total
from tiercel.ratio import Ratio

TABLE = """
[tool.tiercel]
domains = { a.sources = ["src/a"], b.sources = ["src/b"], both.uses = ["a", "b"], c = {}, d = {} }

[tool.tiercel.gates]
statements = 60
branches = 60
levels.unit.statements = 50
domains.b.statements = 50
paths."src/a/x.py".branches = 50
"""
BRANCHES = {(2, 3), (2, 4)}


def lines(executed):
    regions = [Region("function", "first", 1, {2, 3, 4})]
    return Lines(
        {1, 2, 3, 4},
        executed,
        set(),
        set(),
        {},
        BRANCHES,
        set(),
        {a for a in BRANCHES if a[1] not in executed},
        regions,
    )


LINES = {"src/a/x.py": lines({1, 2, 3}), "src/a/y.py": lines({1, 2, 3, 4}), "src/b/x.py": lines({1})}
FILES = {
    name: FileCounts(Ratio(len(file.executed), 4), Ratio(2 - len(file.missed), 2), "") for name, file in LINES.items()
}


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("judging"))
    workspace.write("pyproject.toml", TABLE)
    for name in (*LINES, "src/a/unloaded.py"):
        workspace.write(name, "def first(x):\n    if x:\n        x()\n    return x\n")
    for project in ("a:unit", "a:e2e", "b:unit", "both:e2e", "c:e2e", "d:e2e"):
        workspace.add_file(project, "", "test_x.py")
    return load(workspace.root)


def coverage(configured):
    totals = (total(getattr(counts, noun) for counts in FILES.values()) for noun in ("statements", "branches"))
    return MergedCoverage(
        configured, Measured(FILES, {}, *totals, "", LINES.get, (), {".": Exclusions((), (), (), ())})
    )


def threshold_gates(configured, selector, unit=FILES, **variables):
    gates = ThresholdGates(configured, Scope(plan(configured, [selector])), coverage(configured))
    top = gates.top_level(GateVariables.read(variables, release=False))
    return {gate.name: gate for gate in (*top, *gates.levels({"unit": unit}), *gates.domains(), *gates.paths())}


@pytest.mark.parametrize(
    ("selector", "verdicts"),
    [
        ("all", [True, False, True, False, True]),
        ("a", [True, False, True, None, True]),
        ("b", [True, False, False, False, None]),
        ("a:unit", [None, None, True, None, None]),
        ("a:e2e", [None] * 5),
        ("tests/b/unit/test_x.py", [None] * 5),
    ],
)
def test_a_threshold_applies_where_its_tests_ran_whole(configured, selector, verdicts):
    """In order: statements, branches, the unit level, the domain b, and one file of a."""
    assert [gate.passed for gate in threshold_gates(configured, selector).values()] == verdicts


def test_coverage_min_applies_to_any_selection(configured):
    assert threshold_gates(configured, "a:e2e", COVERAGE_MIN="100")["statements"].passed is False
    assert threshold_gates(configured, "a:e2e", COVERAGE_MIN="0")["statements"].passed is True


def test_a_level_counts_its_own_tests_alone(configured):
    gate = threshold_gates(configured, "all", unit={})["levels.unit.statements"]

    assert gate.text == "0 of 12 statements (0.00%), floor 50%; 6 more would pass"
    assert gate.notes[0] == ("start at", "src/a/x.py (4 to gain in this file)")


def test_a_miss_says_where_the_most_is_to_gain(configured):
    gates = threshold_gates(configured, "all")

    assert gates["statements"].notes == ()
    assert [text for _, text in gates["branches"].notes] == [
        "src/b/x.py:2 in first: lines 2-4 (2 to gain in this file)",
        "src/a/x.py:2 in first: line 4; branch 2->4 (1 to gain in this file)",
    ]


def test_fail_under_takes_in_branches_only_where_they_are_measured(configured):
    gates = ThresholdGates(configured, Scope(plan(configured)), coverage(configured))

    assert [gates.fail_under(65, with_branches, FILES).passed for with_branches in (False, True)] == [True, False]


def test_a_miss_of_an_endless_threshold_gets_the_digits_that_tell_it_apart_and_no_more():
    assert (
        "(33.332%), accepted 33.333%"
        in judge_ratio("", Fraction(100, 3), Ratio(33_332, 10**5), "", called="accepted").text
    )


def test_no_threshold_is_applied_without_coverage(configured):
    (gate,) = ThresholdGates(configured, Scope(plan(configured)), None).domains()

    assert (gate.passed, gate.text) == (None, "floor 50% not applied: coverage was not measured")


def test_a_scope_says_why_a_gate_does_not_apply(configured):
    assert Scope(plan(configured, ["a"])).why_not() == ""
    assert Scope(plan(configured, ["a:unit"])).why_not() == "only part of a domain ran"
    assert Scope(plan(configured, ["a"]), finished={"a:unit"}).why_not() == "tests were filtered or not reached"
    assert Scope(plan(configured, ["a,d"])).why_not(configured.domains) == "b, both, c did not run"
    assert Scope(plan(configured, ["a"])).why_not(configured.domains) == "b, both, c and others did not run"


def test_a_path_set_holds_what_is_under_its_paths_and_nothing_outside_the_workspace(tmp_path):
    names = ["src/a", "src/a/x.py", "src/ab.py", "../x.py"]

    assert [name in PathSet(tmp_path, [tmp_path / "src/a"]) for name in names] == [True, True, False, False]
    assert [name in PathSet(tmp_path, [tmp_path]) for name in names] == [True, True, True, False]


@pytest.mark.parametrize(("count", "tail"), [(2, "2->2"), (6, "2->6"), (7, "2->6, ...")])
def test_a_gap_lists_six_branches(count, tail):
    missed = {(2, -1), *((2, end) for end in range(2, count + 1))}

    (gap,) = gaps_in("x.py", structs.replace(lines({1, 2, 3, 4}), missed=missed))

    assert gap.text.startswith("x.py:2 in first: branches 2->exit, ") and gap.text.endswith(tail)
    assert (gap.size("statements"), gap.size("branches")) == (0, count)


def accepted(configured, **fields):
    return structs.replace(take(coverage(configured), "0" * 40, None), **fields)


def test_a_baseline_passes_the_coverage_that_it_was_taken_from(configured):
    assert baseline_gate(accepted(configured), Scope(plan(configured)), coverage(configured)).passed is True


def test_a_baseline_names_only_the_files_that_got_worse(configured):
    record = accepted(configured)
    better = structs.replace(record.files["src/a/x.py"], statements=Ratio(4, 4))
    record = accepted(configured, statements=Ratio(9, 12), files=record.files | {"src/a/x.py": better})

    gate = baseline_gate(record, Scope(plan(configured)), coverage(configured))

    assert gate.passed is False
    assert gate.text.startswith("8 of 12 statements (66.66%), accepted 75%; 1 more would pass; 3 of 6 branches")
    assert [text.partition(":")[0] for _, text in gate.notes] == ["src/a/x.py"]


def test_a_breach_fails_a_run_of_its_domain_and_no_other(configured):
    known = accepted(configured).files
    record = accepted(configured, files=known | {"src/a/unloaded.py": known["src/a/x.py"]})

    own, other, part = (
        baseline_gate(record, Scope(plan(configured, [selector])), coverage(configured))
        for selector in ("a", "b", "a:e2e")
    )

    assert (own.passed, other.passed, part.passed) == (False, None, None)
    assert own.text.startswith("1 change to what is counted; its ratios were not applied: ")
    assert own.notes[0] == ("breach", "src/a/unloaded.py is still in the tree, but gone from the report")
    assert other.text.startswith("not applied: ") and other.notes == ()


def test_a_baseline_is_read_back_as_it_was_written(configured):
    assert decode(accepted(configured).encoded(), "baseline.json") == accepted(configured)


def test_a_true_baseline_has_no_differences(configured):
    assert list(differences(accepted(configured), accepted(configured))) == []


def test_each_false_claim_in_a_baseline_is_named(configured):
    record = accepted(configured)
    files = record.files | {"src/a/x.py": structs.replace(record.files["src/a/x.py"], branches=Ratio(2, 2))}
    files["src/a/z.py"] = files.pop("src/a/y.py")

    found = differences(accepted(configured, statements=Ratio(9, 12), sources=("src",), files=files), record)

    assert [claim.removeprefix("The baseline is wrong in ") for claim in found] == [
        "statements: it records 9 of 12, and a fresh run gives 8 of 12",
        "sources: it records ['src'], and a fresh run gives ['src/a', 'src/b']",
        "files: src/a/x.py: branches: it records 2 of 2, and a fresh run gives 1 of 2",
        "files: src/a/y.py: it records nothing, and a fresh run gives this file",
        "files: src/a/z.py: it records this file, and a fresh run gives nothing",
    ]


@pytest.mark.parametrize(("problems", "verdict"), [([], "passed"), (["it is wrong"], "failed")])
def test_the_evidence_gives_its_verdict_to_programs_and_to_people(configured, problems, verdict):
    Evidence("verify", accepted(configured), problems, ["it allows more"]).write(configured)

    document, page = ((configured.coverage_dir / name).read_text() for name in NAMES)
    assert (json.loads(document)["verdict"], json.loads(document)["problems"]) == (verdict, problems)
    assert page.startswith(f"# Baseline verify: {verdict}\n") and "- Domains: all\n" in page
    headings = [line[3:] for line in page.splitlines() if line.startswith("## ")]
    assert headings == [*(["Problems"] if problems else []), "Looser than the record before it", "Files"]


def test_a_ratio_of_nothing_has_no_percentage():
    assert Ratio().percent() == "-"


def test_a_ratio_that_meets_its_threshold_has_no_shortfall():
    assert Ratio(3, 4).shortfall(Fraction(50)) == 0
