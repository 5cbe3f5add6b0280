import random

import pytest

from tiercel.api import Options, load, plan
from tiercel.errors import TiercelError
from tiercel.evidence.results import BatchResult, PieceResult
from tiercel.shards import durations
from tiercel.shards.shard import Shard, balanced, shares


@pytest.mark.parametrize("seed", range(40))
def test_every_file_has_exactly_one_shard_whatever_its_order(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 16)
    pieces = {
        f"p{project}": {f"f{file}": chance.randint(0, 3) * 500 for file in range(chance.randint(1, 30))}
        for project in range(chance.randint(1, 6))
    }

    split = balanced(pieces, count)

    assert balanced({id: dict(reversed(own.items())) for id, own in reversed(pieces.items())}, count) == split
    for id, own in pieces.items():
        holders = [held[id] for shard in range(1, count + 1) if id in (held := shares(split, shard))]
        for name in [*own, "unforeseen.py", "other\udcff.py"]:
            assert sum(share.holds(name) for share in holders) == 1


@pytest.mark.parametrize("seed", range(20))
def test_a_long_tailed_suite_is_split_near_the_best_that_its_files_allow(seed):
    chance = random.Random(seed)
    own = {f"f{file}": int(chance.lognormvariate(5, 1.8)) for file in range(250)}

    owners = balanced({"p": own}, 4)["p"]

    longest = max(sum(own[name] for name in own if owners[name] == shard) for shard in range(1, 5))
    assert longest <= 1.05 * max(sum(own.values()) / 4, *own.values())


@pytest.mark.parametrize("seed", range(15))
def test_a_shard_has_the_whole_of_each_project_that_its_own_need(empty, seed):
    chance, earlier = random.Random(seed), []
    shop = empty.as_shop()
    for number in range(7):
        needs = chance.sample(earlier, min(len(earlier), chance.choice([0, 0, 1, 2])))
        if chance.random() < 0.3:
            shop.add_task(name := f"t{number}", "true", needs=needs)
        else:
            shop.table(f'[tool.tiercel.projects."{(name := f"d{number}:unit")}"]\nneeds = {needs}')
            for _ in range(3):
                shop.add_test(name, "pass")
        earlier.append(name)
    workspace, count = load(shop.root), chance.randint(2, 5)

    shards = [Shard(plan(workspace), Options(shard=(index, count))).shares for index in range(1, count + 1)]

    assert {id for held in shards for id in held} == workspace.projects.keys()
    for held in shards:
        for need in workspace.needed_by(need for id in held for need in workspace.needs_of(id)):
            assert need in workspace.tasks or len(held[need].holders) == 1


def test_durations_mean_the_same_however_they_are_saved(tmp_path):
    path = tmp_path / "durations.json"
    assert durations.read(path).digest == ""
    durations.write(path, recorded := durations.Durations(1, {"p": {"b": 2, "a": 1}}))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert durations.read(path).digest == recorded.digest != durations.Durations(1, {"p": {"b": 1, "a": 2}}).digest


def test_durations_of_a_newer_format_are_refused(tmp_path):
    (path := tmp_path / "durations.json").write_text('{"format": 2}')
    with pytest.raises(TiercelError, match="newer Tiercel"):
        durations.read(path)


def test_a_cached_file_keeps_its_time_and_a_freak_one_grows_by_a_step():
    pieces = [PieceResult(name, "passed", phases={"tests": 60.0}) for name in ("new", "freak", "faster")]
    batch = BatchResult("p", 1, pieces=[*pieces, PieceResult("reused", "passed", cached=True)])

    now = durations.measured(batch, {"freak": 2000, "faster": 90_000, "reused": 700})

    assert now == {"new": 60_030, "freak": 5000, "faster": 60_030, "reused": 700}
