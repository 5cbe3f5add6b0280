"""The planner on one awkward table: names that read alike, a delegate, cells, a check."""

import itertools

import pytest

from support.workspace import Workspace
from tiercel.api import TiercelError, load, plan
from tiercel.graph.selectors import covers, describe, from_root, named, numbered, scope

TABLE = """
[tool.tiercel]
exclude = ["tests/a/unit/samples"]
checks.lint.command = ["true"]
domains = { a.sources = ["."], b = {}, a-b = {}, c = {}, d = {}, idle = {} }

[tool.tiercel.projects]
"b:integration:net" = {}
"c:unit".paths = ["spread/one", "spread/two"]
"c:contract".delegate = { cwd = "web", command = ["true"] }
"c:e2e".env.python = ["3.11", "3.12"]
"""
FOLDERS = ["a/unit", "a/unit/samples", "a/e2e", "b/unit", "b/integration", "b/integration/net", "a-b/unit", "a-b/e2e"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("plans"))
    workspace.write("pyproject.toml", TABLE)
    for folder in (*(f"tests/{one}" for one in (*FOLDERS, "c/e2e", "d/unit")), "spread/one/in", "spread/two", "web"):
        workspace.write(f"{folder}/test_x.py")
    return load(workspace.root)


def chosen(table, *selectors):
    return {batch.project.id: batch.targets_in(table.root) for batch in plan(table, selectors).batches}


def index(table, id):
    return str(list(table.projects).index(id) + 1)


@pytest.mark.parametrize(
    ("selector", "batches"),
    [
        ("spread", {"c:unit": []}),
        ("spread/one", {"c:unit": ["spread/one"]}),
        ("spread/one/in", {"c:unit": ["spread/one/in"]}),
        ("tests/b/integration/net", {"b:integration:net": []}),
        ("tests/b/integration/test_x.py::T::test", {"b:integration": ["tests/b/integration/test_x.py::T::test"]}),
        ("a:unit,tests/a/unit/test_x.py", {"a:unit": []}),
        ("@3.12:tests/c/e2e/test_x.py", {"c:e2e@3.12": ["tests/c/e2e/test_x.py"]}),
        ("tests/c/e2e/test_x.py,python=3.11", {"c:e2e@3.11": ["tests/c/e2e/test_x.py"]}),
        ("none,b:unit,", {"b:unit": []}),
        ("contract", {"c:contract": []}),
        ("idle", {}),
    ],
)
def test_what_a_selector_runs(table, selector, batches):
    assert chosen(table, selector) == batches


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("web/test_x.py", r"selects nothing: it is in no project\."),
        ("tests/a/unit/samples/test_x.py", r"selects nothing: the table excludes it\."),
        ("@3.12:tests/a/unit/test_x.py", "in no project with the cell 3.12"),
        ("tests/a/unit::test", "names a case in a folder"),
        ("tests/nowhere", '"tests/nowhere" is not a file'),
        ("test_y.py", '"test_y.py" is not a file'),
        ("nowhere::test", '"nowhere" is not a file'),
        ("a:uint", r'Did you mean "a:unit"\?\nSelectors: all, [^(]*$'),
        ("python=2.7", r"no project lists it in env\.python\. The table has 3\.11, 3\.12\.$"),
        ("variant=old", r"no project has it among env\.variants\.$"),
    ],
)
def test_a_refusal_names_its_cause(table, selector, message):
    with pytest.raises(TiercelError, match=message):
        plan(table, [selector])


def test_a_plan_knows_how_much_it_holds(table):
    def facts(*selectors):
        planned = plan(table, selectors)
        return {name for name in ("whole", "narrowed", "stated", "nothing") if getattr(planned, name)}

    assert facts() == {"whole"}
    assert facts("a") == facts("a:unit", "a:e2e") == facts("idle") == {"whole", "stated"}
    assert facts("a:unit") == facts("unit") == {"stated"}
    assert facts("a:e2e", "tests/a/unit/test_x.py") == {"narrowed", "stated"}
    assert facts("none") == {"nothing", "stated"}
    assert plan(table, "b,a").domains == ("a", "b")
    assert [batch.name for batch in plan(table, "a").batches] == ["batch-001", "batch-002"]


