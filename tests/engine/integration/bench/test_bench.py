"""`tiercel bench`, on real commands."""

import json
import re
import signal
import statistics

import pytest

from support.workspace import REPOSITORY, wait_until
from tiercel.errors import TiercelError
from tiercel.graph.load import load


def case(workspace, script, keys="", name="speed"):
    workspace.table(f"[tool.tiercel.benchmarks.{name}]\ncommand = {json.dumps(['sh', '-c', script])}\n{keys}")


def record(workspace, name=".tiercel/bench/speed"):
    return json.loads(workspace.read(f"{name}.json"))


def test_opponents_are_interleaved_and_the_record_has_samples_spread_commit_and_host(workspace):
    keys = """
        opponents.slow = ["sh", "-c", "printf b >> order; sleep 0.3 # <b>|"]
        prepare = [["sh", "-c", "printf . >> order"]]
        set.GIVEN = "1"
        samples = 3
    """
    case(workspace, 'printf a >> order; test "$GIVEN$https_proxy$ALL_PROXY" = 1', keys)
    workspace.commit()

    proxies = dict.fromkeys(("https_proxy", "ALL_PROXY"), "unused")
    assert workspace.tiercel("bench", "--out", "timings", env=proxies).exit_code == 0

    assert workspace.read("order") == ".b.a" + ".a.b" + ".b.a" + ".a.b"
    found, page = record(workspace, "timings/speed"), workspace.read("timings/speed.md")
    own, slow = found["contenders"]
    seconds = [one["seconds"] for one in slow["samples"]]
    assert len(seconds) == 3 and min(seconds) >= 0.3 > slow["cpu_seconds"]["max"]
    assert (slow["seconds"]["median"], slow["seconds"]["stdev"]) == (sorted(seconds)[1], statistics.stdev(seconds))
    assert (own["ratio"], slow["ratio"]) == (1, slow["seconds"]["median"] / own["seconds"]["median"])
    assert (found["format"], found["commit"], found["dirty"]) == (1, workspace.git("rev-parse", "HEAD").strip(), False)
    assert all(text in page for text in (found["commit"], f"{found['host']['cores']} cores", f"{seconds[0]:.4f}"))
    assert r"\<b\>\|" in page


def test_a_failed_command_fails_its_benchmark_and_leaves_no_figure_and_no_process(workspace):
    case(workspace, "sleep 600 & setsid sleep 600 & test ! -e broken || { echo the cause: $KEY; exit 3; }")
    assert workspace.tiercel("bench", "--samples", "1", "--warmups", "0").exit_code == 0
    assert len(record(workspace)["contenders"][0]["samples"]) == 1

    workspace.write("broken")
    case(workspace, "sleep 600", "timeout = 0.002", "hangs")
    case(workspace, "true", 'opponents.absent = ["./absent"]', "lacks")
    case(workspace, "true", name="works")
    workspace.table('[tool.tiercel.services.vault]\nready = 1\nsecrets = ["KEY"]')
    workspace.write(".tiercel/bench/speed.json", json.dumps(record(workspace), sort_keys=True))
    done = workspace.tiercel("bench", env={"KEY": "open-sesame"})

    assert (done.exit_code, record(workspace)["contenders"]) == (1, [])
    assert all(
        text in done.stdout for text in ("exited with code 3", "| the cause: ***", "its timeout", "cannot be started")
    )
    assert record(workspace, ".tiercel/bench/works")["failure"] is None
    assert workspace.read(".tiercel/bench/speed.log") == "the cause: ***\n"
    assert workspace.survivors() == []


def test_a_signal_ends_the_command(workspace):
    case(workspace, "setsid sleep 600 & touch started; sleep 600")
    started = workspace.start("tiercel", "bench")
    wait_until((workspace.root / "started").exists)

    started.process.send_signal(signal.SIGTERM)

    assert (started.wait().exit_code, workspace.survivors()) == (143, [])


def test_a_wrong_name_and_a_file_in_the_way_are_refused(workspace):
    case(workspace, "true", name="README")
    workspace.write("README.md", "Mine")

    assert workspace.tiercel("bench", "READM").is_refusal('Did you mean "README"')
    assert workspace.tiercel("bench", "--out", ".").is_refusal("README.md is in the way")
    assert workspace.read("README.md") == "Mine"


@pytest.mark.parametrize(
    "keys", ["samples = 0", "samples = 1001", "warmups = 101", 'cwd = ".."', 'opponents.speed = ["x"]']
)
def test_a_bad_key_is_named(workspace, keys):
    case(workspace, "true", keys)

    with pytest.raises(TiercelError, match=f"benchmarks.speed.{keys.split()[0]}"):
        load(workspace.root)


def test_the_manuals_example_runs(workspace):
    workspace.table(re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/bench.md").read_text(), re.DOTALL)[1])

    assert workspace.tiercel("bench", "--samples", "2").exit_code == 0
