"""Budgets, timeouts and signals: nothing is left behind, and a broken run can be resumed."""

import os
import re
import resource
import signal
from pathlib import Path

import psutil
import pytest

from support.workspace import wait_until

SMALL = '[tool.tiercel.footprints.safe]\nmemory = "200MiB"'
FRONT_ENDS = {
    "cli": lambda *options: ["tiercel", "test", "shop", *options],
    "nox": lambda *options: ["nox", "-s", "shop", "--", *options],
    "doit": lambda *options: ["doit", "coverage:shop", *options],
}
DAEMON = "subprocess.Popen(['sh', '-c', 'trap \"\" TERM INT; sleep 999 &'], start_new_session=True)"
STALLS = f"""
@pytest.fixture
def resource():
    yield
    time.sleep(0.2)
    with open(".tiercel/torn-down", "a") as file:
        file.write("x")

def test_before(): pass

def test_stalls(resource):
    import shop
    if not Path(".tiercel/stalled").exists():
        {DAEMON}
        Path(".tiercel/stalled").write_text(str(os.getpid()))
        time.sleep(999)
    shop.discount(True)
"""


@pytest.fixture
def stalling(workspace):
    """Three batches, of which the second stalls the first time that it runs."""
    workspace.write("noxfile.py", "import tiercel.nox\ntiercel.nox.register()")
    workspace.write("dodo.py", "from tiercel.doit import *")
    workspace.add_test("shop:unit", "checkout(); open('.tiercel/ran', 'a').write('x')")
    workspace.add_file("shop:contract", STALLS)
    workspace.add_test("shop:e2e", "pass")
    return workspace


def stalled(workspace):
    path = workspace.root / ".tiercel/stalled"
    return int(wait_until(lambda: path.exists() and path.read_text()))


def assert_resumes(workspace, command):
    resumed = workspace.run(*command("--resume"))
    assert resumed.exit_code == 0
    assert "4 passed, 0 failed, 0 skipped" in resumed.stdout
    assert workspace.coverage()["missing_lines"] == [8]
    assert (workspace.report("shop")["lower_bound"], workspace.read(".tiercel/ran")) == (False, "x")


def test_a_grandchild_over_the_budget_stops_its_batch_and_the_next_one_runs(workspace):
    workspace.table(SMALL)
    workspace.write("hog.py", "import time\nheld = bytearray(b'x') * (400 << 20)\ntime.sleep(999)")
    workspace.add_test("shop:unit", "subprocess.run(f'setsid {sys.executable} hog.py & sleep 999', shell=True)")
    workspace.add_test("shop:e2e", "pass")

    run = workspace.tiercel("test")

    assert (run.exit_code, run.statuses) == (1, {"shop:unit": "over-budget", "shop:e2e": "passed"})
    assert 200 <= int(re.search(r"stopped at (\d+) MiB, over its share of 200 MiB", run.stdout)[1]) < 500


def test_pages_that_forks_share_are_counted_once(workspace):
    workspace.table(SMALL)
    workspace.add_test(
        "shop:unit",
        """
        held = bytearray(b"x") * (70 << 20)
        for _ in range(5):
            if not os.fork():
                time.sleep(1); os._exit(0)
        for _ in range(5): os.wait()
        """,
    )

    assert workspace.tiercel("test", "--no-coverage").exit_code == 0


def test_a_host_under_its_reserve_stops_the_batch(workspace):
    workspace.table('[tool.tiercel.footprints.safe]\nreserve = "100%"')
    workspace.add_test("shop:unit", "time.sleep(999)")

    run = workspace.tiercel("test")

    assert run.statuses == {"shop:unit": "over-budget"} and "under its reserve" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_a_timeout_names_the_test_and_its_stack_and_can_be_resumed(stalling, front_end):
    command = FRONT_ENDS[front_end]

    run = stalling.run(*command("--batch-timeout", "0.1"))

    assert run.exit_code == 1
    assert run.statuses == {"shop:unit": "passed", "shop:contract": "timeout", "shop:e2e": "passed"}
    assert run.outcomes["test_stalls"] == "error"
    assert re.search(r'test_2.py", line \d+ in test_stalls', run.stdout)
    assert stalling.survivors() == []
    assert_resumes(stalling, command)


