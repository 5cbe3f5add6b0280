"""The processes that test files run in: their workers, their order, and what they share by forking."""

import json

import pytest

from support.workspace import wait_until
from tiercel.locks import Lock

NOTE = """
import json

def test_it(request, tmp_path):
    seen = {name: os.environ.get(name) for name in ("TIERCEL_WORKER", "TIERCEL_RUN", "TMPDIR", "DB", "OMP_NUM_THREADS")}
    seen |= {"pid": os.getpid(), "parent": os.getppid(), "nice": os.nice(0), "tmp": str(tmp_path)}
    seen |= {"xdist": getattr(request.config, "workerinput", {}).get("workerid")}
    Path(f"seen-{Path(__file__).stem}.json").write_text(json.dumps(seen))
"""
MEET = """
    deadline = time.time() + 60
    while len(list(Path().glob("seen-*"))) < 2:
        assert time.time() < deadline
        time.sleep(0.01)
"""


def seen(workspace):
    return [json.loads(path.read_text()) for path in sorted(workspace.root.glob("seen-*.json"))]


def test_each_file_has_a_process_and_a_private_folder_under_the_safe_footprint(workspace):
    workspace.table('[tool.tiercel.domains.shop.env]\nset = { DB = "db_{worker}_{run}" }')
    for _ in range(2):
        workspace.add_file("shop:unit", NOTE + "    assert os.listdir(os.environ['TMPDIR']) == ['pytest']")

    run = workspace.tiercel("test", env={"TMPDIR": str(workspace.root)})

    first, second = seen(workspace)
    assert run.exit_code == 0
    assert first["pid"] != second["pid"] and first["parent"] == second["parent"]
    assert first["DB"] == f"db_0_{run.folder.name}" and first["TIERCEL_RUN"] == run.folder.name
    assert len(first["TMPDIR"]) < 50 and not first["TMPDIR"].startswith(str(workspace.root))
    assert not (workspace.root / first["TMPDIR"]).exists()
    assert first["nice"] >= 10 and int(first["OMP_NUM_THREADS"]) >= 1 and first["xdist"] is None


@pytest.mark.parametrize("isolation", ["file", "project"])
def test_workers_that_run_at_once_are_told_apart(workspace, isolation):
    workspace.table(f"""
        [tool.tiercel.footprints.safe]
        workers = 2
        [tool.tiercel.projects."shop:unit"]
        isolation = "{isolation}"
        env.set = {{ DB = "db_{{worker}}" }}
    """)
    workspace.add_file("shop:unit", NOTE + MEET + "    import shop; shop.discount(True)")
    workspace.add_file("shop:unit", NOTE + MEET + "    import shop; shop.discount(False)")

    with Lock(workspace.root / ".tiercel/workers/0"):  # as another run, or another batch, would hold it
        run = workspace.tiercel("test", env={"OMP_NUM_THREADS": "7"})

    assert (run.exit_code, run.last_line) == (0, "2 passed, 0 failed, 0 skipped")
    assert {(worker["TIERCEL_WORKER"], worker["DB"], worker["xdist"]) for worker in seen(workspace)} == {
        ("1", "db_1", "gw1"),
        ("2", "db_2", "gw2"),
    }
    assert len({worker["TMPDIR"] for worker in seen(workspace)}) == 2
    assert {worker["OMP_NUM_THREADS"] for worker in seen(workspace)} == {"7"}
    assert workspace.coverage()["missing_lines"] == [2]
    assert not workspace.report()["lower_bound"]


