"""How the table becomes cells, and how selectors tell them apart."""

import re
import sys
from itertools import combinations

import pytest

from support.workspace import REPOSITORY, Workspace
from tiercel.changes.impact import Affected
from tiercel.changes.selection import narrowed
from tiercel.config.products import with_products
from tiercel.coverage.gates.scope import Scope
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.plan import plan
from tiercel.graph.selectors import numbered

MATRIX = """
[tool.tiercel.projects."shop:unit".env]
python = ["3.11", "3.13"]
set = { KEPT = "1" }
variants.new = { set = { NEW = "1" } }
variants.lowest = { python = "3.11", requirements = ["--resolution=lowest-direct"] }
"""
CELLS = ["3.11", "3.13", "3.11-new", "3.13-new", "3.11-lowest"]
FILE = "tests/shop/unit/test_1.py"


@pytest.fixture
def shop(tmp_path):
    made = Workspace(tmp_path).as_shop()
    made.add_test("shop:unit", "pass")
    made.add_test("shop:e2e", "pass")
    return made


def chosen(workspace, *selectors):
    return [batch.project.id.removeprefix("shop:") for batch in plan(workspace, selectors).batches]


def test_variants_add_cells_that_override_env(shop):
    shop.table(MATRIX)
    projects = load(shop.root).projects

    assert list(projects) == [*(f"shop:unit@{cell}" for cell in CELLS), "shop:e2e"]
    new = projects["shop:unit@3.13-new"].env
    assert (new.python, new.set, new.pythonpath) == ("3.13", {"KEPT": "1", "NEW": "1"}, ("src",))
    assert projects["shop:unit@3.13"].env.set == {"KEPT": "1"}


def test_a_delegate_and_a_check_under_a_matrix_run_once(shop):
    shop.table("""
        [tool.tiercel.domains.shop.env]
        python = ["3.11", "3.13"]
        [tool.tiercel.projects."shop:contract"]
        delegate.command = ["true"]
        [tool.tiercel.checks.lint]
        command = ["true"]
    """)

    others = {id: project.python for id, project in load(shop.root).projects.items() if not project.cell}
    assert others == {"checks:audit:lint": None, "shop:contract": None}


def test_paths_are_named_by_what_tells_them_apart(shop):
    shop.table("""
        [tool.tiercel.projects."shop:unit"]
        env.python = ["/opt/pypy/bin/python", "/opt/c python/bin/python"]
        [tool.tiercel.projects."shop:e2e"]
        env.python = ["/usr/bin/python3.12", "pypy@3.11"]
    """)

    labels = [id.partition("@")[2] for id in load(shop.root).projects]
    assert labels == ["pypy-bin-python", "c-python-bin-python", "python3.12", "pypy-3.11"]


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        (["shop:unit"], [f"unit@{cell}" for cell in CELLS]),
        (["shop:unit@3.11"], ["unit@3.11"]),
        (["python=3.13"], ["unit@3.13", "unit@3.13-new", "e2e"]),
        (["unit", "variant=default"], ["unit@3.11", "unit@3.13"]),
        (["unit,python=3.11", "variant=new,lowest"], ["unit@3.11-new", "unit@3.11-lowest"]),
        ([FILE, "python=3.13"], ["unit@3.13", "unit@3.13-new"]),
        ([f"@3.13-new:{FILE}::test_a"], ["unit@3.13-new"]),
    ],
)
def test_selectors_name_cells(shop, selectors, expected):
    shop.table(MATRIX)

    assert chosen(load(shop.root), *selectors) == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("python=3.12", "no project lists it in env.python. The table has 3.11, 3.13."),
        ("variant=old", "The table has default, new, lowest."),
        ("python=", "--python"),
        ("python=3.13 variant=lowest", "No cell has both"),
        (f"@3.12:{FILE}", "in no project with the cell 3.12"),
    ],
)
def test_a_cell_that_is_not_there_is_refused(shop, selector, message):
    shop.table(MATRIX)

    with pytest.raises(TiercelError, match=re.escape(message)):
        plan(load(shop.root), selector.split())


