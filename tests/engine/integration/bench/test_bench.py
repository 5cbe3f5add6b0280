"""`tiercel bench`, on real commands."""

import json
import re
import signal
import statistics

import pytest

from support.workspace import REPOSITORY, Workspace, wait_until
from tiercel.errors import TiercelError
from tiercel.graph.load import load


def add_benchmark(workspace, script, keys="", name="speed"):
    workspace.table(f"[tool.tiercel.benchmarks.{name}]\ncommand = {json.dumps(['sh', '-c', script])}\n{keys}")


def record(workspace, name=".tiercel/bench/speed"):
    return json.loads(workspace.read(f"{name}.json"))


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    """A workspace in which a quick command was timed against a slow opponent."""
    workspace = Workspace(tmp_path_factory.mktemp("timed")).as_shop()
    keys = """
        opponents.slow = ["sh", "-c", "printf b >> order; sleep 0.3 # <b>|"]
        prepare = [["sh", "-c", "printf . >> order"]]
        set.GIVEN = "1"
        samples = 3
    """
    add_benchmark(workspace, 'printf a >> order; test "$GIVEN$https_proxy$ALL_PROXY" = 1', keys)
    workspace.commit()

    proxies = dict.fromkeys(("https_proxy", "ALL_PROXY"), "unused")
    assert workspace.tiercel("bench", "--out", "timings", env=proxies).exit_code == 0
    return workspace


@pytest.mark.slow
def test_the_commands_take_turns_and_each_run_is_prepared(timed):
    assert timed.read("order") == ".b.a" + ".a.b" + ".b.a" + ".a.b"


@pytest.mark.slow
def test_the_record_has_the_samples_and_their_statistics(timed):
    own, slow = record(timed, "timings/speed")["contenders"]

    seconds = [sample["seconds"] for sample in slow["samples"]]
    assert len(seconds) == 3 and min(seconds) >= 0.3 > slow["cpu_seconds"]["max"]
    assert (slow["seconds"]["median"], slow["seconds"]["stdev"]) == (sorted(seconds)[1], statistics.stdev(seconds))
    assert (own["ratio"], slow["ratio"]) == (1, slow["seconds"]["median"] / own["seconds"]["median"])


@pytest.mark.slow
def test_the_record_names_its_commit(timed):
    found = record(timed, "timings/speed")

    assert (found["format"], found["commit"], found["dirty"]) == (1, timed.git("rev-parse", "HEAD").strip(), False)


@pytest.mark.slow
def test_the_page_shows_the_record_as_text(timed):
    found, page = record(timed, "timings/speed"), timed.read("timings/speed.md")

    sample = found["contenders"][1]["samples"][0]["seconds"]
    assert all(text in page for text in (found["commit"], f"{found['host']['cores']} cores", f"{sample:.4f}"))
    assert r"\<b\>\|" in page


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A workspace and its second run, in which one benchmark fails, one hangs, one cannot start and one works."""
    workspace = Workspace(tmp_path_factory.mktemp("failed")).as_shop()
    add_benchmark(workspace, "sleep 600 & setsid sleep 600 & test ! -e broken || { echo the cause: $KEY; exit 3; }")
    assert workspace.tiercel("bench", "--samples", "1", "--warmups", "0").exit_code == 0
    assert len(record(workspace)["contenders"][0]["samples"]) == 1
    workspace.write("broken")
    add_benchmark(workspace, "sleep 600", "timeout = 0.002", "hangs")
    add_benchmark(workspace, "true", 'opponents.absent = ["./absent"]', "lacks")
    add_benchmark(workspace, "true", name="works")
    workspace.table('[tool.tiercel.services.vault]\nready = 1\nsecrets = ["KEY"]')
    workspace.write(".tiercel/bench/speed.json", json.dumps(record(workspace), sort_keys=True))
    yield workspace, workspace.tiercel("bench", env={"KEY": "open-sesame"})
    workspace.end_survivors()


def test_a_failed_command_fails_its_benchmark_and_leaves_no_figure(failed):
    workspace, done = failed

    assert (done.exit_code, record(workspace)["contenders"]) == (1, [])


@pytest.mark.parametrize("cause", ["exited with code 3", "its timeout", "cannot be started"])
def test_the_cause_of_each_failure_is_shown(failed, cause):
    assert cause in failed[1].stdout


def test_the_benchmarks_after_a_failed_one_still_run(failed):
    assert record(failed[0], ".tiercel/bench/works")["failure"] is None


def test_secrets_are_masked_in_a_commands_output(failed):
    workspace, done = failed

    assert "| the cause: ***" in done.stdout
    assert workspace.read(".tiercel/bench/speed.log") == "the cause: ***\n"


def test_no_process_outlives_a_benchmark(failed):
    assert failed[0].survivors() == []


def test_a_signal_ends_the_command(workspace):
    add_benchmark(workspace, "setsid sleep 600 & touch started; sleep 600")
    started = workspace.start("tiercel", "bench")
    wait_until((workspace.root / "started").exists)

    started.process.send_signal(signal.SIGTERM)

    assert (started.wait().exit_code, workspace.survivors()) == (143, [])


def test_a_wrong_name_is_refused(workspace):
    add_benchmark(workspace, "true")

    assert workspace.tiercel("bench", "sped").is_refusal('Did you mean "speed"')


def test_a_file_in_the_way_is_not_replaced(workspace):
    add_benchmark(workspace, "true", name="README")
    workspace.write("README.md", "Mine")

    assert workspace.tiercel("bench", "--out", ".").is_refusal("README.md is in the way")
    assert workspace.read("README.md") == "Mine"


@pytest.mark.parametrize(
    "keys", ["samples = 0", "samples = 1001", "warmups = 101", 'cwd = ".."', 'opponents.speed = ["x"]']
)
def test_a_bad_key_is_named(workspace, keys):
    add_benchmark(workspace, "true", keys)

    with pytest.raises(TiercelError, match=f"benchmarks.speed.{keys.split()[0]}"):
        load(workspace.root)


@pytest.mark.slow
def test_the_manuals_example_runs(workspace):
    workspace.table(re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/bench.md").read_text(), re.DOTALL)[1])

    assert workspace.tiercel("bench", "--samples", "2").exit_code == 0