@pytest.mark.slow
def test_batches_of_one_order_run_at_once_and_the_next_order_waits(workspace):
    workspace.table("[tool.tiercel.footprints.safe]\nbatches = 2")
    workspace.add_file("shop:unit", NOTE + MEET)
    workspace.add_file("bank:unit", NOTE + MEET + "    time.sleep(0.3)")
    workspace.add_test("shop:e2e", "pass")

    run = workspace.tiercel("test")

    shop, bank, e2e = run.manifest["batches"]
    assert run.exit_code == 0
    assert e2e["started"] >= max(shop["ended"], bank["ended"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conftest", "reason"),
    [
        (
            "import threading; T = threading.Timer(99, print); T.daemon = True; T.start(); ok = T.is_alive",
            "thread",
        ),
        ("import tempfile, os; D = tempfile.mkdtemp(); ok = lambda: os.path.isdir(D)", "temporary file"),
        ("import os; open('made', 'w').close(); ok = lambda: os.path.exists('made')", "made is written"),
        ("F = open(__file__); ok = lambda: F.read(1)", "conftest.py open"),
        ("import os; PID = os.getpid(); ok = lambda: PID == os.getpid()", "process id"),
        ("import mmap; M = mmap.mmap(-1, 1); ok = lambda: M[0] == 0", "shared memory"),
        (
            "import subprocess; P = subprocess.Popen(['sleep', '99']); ok = lambda: P.poll() is None",
            "process",
        ),
    ],
    ids=["thread", "temp", "write", "open", "pid", "mmap", "child"],
)
def test_a_start_up_that_leaves_anything_outside_its_memory_is_not_forked(workspace, conftest, reason):
    workspace.write("tests/shop/unit/conftest.py", conftest)
    for _ in range(2):
        workspace.add_test("shop:unit", "import conftest; assert conftest.ok()")

    run = workspace.tiercel("test", "--no-coverage", "--diagnose")

    assert run.last_line == "2 passed, 0 failed, 0 skipped"
    assert any(("Not forked" in line or "one session" in line) and reason in line for line in run.stdout.splitlines())


@pytest.mark.parametrize(("conftest", "distinct"), [("", 2), ("import random; random.seed(1)", 1)])
def test_test_files_get_fresh_randomness_unless_it_was_seeded(workspace, conftest, distinct):
    workspace.write("tests/shop/unit/conftest.py", conftest)
    for _ in range(2):
        workspace.add_test("shop:unit", "import random; Path(f'drawn-{random.random()}').touch()")

    workspace.tiercel("test", "--no-coverage")

    assert len(list(workspace.root.glob("drawn-*"))) == distinct


def test_two_runs_at_once_have_their_own_workers_and_both_are_right(workspace):
    workspace.add_file("shop:unit", NOTE + MEET + "    import shop; shop.discount(True)")
    workspace.add_file("shop:e2e", NOTE + MEET + "    import shop; shop.checkout()")

    started = [workspace.start("tiercel", "test", level, "--json") for level in ("unit", "e2e")]
    unit, e2e = (run.wait().json for run in started)

    assert (unit["result"], unit["coverage"]["statements"]["covered"]) == ("passed", 4)
    assert (e2e["result"], e2e["coverage"]["statements"]["covered"]) == ("passed", 3)
    assert {worker["TIERCEL_WORKER"] for worker in seen(workspace)} == {"0", "1"}
    assert f"\nLH:{workspace.coverage()['summary']['covered_lines']}\n" in workspace.read("coverage/lcov.info")


@pytest.mark.slow
def test_history_is_five_deep_but_keeps_a_live_run(workspace):
    workspace.add_test("shop:e2e", "Path('here').touch()\nwhile not Path('go').exists(): time.sleep(0.02)")
    workspace.table('[tool.tiercel.projects."web:unit".delegate]\ncwd = "absent"\noptional = true\ncommand = ["true"]')
    live = workspace.start("tiercel", "test", "e2e", "--json")
    wait_until((workspace.root / "here").exists)

    for _ in range(6):
        workspace.tiercel("test", "web")
    kept = len(list(workspace.root.glob(".tiercel/runs/*")))
    workspace.write("go")

    assert kept == 6
    assert live.wait().json["result"] == "passed"


@pytest.mark.slow
def test_diagnose_shows_memory_cpu_and_phases(workspace):
    workspace.add_test("shop:unit", "held = bytearray(b'x') * (80 << 20); time.sleep(0.7)")

    run = workspace.tiercel("test", "--diagnose")

    (batch,) = run.manifest["batches"]
    assert 80 << 20 < batch["peak_memory_bytes"] < 200 << 20
    assert batch["cpu_seconds"] > 0 and batch["phases"]["tests"] >= 0.7
    assert "peak memory" in run.stdout and "in collection" in run.stdout


HEAVY = "import os\nPID, MODE = os.readlink('/proc/self'), os.environ.get('MODE')\n"


def test_what_most_files_import_first_is_imported_once_and_no_file_can_tell(workspace):
    workspace.write("src/shop/heavy.py", HEAVY)
    workspace.write("tests/shop/unit/helper.py", "from shop import checkout\nimport shop.heavy\nx = 1")
    workspace.write("tests/shop/unit/deep/conftest.py", "import os\nos.environ['MODE'] = 'deep'")
    shared = "def test_it(): assert sys.modules['shop.heavy'].PID == str(os.getppid())"
    for first in ["import shop.heavy"] * 6 + ["import helper"] * 2:
        workspace.add_file("shop:unit", f"{first}\n{shared}")
    workspace.add_file("shop:unit", "def test_it(): assert 'shop' not in sys.modules")
    own = "from shop.heavy import MODE\ndef test_it(): assert MODE"
    workspace.add_file("shop:unit", f"os.environ['MODE'] = 'mine'\n{own}")
    workspace.add_file("shop:unit:deep", own)

    assert workspace.tiercel("test").last_line == "11 passed, 0 failed, 0 skipped"
    assert workspace.coverage("src/shop/heavy.py")["missing_lines"] == []


@pytest.mark.parametrize(
    ("module", "last_line"),
    [
        (
            "import sys\nif not hasattr(sys, 'tried'):\n    sys.tried = 1\n    raise OSError",
            "0 passed, 3 failed",
        ),
        ("F = open(__file__)", "3 passed, 0 failed"),
    ],
    ids=["fails at first", "keeps a file open"],
)
def test_an_import_that_cannot_be_shared_is_left_to_each_file(workspace, module, last_line):
    workspace.write("src/shop/heavy.py", module)
    for _ in range(3):
        workspace.add_file("shop:unit", "from shop.heavy import F\ndef test_it(): assert F.read()")

    run = workspace.tiercel("test")

    assert run.last_line.startswith(last_line) and "error" not in run.statuses.values()


@pytest.mark.slow
def test_pytests_last_failed_keeps_the_failures_of_every_test_file(workspace):
    for _ in range(2):
        workspace.add_test("shop:unit", "assert 0", "pass")
    workspace.tiercel("test", "--no-coverage")

    assert workspace.tiercel("test", "--no-coverage", "--", "--lf").last_line == "0 passed, 2 failed, 0 skipped"


@pytest.mark.slow
def test_a_project_is_listed_without_a_look_into_the_other_domains(workspace):
    workspace.write("conftest.py", """
        def pytest_ignore_collect(collection_path):
            assert collection_path.name != "bank"

        def pytest_unconfigure(config):
            assert config.pluginmanager.get_plugin("terminalreporter")._keyboardinterrupt_memo is None
    """)  # fmt: skip
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("bank:unit", "pass")

    assert workspace.tiercel("test", "shop", "--no-coverage").last_line == "1 passed, 0 failed, 0 skipped"
