import json
import shutil
from types import SimpleNamespace

import pytest

from support.shards.checkouts import HERE, cases, copy, monorepo, verdict
from tiercel.shards.runs import essential_files


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A single run, and three shards from other checkouts. The third is like an image: no git, and no docs."""
    top = tmp_path_factory.mktemp("shards")
    origin = monorepo(top / "origin")
    single = origin.tiercel("test", "--json", *HERE)
    assert single.exit_code == 0
    slow = {f"tests/shop/unit/test_price_{number}.py": 9000 for number in range(4)}  # so each shard gets some
    (times := top / "times.json").write_text(json.dumps({"format": 1, "milliseconds": {"shop:unit": slow}}))
    runs = []
    for index, left_out in enumerate([(), (), (".git", "docs")], 1):
        machine = copy(origin, top / ("deep/" * index) / f"machine {index}", *left_out)
        machine.write("output.log", f"not code: {index}")
        runs.append(run := machine.tiercel("test", "--shard", f"{index}/3", "--durations", times, "--json", *HERE))
        assert run.exit_code == 0 and not (machine.root / "coverage").exists()
        for name in essential_files(run.folder):
            (target := top / "runs" / str(index) / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(run.folder / name, target)
        shutil.rmtree(machine.root)
    expected = {"verdict": verdict(single), "cases": cases(single), "lcov": origin.read("coverage/lcov.info")}
    return SimpleNamespace(origin=origin, shards=runs, runs=top / "runs", **expected)


@pytest.fixture
def here(made, tmp_path):
    """A checkout for the merge, with the shards downloaded into it."""
    checkout = copy(made.origin, tmp_path / "here")
    shutil.copytree(made.runs, checkout.root / "runs")
    yield checkout
    assert checkout.end_survivors() == []
