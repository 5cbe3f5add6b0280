"""The parts of `tiercel tune` that run nothing."""

import math
import random
from types import SimpleNamespace

import pytest

from tiercel.agent.plugin.parts import OnePart
from tiercel.api import load
from tiercel.config.footprints import footprints
from tiercel.config.schema import Config, Footprint
from tiercel.evidence.results import BatchResult, Case, PieceResult
from tiercel.graph.budget import Budget
from tiercel.tune import balance
from tiercel.tune.division import Division, Tie
from tiercel.tune.outcomes import Difference, Reference
from tiercel.tune.search import fewest
from tiercel.tune.table import TableEditor
from tiercel.tune.trials import Session, Trial

GIB = 1 << 30


def result(cases):
    return BatchResult("p", 1, pieces=[PieceResult("p", "passed", cases=[Case(*case) for case in cases.items()])])


def trial(files, cpu):
    """`files` has the ids and seconds of each file's tests."""
    pieces = [
        PieceResult(file, "passed", cases=cases, phases={"tests": sum(case.seconds for case in cases)})
        for file, tests in files.items()
        for cases in [[Case(f"{file}::{name}", "passed", seconds) for name, seconds in tests.items()]]
    ]
    sessions = [Session("p", piece, None, 1, False, 0.0) for piece in pieces]
    return Trial({"p": BatchResult("p", 1, pieces=pieces, cpu_seconds=cpu)}, {"p": sessions}, {}, {}, 1.0, 0.0)


@pytest.mark.parametrize("seed", range(30))
def test_the_search_finds_just_the_culprits_with_few_questions(seed):
    chance, asked = random.Random(seed), []
    files = list(range(chance.randint(1, 300)))
    culprits = chance.sample(files, min(len(files), chance.randint(1, 3)))

    def suffice(some):
        asked.append(some)
        return set(culprits) <= set(some)

    assert sorted(fewest(files, suffice, is_known=seed % 2)) == sorted(culprits)
    assert len(asked) <= 3 + 2 * len(culprits) * math.ceil(math.log2(len(files)))
    assert fewest(files, lambda some: False, is_known=False) is None


@pytest.mark.parametrize(
    ("actual", "differences"),
    [
        ({"f::a[1]": "passed", "f::a[0x7f]": "failed"}, []),
        ({"f::a[1]": "failed", "f::a[0x5e]": "passed"}, [Difference("f::a", "fails")]),
        ({"f::a[1]": "passed", "f::a[0x7f]": "skipped"}, [Difference("f::a", "fails")]),
        ({"f::a[1]": "passed"}, [Difference("f::a", "fails")]),
        ({"f::a[1]": "passed", "f::a[0x5e]": "failed", "f::b": "passed"}, [Difference("f::b", "has the same cases")]),
    ],
)
def test_every_outcome_is_compared_but_an_id_may_vary(actual, differences):
    reference = Reference(result({"f::a[1]": "passed", "f::a[0x5e]": "failed"}))

    assert reference.differences(result(actual)).get("f", []) == differences


@pytest.mark.parametrize("seed", range(30))
def test_the_parts_of_a_split_file_hold_each_test_once_and_none_is_long(seed):
    chance = random.Random(seed)
    names = [
        f"{home}test_{number}{suffix}"
        for home in ("", "TestA::", "TestB::")
        for number in range(chance.randint(3, 6))
        for suffix in chance.choice([[""], [f"[{n}::x]" for n in range(chance.randint(1, 30))]])
    ]
    seconds = {name: chance.random() for name in names}
    whole = trial({"long.py": seconds}, 1.0)

    starts = balance.balanced("p", Division(), whole, whole, 2).split["long.py"]

    items, parts = [type("Item", (), {"nodeid": f"long.py::{name}"})() for name in names], []
    for number in range(len(starts) + 1):
        part, kept = OnePart({"number": number, "starts": starts}, []), list(items)
        for item in items:
            part.pytest_itemcollected(item)
        next(part.pytest_collection_modifyitems(SimpleNamespace(testsfailed=1), kept))
        parts.append([item.nodeid.partition("::")[2] for item in kept])
    assert all(parts) and [name for part in parts for name in part] == names
    assert max(sum(map(seconds.get, part)) for part in parts) <= sum(seconds.values()) / 8 * 1.5 + 2


@pytest.mark.parametrize(("alone", "apart", "groups"), [(10, 12, "none"), (2, 4.9, "none"), (10, 20.25, 17)])
def test_short_files_are_grouped_only_past_the_bound_on_cpu(alone, apart, groups):
    files = {f"{number}.py": {"test": 0.01} for number in range(100)}

    assert balance.balanced("p", Division(), trial(files, alone), trial(files, apart), 2).max_groups == groups


@pytest.mark.parametrize(("each", "slots"), [(None, 16), ("1GiB", 8), ("20GiB", 1)])
def test_auto_has_as_many_workers_as_the_cores_and_the_memory_allow(each, slots):
    auto = footprints(Config(footprints={"auto": Footprint(worker_memory=each)}))["auto"]

    budget = Budget.of(auto, SimpleNamespace(cores=16, memory=16 * GIB))

    assert (budget.batches, budget.workers, budget.slots, budget.memory, budget.nice) == (*[slots] * 3, 8 * GIB, 5)


@pytest.mark.parametrize(
    "table",
    [
        "[tool.tiercel.domains.shop]\n\n[tool.other]\nx = 1\n",
        '[tool.tiercel]\nprojects."shop:unit".parallel = false # mine\ndomains.shop = {}\n[tool.other]\n',
        '[tool]\ntiercel = { domains = { shop = {} }, projects = { "shop:unit" = { parallel = false } } }',
        '[tool.tiercel.domains.shop]\n[tool.other]\n[tool.tiercel.projects."shop:unit"]\ntogether = [["x", "y"]]',
        '[tool.tiercel.projects."shop:unit"]\ntogether = [\n  ["x", "y"] # mine\n]\nsplit-at = ["old::a"]\n',
        '[tool.tiercel]\nprojects."shop:e2e".paths = ["e2e"]\nfootprints.safe.nice = 1\nexclude = []',
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_plan_goes_into_any_form_of_the_table_and_the_rest_stays(empty, table, saved):
    empty.add_test("shop:unit", "pass")
    empty.write("e2e/test_it.py")
    (path := empty.root / "pyproject.toml").write_bytes(saved(f"# top\n{table}").encode())
    before, long = load(empty.root).projects["shop:unit"], frozenset(f'tests/é "{n}".py' for n in range(9))
    ties = (*Division.finest(before).ties, Tie(frozenset("ab"), "cause\n]"), Tie(long, "more"))
    division = Division(ties=ties, split={"a.py": ("t[\\]",)}, start_first=("a.py",), max_groups=7)

    editor = TableEditor(path)
    editor.set_division(before, division, groups_by_itself=False)
    editor.set_footprint("auto", worker_memory=GIB, in_turn="why")
    path.write_bytes(content := editor.edit().content)

    workspace = load(empty.root)
    assert workspace.projects["shop:unit"] == division.applied_to(before)
    assert (workspace.config.footprint, workspace.footprints["auto"].batches) == ("auto", 1)
    assert content.startswith(saved("# top\n").encode()) and content.count(b"# mine") == table.count("# mine")
    assert content.count(b"\r\n") in (0, content.count(b"\n"))