def test_no_two_sets_of_cells_share_a_report_and_only_all_of_them_are_whole(shop):
    shop.table(MATRIX)
    workspace = load(shop.root)
    ids = list(workspace.projects)
    plans = [plan(workspace, some) for size in range(1, len(ids) + 1) for some in combinations(ids, size)]

    assert len({planned.key for planned in plans}) == len(plans)
    assert [planned.key for planned in plans if planned.whole or Scope(planned).whole] == ["shop"]


def test_an_advisory_cell_is_not_owed(shop):
    shop.table(MATRIX + 'advisory = ["new", "3.13"]')
    workspace = load(shop.root)
    without = plan(workspace, ["python=3.11", "variant=default,lowest"])

    assert [id for id, project in workspace.projects.items() if project.advisory] == [
        f"shop:unit@{cell}" for cell in CELLS[1:4]
    ]
    assert (without.key, without.whole, Scope(without).whole) == ("all", True, ["shop"])
    assert plan(workspace, ["shop:unit@3.13"]).key != "shop"


def test_changes_and_case_numbers_keep_to_the_picked_cells(shop):
    shop.table(MATRIX)
    workspace = load(shop.root)
    unit = Affected(projects=frozenset(f"shop:unit@{cell}" for cell in CELLS))

    assert chosen(workspace, *narrowed(plan(workspace, ["python=3.13"]), unit)) == ["unit@3.13", "unit@3.13-new"]
    assert chosen(workspace, *narrowed(plan(workspace, [FILE, "e2e", "variant=lowest"]), unit)) == ["unit@3.11-lowest"]
    assert numbered(workspace, ["shop:unit", "2", "variant=lowest"]) == (
        workspace.projects["shop:unit@3.11-lowest"],
        [2],
    )
    with pytest.raises(TiercelError, match="numbered in one cell"):
        numbered(workspace, ["shop:unit", "2"])


def test_a_product_does_not_lift_a_platforms_skip(shop):
    shop.table("""
        [tool.tiercel.projects."shop:e2e"]
        platforms = ["aix"]
        [tool.tiercel.products.shop]
        owns = ["tests/shop"]
    """)

    skipped = with_products(load(shop.root), ["shop"]).projects["shop:e2e"].skipped
    assert skipped == f"it runs only on aix, and this is {sys.platform}"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("env.python = []", "env.python must list versions"),
        ("env.python = [3.10]", "env.python must be a string or a list"),
        ('env.python = ["3.11", "3.11"]', 'two cells named "shop:unit@3.11"'),
        ('env.install = "sdist"', '"wheel"'),
        ("env.variants.default = {}", "Rename it"),
        ('env.variants."a b" = {}', "A name is"),
        ("env.variants.a.variants.b = {}", "no variants of its own"),
        ('env.variants.a.pythonpath = ["nowhere"]', "env.variants.a.pythonpath"),
        ('env.variants.a.pyton = "3.11"', 'Did you mean "python"'),
        ('env.python = ["3.11"]\nadvisory = ["3.15"]', 'advisory names "3.15", which is not a listed Python'),
        ('advisory = ["3.15"]\n[tool.tiercel.projects."shop:e2e"]\nenv.python = ["3.15"]', "a cell of this project"),
        ('platforms = ["linx"]', 'Did you mean "linux"'),
        ("platforms = []", "would run nowhere"),
        ('env.python = ["3.11"]\ndelegate.command = ["true"]', "env.python does not apply to a delegated project"),
        ('env.variants.a = {}\ndelegate.command = ["true"]', "delegated project cannot"),
    ],
)
def test_a_bad_matrix_is_refused(shop, keys, message):
    shop.table(f'[tool.tiercel.projects."shop:unit"]\n{keys}')

    with pytest.raises(TiercelError, match=re.escape(message)):
        load(shop.root)


def test_the_manuals_example_makes_the_cells_that_it_lists(shop):
    page = (REPOSITORY / "docs/matrix.md").read_text()
    shop.table(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])

    listed = re.findall(r"shop:\S+", re.search(r"```text\n(.*?)```", page, re.DOTALL)[1])
    assert [id for id in load(shop.root).projects if ":unit" in id] == listed
