import io
import re

import pytest

from support.workspace import Workspace
from tiercel.api import TiercelError, load, plan
from tiercel.commands.completion import selector_completions
from tiercel.config.options import Options
from tiercel.graph.selectors import numbered
from tiercel.output import listing
from tiercel.tasks import graphs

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


def test_a_project_number_out_of_range_is_refused(table):
    with pytest.raises(TiercelError, match="from 1 to 3"):
        numbered(table, ["4", "1"])


def test_the_graph_draws_the_group_order_as_edges(table):
    stream = io.StringIO()

    listing.draw_graph(stream, graphs.test_graph(plan(table), Options()))

    names = dict(re.findall(r'^ +(t\d+)\["(.*)"\]$', stream.getvalue(), re.MULTILINE))
    drawn = re.findall(r"(t\d+) (-->|-\.->) (t\d+)", stream.getvalue())
    edges = {(names[start], arrow, names[end]) for start, arrow, end in drawn}
    assert {("shop:unit", "-.->", "order-2"), ("cart:unit", "-.->", "order-2")} <= edges
    assert ("order-2", "-->", "start:bank:e2e") in edges


def test_completion_offers_names_and_else_files(table, monkeypatch):
    monkeypatch.chdir(table.root)

    assert [item.value for item in selector_completions("cart,ca")] == ["cart,cart:unit"]
    assert [item.type for item in selector_completions("src/")] == ["file"]
