import pytest

from support.gates.market import append, market, verdicts
from support.workspace import Workspace
from tiercel.errors import TiercelError
from tiercel.graph.load import load

THRESHOLDS = """
[tool.tiercel.gates]
statements = 80
branches = 50
[tool.tiercel.gates.levels.unit]
statements = 80
[tool.tiercel.gates.domains.shop]
statements = 90
[tool.tiercel.gates.domains.billing]
statements = 75
branches = 75
[tool.tiercel.gates.paths."src/**/utils.py"]
statements = 88.8
"""


@pytest.fixture(scope="module")
def runs(shop_root):
    """A run of everything, and then one of the unit level in which the gates only report."""
    workspace = market(Workspace(shop_root).as_shop(), THRESHOLDS)
    workspace.add_test("shop:e2e", "from shop.utils import refund\nassert refund(1, 'late')")
    whole = workspace.tiercel("test", "--json")
    return {"all": whole, "unit": workspace.tiercel("test", "unit", "--json", env={"COVERAGE_ENFORCE": "0"})}


def test_each_threshold_is_judged_on_its_own_files(runs):
    run = runs["all"]

    assert run.exit_code == 1
    assert verdicts(run) == {
        "statements": True,
        "branches": True,
        "levels.unit.statements": False,
        "domains.shop.statements": True,
        "domains.billing.statements": True,
        "domains.billing.branches": False,
        'paths."src/**/utils.py".statements': True,
    }


@pytest.mark.parametrize("selector", ["all", "unit"])
def test_a_level_counts_only_its_own_tests(runs, selector):
    assert "11 of 15 statements (73.33%), floor 80%; 1 more would pass" in runs[selector].stderr


def test_a_missed_threshold_says_where_to_start(runs):
    assert "start at src/billing/utils.py:2 in tax: line 4; branch 2->4" in runs["all"].stderr


def test_a_miss_that_is_only_reported_does_not_fail_the_run(runs):
    assert runs["unit"].exit_code == 0
    assert "1 more would pass; only reported" in runs["unit"].stderr


def test_a_threshold_applies_only_to_the_domains_that_ran_whole(runs):
    assert "statements: floor 80% not applied" in runs["unit"].stderr
    assert "domains.shop.statements" not in verdicts(runs["unit"])
    assert verdicts(runs["unit"])["domains.billing.statements"] is True


def test_a_filtered_run_applies_no_gate_and_can_be_failed_for_that(workspace):
    run = market(workspace, THRESHOLDS).tiercel(
        "test", "shop", "--json", "--", "-k", "_a", env={"COVERAGE_ENFORCE": "1"}
    )

    assert run.exit_code == 1
    assert verdicts(run) == {"enforce": False}


def test_pragmas_are_named_and_strings_are_not(workspace):
    market(workspace, '[tool.tiercel.gates]\nforbid-pragmas = "without-reason"')
    append(workspace, "src/shop/utils.py", 'A = "# pragma: no cover"\nB = 1  # pragma: no cover - a reason\n')
    append(workspace, "src/billing/utils.py", "C = 1  # pragma: no cover\n")
    workspace.write("src/shop/header.py", 'def hard(\n    hide="# pragma: no cover",\n):\n    return 1\n')

    run = workspace.tiercel("test", "--json")

    assert verdicts(run) == {"forbid-pragmas": False}
    assert "2 pragmas without a reason" in run.stderr and "src/billing/utils.py:5: # pragma" in run.stderr
    assert "src/shop/header.py:2:" in run.stderr


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("statements = 100.5", ["gates.statements", "100"]),
        ("patch = -1", ["gates.patch", "-1"]),
        ('patch = "baseline"', ["gates.patch", "there is none"]),
        ("levels.unit.branches = 101", ["gates.levels.unit.branches", "100"]),
        ("levels.units.branches = 1", ['Did you mean "unit"?']),
        ("domains.shpo.branches = 1", ['Did you mean "shop"?']),
        ("domains.shop = {}", ["sets no floor"]),
        ('paths."src/shpo/*.py".branches = 1', ["matches nothing"]),
        ('[tool.tiercel.audit]\nexceptions = ["src"]', ["audit.exceptions", "mirror = true"]),
        ('baseline = "../baseline.json"', ["inside it"]),
    ],
)
def test_a_bad_gate_is_one_message(workspace, table, words):
    workspace.table(f"[tool.tiercel.gates]\n{table}")

    with pytest.raises(TiercelError) as raised:
        load(workspace.root)

    assert all(word in str(raised.value) for word in words), raised.value


def test_a_change_that_only_removes_a_test_is_held_to_the_thresholds(workspace):
    workspace.table("[tool.tiercel.gates]\nstatements = 100")
    workspace.add_test("shop:e2e", "checkout()")
    file = workspace.add_test("shop:unit", "discount(True)", "discount(False)")
    workspace.commit()
    file.write_text(file.read_text().partition("def test_b")[0])

    run = workspace.tiercel("test", "--changed", "--json")

    assert run.exit_code == 1 and verdicts(run) == {"statements": False}
    assert workspace.tiercel("test", "--changed", "--print").stdout == "all\n"