def test_a_label_names_five_selectors(table):
    words = ["a", "b", "c", "d", "idle", "unit"]

    assert plan(table, words[:5]).label == "a b c d idle"
    assert plan(table, words).label == "a b c d idle and 1 more"


def test_a_long_list_of_selectors_is_cut(empty):
    empty.write("pyproject.toml", "".join(f"[tool.tiercel.domains.d{number}]\n" for number in range(61)))

    with pytest.raises(TiercelError, match=r"d58, and 2 more \(see"):
        plan(load(empty.root), ["nope"])


def test_a_source_that_is_the_workspace_implies_no_domain_and_a_delegates_folder_does(table):
    assert [scope(table, table.root / folder) for folder in ("spread", "spread/two", "web")] == ["all", "c", "c"]


def test_numbers_are_the_cases_of_one_project_in_one_cell(table):
    assert numbered(table, ["a:unit", "2", "3"]) == (table.projects["a:unit"], [2, 3])
    assert numbered(table, ["c:e2e", "2", "python=3.12"]) == (table.projects["c:e2e@3.12"], [2])
    assert [numbered(table, words) for words in ([], ["a:unit"], ["a:unit", "b"], ["a", "2"])] == [None] * 4
    with pytest.raises(TiercelError, match=r"such as c:e2e@3\.11"):
        numbered(table, ["c:e2e", "2"])


def test_a_selection_is_spelt_again_for_another_folder(table):
    words = ["a,none", "python=3.11", index(table, "b:unit"), "one", "@3.12:tests/c/e2e/test_x.py::test[1,2]"]

    assert from_root(table, words, table.root / "spread", "copy") == [
        "a", "none", "python=3.11", "b:unit", "copy/spread/one", "@3.12:copy/tests/c/e2e/test_x.py::test[1,2]",
    ]  # fmt: skip


def test_a_path_through_a_link_to_the_workspace_selects(table, tmp_path):
    (tmp_path / "link").symlink_to(table.root)

    assert chosen(table, str(tmp_path / "link/spread/one")) == {"c:unit": ["spread/one"]}


def test_names_are_described_for_listings(table):
    names = named(table)

    assert [describe(name, names[name]) for name in ("all", "a", "contract")] == [
        f"all {len(table.projects)} projects",
        "the 2 a projects",
        "the project c:contract",
    ]


def test_a_target_covers_what_lies_inside_it():
    assert all(covers({one}, "t/x.py::test[1]") for one in ("t", "t/x.py", "t/x.py::test", "t/x.py::test[1]"))
    assert not any(covers({one}, "t/x.py::test[1]") for one in ("t/x", "t/x.py::tes", "t/x.py::test[2]"))


@pytest.mark.parametrize(
    ("selector", "key"),
    [
        ("a,checks", "a"),
        ("checks", "checks"),
        ("idle", "idle"),
        ("b,c", "b-c"),
        ("a,b,a-b", "a-b-a-b"),
        ("a,c,d", "a-c-d"),
        ("unit,e2e", "all.unit+e2e"),
        ("b:unit,b:integration:net", "b.unit+integration.net"),
    ],
)
def test_a_key_that_can_be_read_one_way_has_no_digest(table, selector, key):
    assert plan(table, [selector]).key == key


def test_advisory_cells_alone_never_take_the_key_of_the_whole(empty):
    empty.as_shop().add_test("shop:unit", "pass")
    empty.table('[tool.tiercel.projects."shop:unit"]\nenv.python = ["3.11", "3.12"]\nadvisory = ["3.12"]')

    assert plan(load(empty.root), ["python=3.12"]).key.startswith("all.unit")


def test_no_two_selections_of_domains_that_read_alike_share_a_key(table):
    ids = [id for id, project in table.projects.items() if project.domain in ("a", "b", "a-b")]
    subsets = [one for size in range(1, len(ids) + 1) for one in itertools.combinations(ids, size)]

    keys = {plan(table, [index(table, id) for id in one]).key for one in subsets}

    assert len(keys) == len(subsets)
    assert plan(table, ["a", "b"]).key.startswith("a-b~")
    assert plan(table, ["a:unit", "b:unit"]).key.startswith("a-b.unit~")
