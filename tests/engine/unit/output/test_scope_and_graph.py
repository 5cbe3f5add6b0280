import io

import pytest

from support.workspace import Workspace
from tiercel.api import TiercelError, load, plan
from tiercel.commands.completing import selectors
from tiercel.graph.selectors import numbered
from tiercel.output.listing import show_graph

TABLE = """
[tool.tiercel.domains]
shop.sources = ["src/shop"]
cart.sources = ["src/shop/cart"]
bank = { root = "bank", sources = ["bank/src"] }

[tool.tiercel.projects."cart:unit"]
paths = ["checks"]
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("scope"))
    workspace.write("pyproject.toml", TABLE)
    for folder in ("src/shop/cart/deep", "src/shopping", "bank/src", "bank/tests/e2e", "tests/shop/unit", "checks"):
        workspace.write(f"{folder}/test_x.py")
    return load(workspace.root)


@pytest.mark.parametrize(
    ("folder", "scope"),
    [
        (".", "all"),
        ("src/shopping", "all"),
        ("tests", "all"),
        ("src/shop", "shop"),
        ("src/shop/cart/deep", "cart"),
        ("tests/shop/unit", "shop"),
        ("checks", "cart"),
        ("bank/tests", "bank"),
    ],
)
def test_the_folder_gives_the_scope_unless_a_selector_does(table, folder, scope):
    assert plan(table, [], table.root / folder).selectors == (scope,)
    assert plan(table, ["all"], table.root / folder).key == "all"


def test_an_id_as_it_is_shown_selects_from_any_folder(table):
    (batch,) = plan(table, ["checks/test_x.py::test_y"], table.root / "src").batches

    assert batch.targets_in(table.root) == ["checks/test_x.py::test_y"]


def test_numbers_after_a_project_are_its_cases(table):
    assert numbered(table, ["3", "1", "2"]) == (table.projects["bank:e2e"], [1, 2])
    assert [numbered(table, words) for words in (["3"], ["3,1"], ["shop", "1"], ["1", "bank"])] == [None] * 4
    with pytest.raises(TiercelError, match="from 1 to 3"):
        numbered(table, ["4", "1"])


def test_the_graph_has_one_barrier_for_each_order(table):
    stream = io.StringIO()

    show_graph(stream, plan(table))

    assert [line.strip() for line in stream.getvalue().splitlines() if "-->" in line] == [
        'p1["1: shop:unit"] --> order2',
        'p2["2: cart:unit"] --> order2',
        'order2 --> p3["3: bank:e2e"] --> order10',
        'order10 --> merge["merge and gates: all"]',
    ]


def test_completion_offers_names_and_else_files(table, monkeypatch):
    monkeypatch.chdir(table.root)

    assert [item.value for item in selectors("cart,ca")] == ["cart,cart:unit"]
    assert [item.type for item in selectors("src/")] == ["file"]
