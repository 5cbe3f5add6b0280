import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.workspace import Workspace
from tiercel.api import TiercelError, load, plan
from tiercel.graph.selectors import named

PROJECTS = [
    "a:unit",
    "a:e2e",
    "b:unit",
    "a-b:unit",
    "b:integration",
    "b:integration:net",
    "b:integration:partial",
]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("selectors"))
    areas = "".join(f'[tool.tiercel.projects."{id}"]\n' for id in PROJECTS if id.count(":") == 2)
    workspace.write("pyproject.toml", "".join(f"[tool.tiercel.domains.{name}]\n" for name in ("a", "b", "a-b")) + areas)
    for id in PROJECTS:
        workspace.add_file(id, "", "test_x.py")
    return load(workspace.root)


def ids(planned):
    return [batch.project.id for batch in planned.batches]


@pytest.mark.parametrize(
    ("selector", "chosen", "key"),
    [
        ("a", ["a:unit", "a:e2e"], "a"),
        ("a:e2e,a:unit", ["a:unit", "a:e2e"], "a"),
        ("a:unit", ["a:unit"], "a.unit"),
        ("unit", ["a:unit", "b:unit", "a-b:unit"], "all.unit"),
        ("a-b:unit", ["a-b:unit"], "a-b"),
        ("b:integration", ["b:integration:net", "b:integration:partial", "b:integration"], "b.integration"),
        ("b:integration:net", ["b:integration:net"], "b.integration.net"),
        ("a-b, a", ["a:unit", "a-b:unit", "a:e2e"], "a-a-b"),
        ("2", ["b:unit"], "b.unit"),
        ("tests/a", ["a:unit", "a:e2e"], "a"),
    ],
)
def test_selectors_and_their_keys(loaded, selector, chosen, key):
    planned = plan(loaded, [selector])

    assert (ids(planned), planned.key) == (chosen, key)


def test_a_node_id_narrows_its_project_and_is_not_split_at_commas(loaded):
    (batch,) = plan(loaded, ["test_x.py::test[1,2]"], loaded.root / "tests/b/integration/net").batches

    assert batch.project.id == "b:integration:net"
    assert batch.targets == (f"{loaded.root}/tests/b/integration/net/test_x.py::test[1,2]",)


@pytest.mark.parametrize(
    "selector", ["a:uint", "a,nope", "", ",", "0", "99", "tests/a/unit/test_y.py", "pyproject.toml"]
)
def test_what_names_nothing_is_refused(loaded, selector):
    with pytest.raises(TiercelError):
        plan(loaded, [selector])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.data())
def test_a_list_selects_the_union_in_order_however_it_is_written(loaded, data):
    names = named(loaded)
    words = data.draw(st.lists(st.sampled_from(sorted(names)), min_size=1, max_size=4))

    planned = plan(loaded, [",".join(words)])

    union = {project.id for word in words for project in names[word]}
    assert ids(planned) == [id for id in loaded.projects if id in union]
    orders = [stage[0].project.order for stage in planned.stages]
    assert orders == sorted(set(orders))
    assert plan(loaded, data.draw(st.permutations(words))).key == planned.key


def test_no_two_selections_share_a_key(loaded):
    subsets = [
        [str(index) for index in chosen]
        for size in range(1, len(PROJECTS) + 1)
        for chosen in itertools.combinations(range(1, len(PROJECTS) + 1), size)
    ]

    keys = [plan(loaded, subset).key for subset in subsets]

    assert len({*keys, *(f"{key}.partial" for key in keys)}) == 2 * len(subsets)


def test_an_overlong_key_is_shortened_with_a_digest(empty):
    names = [f"{'long' * 10}{number}" for number in range(8)]
    empty.write("pyproject.toml", "".join(f"[tool.tiercel.domains.{name}]\n" for name in names))
    loaded = load(empty.root)

    keys = plan(loaded, names).key, plan(loaded, names[:-1]).key

    assert keys[0] != keys[1]
    assert max(map(len, keys)) == 100