@pytest.mark.slow
def test_a_projects_timeout_holds_for_a_conftest_that_never_returns(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\ntimeout = 0.06')
    workspace.write("tests/conftest.py", "import signal, time\nsignal.signal(2, signal.SIG_IGN)\ntime.sleep(999)")
    workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test")

    assert run.statuses == {"shop:unit": "timeout"} and 'conftest.py", line 3' in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_winds_the_run_down_with_one_teardown_and_it_can_be_resumed(stalling, front_end, number):
    started = stalling.start(*FRONT_ENDS[front_end]())
    stalled(stalling)

    # A terminal sends Ctrl+C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(started.process.pid, number)
    run = started.wait()

    assert run.exit_code == 128 + number
    assert run.statuses == {"shop:unit": "passed", "shop:contract": "interrupted", "shop:e2e": "pending"}
    assert run.outcomes["test_before"] == "passed" and "error" in run.outcomes.values()
    assert stalling.read(".tiercel/torn-down") == "x"
    assert stalling.survivors() == []
    assert not (stalling.root / "coverage/lcov.info").exists()
    assert_resumes(stalling, FRONT_ENDS[front_end])


def test_a_second_ctrl_c_kills(workspace):
    workspace.add_test(
        "shop:unit",
        "signal.signal(2, lambda *_: Path('heard').touch()); Path('here').touch(); time.sleep(999)",
    )
    started = workspace.start("tiercel", "test")
    wait_until((workspace.root / "here").exists)

    started.process.send_signal(signal.SIGINT)
    wait_until((workspace.root / "heard").exists)
    started.process.send_signal(signal.SIGINT)

    assert started.wait(8).exit_code == 130


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["test process", "warm parent", "keeper", "runner"])
def test_a_kill_leaves_no_process_and_valid_junit_and_can_be_resumed(stalling, victim):
    started = stalling.start("tiercel", "test", "shop")
    tester = psutil.Process(stalled(stalling))
    temp = Path(tester.environ()["TMPDIR"])

    dict(zip(["test process", "warm parent", "keeper", "runner"], [tester, *tester.parents()], strict=False))[
        victim
    ].kill()
    run = started.wait()

    if victim == "runner":
        wait_until(lambda: not stalling.survivors(), 10)
    else:
        assert (run.exit_code, run.statuses["shop:contract"], run.statuses["shop:e2e"]) == (
            1,
            "killed",
            "passed",
        )
    assert stalling.survivors() == [] and not temp.exists()
    assert "error" in run.outcomes.values()
    assert_resumes(stalling, FRONT_ENDS["cli"])


@pytest.mark.slow
def test_resume_refuses_changed_code_another_selection_and_no_run(stalling):
    assert stalling.tiercel("test", "--resume").is_refusal("no run to resume")
    started = stalling.start("tiercel", "test", "shop")
    stalled(stalling)
    assert stalling.tiercel("test", "--resume").is_refusal("still going")
    started.process.terminate()
    started.wait()

    assert stalling.tiercel("test", "unit", "--resume").is_refusal('was of "shop"')
    stalling.write("src/shop/__init__.py", stalling.read("src/shop/__init__.py").replace("10", "11"))
    assert stalling.tiercel("test", "--resume").is_refusal("src/shop/__init__.py")


@pytest.mark.slow
def test_a_daemon_that_holds_stdout_neither_hangs_the_run_nor_outlives_its_batch(workspace):
    workspace.add_test("shop:unit", "subprocess.run('setsid env -i sleep 999 & echo $! > pid', shell=True)", DAEMON)
    workspace.add_test("shop:e2e", "assert not Path('/proc', Path('pid').read_text().strip()).exists()")

    assert workspace.tiercel("test", "--", "-s").exit_code == 0


def test_a_failed_write_is_a_clear_error_and_leaves_the_last_report(workspace):
    workspace.write("src/shop/big.py", "x = 1\n" * 4000)
    workspace.add_test("shop:unit", "pass")
    workspace.tiercel("test")
    report = workspace.contents("coverage/all")

    for limit in (100, 200_000):
        run = workspace.tiercel(
            "test", preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        )

        assert run.exit_code in (1, 2) and "File too large" in run.text
        assert workspace.contents("coverage/all") == report
        assert not list(workspace.root.glob("coverage/.tiercel*"))


def test_a_git_hooks_variables_do_not_reach_the_tests(workspace):
    workspace.add_test("shop:unit", "assert not {'GIT_DIR', 'GIT_INDEX_FILE'} & set(os.environ)")

    assert workspace.tiercel("test", env={"GIT_DIR": ".git", "GIT_INDEX_FILE": "index"}).exit_code == 0


def test_a_reader_that_leaves_does_not_break_the_run(workspace):
    workspace.add_test("shop:unit", "time.sleep(0.2)")
    started = workspace.start("tiercel", "test")

    started.process.stdout.close()

    assert started.process.wait(60) == 0
    assert workspace.report()["verdict"] == "passed"
