import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.services.manual import COUNTER, example, messages, requiring, with_counter
from support.workspace import Workspace, wait_until

FIRST_CALLER = "from ask import ask; assert ask('hi') == '1'; time.sleep(0.3); assert ask('hi') == '2'"
WAITS = "Path('waiting').touch(); time.sleep(60)"


def starts(workspace):
    return [line.split() for line in workspace.read("starts").splitlines()]


@pytest.mark.slow
def test_projects_take_turns_with_one_service_that_is_reset_between_them(workspace):
    with_counter(workspace)
    workspace.table("[tool.tiercel.footprints.ci]\nbatches = 3")
    for project in ("shop:unit", "bank:unit"):
        workspace.add_test(project, FIRST_CALLER)
        requiring(workspace, "counter", project)
    workspace.add_test("shop:e2e", "assert 'COUNTER_PORT' not in os.environ")

    run = workspace.tiercel("test", "--footprint", "ci")

    assert run.exit_code == 0
    ((_, folder, prefix),) = starts(workspace)
    assert not Path(folder).exists()
    assert Path(prefix).is_relative_to(workspace.root / ".tiercel/envs")

    again = workspace.tiercel("test", "shop:unit", "--json", "--footprint", "ci")
    assert (again.json["cases"]["passed"], again.json["cases"]["cached"]) == (1, 0)
    assert workspace.tiercel("test", "e2e").exit_code == 0
    assert len(starts(workspace)) == 2


@pytest.fixture(scope="module")
def failures(shop_root):
    """What a run leaves in which a service fails in each way that it can."""
    workspace = Workspace(shop_root).as_shop()
    with_counter(workspace)
    sleeps = '["python", "-c", "import time; print(\'still warming\'); time.sleep(60)"]'
    services = {
        "missing": 'command = ["no-such-server", "{port}"]',
        "slow": f"command = {sleeps}\ntimeout = 1.5",
        "daemon": 'command = ["sh", "-c", "sleep 60 &"]',
        "unset": 'command = ["true"]\nsecrets = ["NOT_SET_ANYWHERE"]',
        "unbuilt": 'command = ["true"]\nsetup = [["sh", "-c", "echo no room; exit 3"]]',
    }
    for name, keys in services.items():
        workspace.table(f'[tool.tiercel.services.{name}]\nready = "{{port}}"\n{keys}')
        workspace.add_test(f"{name}:unit", "pass")
        requiring(workspace, name, f"{name}:unit")
    workspace.add_test("shop:unit", "from ask import ask; ask('die'); time.sleep(60)")
    workspace.add_test("shop:integration", "pass")
    requiring(workspace, "counter", "shop:unit", "shop:integration")
    workspace.add_test("shop:e2e", "pass")

    run = workspace.tiercel("test", "--json", "--no-coverage")
    assert workspace.end_survivors() == []
    return SimpleNamespace(run=run, statuses=run.statuses, junit=(run.folder / "junit.xml").read_text())


def test_a_service_that_fails_is_an_error_of_its_projects_alone(failures):
    assert failures.run.exit_code == 1
    assert {project: status for project, status in failures.statuses.items() if status != "error"} == {
        "shop:e2e": "passed"
    }


@pytest.mark.parametrize(
    ("project", "words"),
    [
        ("missing:unit", "`no-such-server` exited with code 127"),
        ("slow:unit", "not ready after 1.5 s: Connection refused"),
        ("daemon:unit", "must stay in the foreground"),
        ("unset:unit", "needs the secret NOT_SET_ANYWHERE"),
        ("unbuilt:unit", "could not be set up"),
        ("shop:integration", "counter exited with code 1 in the middle of the run"),
    ],
)
def test_the_error_says_how_the_service_failed(failures, project, words):
    assert words in messages(failures.run)[project]


@pytest.mark.parametrize(
    "tail", ["no-such-server could not be started", "still warming", "no room", "counter met its end"]
)
def test_the_error_shows_the_end_of_the_services_log(failures, tail):
    assert f"| {tail}" in failures.run.stderr.replace("|  ", "| ") and tail in failures.junit


def test_a_service_that_the_last_test_kills_or_that_cannot_be_reset_is_an_error(workspace):
    with_counter(workspace)
    workspace.table(COUNTER.replace("counter]", "dirty]").replace("ask.ask('reset')", "exit('still dirty')"))
    wrapped = '["sh", "-c", "python counter.py {port}; sleep 60"]'
    workspace.table(COUNTER.replace("counter]", "wrapped]").replace('["python", "counter.py", "{port}"]', wrapped))
    kills = "os.kill(int(Path('starts').read_text().splitlines()[-1].split()[0]), 9); time.sleep(0.1)"
    for service, project in (("wrapped", "shop:integration"), ("counter", "shop:e2e")):
        workspace.add_test(project, kills)
        requiring(workspace, service, project)
    for project in ("shop:unit", "shop:contract"):
        workspace.add_test(project, "pass")
        requiring(workspace, "dirty", project)

    run = workspace.tiercel("test", "--json", "--no-coverage")

    assert list(run.statuses.values()) == ["passed", "error", "error", "error"]
    assert "wrapped no longer answers" in messages(run)["shop:integration"]
    assert "could not be reset" in messages(run)["shop:contract"] and "still dirty" in run.stderr
    assert "counter was ended by SIGKILL" in run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_run_that_is_stopped(workspace, number):
    with_counter(workspace)
    workspace.add_test("shop:unit", WAITS)
    requiring(workspace, "counter", "shop:unit")
    started = workspace.start("tiercel", "test", "--no-coverage")
    wait_until((workspace.root / "waiting").exists)

    started.process.send_signal(number)

    assert started.wait().exit_code == (130 if number == signal.SIGINT else -9)
    assert number == signal.SIGKILL or not workspace.survivors()
    wait_until(lambda: not workspace.survivors() and not Path(starts(workspace)[0][1]).exists())
    assert (workspace.root / "farewell").exists()


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_a_service(workspace):
    workspace.table('[tool.tiercel.services.slow]\ncommand = ["sh", "-c", "touch waiting; sleep 60"]\nready = "{port}"')
    workspace.add_test("shop:unit", "pass")
    requiring(workspace, "slow", "shop:unit")
    started = workspace.start("tiercel", "test", "--no-coverage")
    wait_until((workspace.root / "waiting").exists)

    started.process.send_signal(signal.SIGINT)

    run = started.wait(30)
    assert (run.exit_code, run.statuses) == (130, {"shop:unit": "interrupted"})


@pytest.mark.slow
def test_a_delegate_gets_a_service_with_the_one_that_it_requires_and_a_domains_virtualenv(workspace):
    with_counter(workspace, COUNTER + 'domain = "shop"')
    workspace.add_test("shop:unit", "pass")
    workspace.table("""
        [tool.tiercel.services.front]
        requires = ["counter"]
        setup = [["touch", "{dir}/{COUNTER_PORT}"]]
        command = ["sleep", "60"]
        ready = ["test", "-e", "{dir}/{COUNTER_PORT}"]
        env = { FRONT = "{port}" }
        [tool.tiercel.projects."web:e2e"]
        requires = ["front"]
        delegate.command = ["sh", "-c", '''
          test "$FRONT" -ne "$COUNTER_PORT" && echo '<testsuite><testcase name="a"/></testsuite>' > {junit}''']
    """)

    assert workspace.tiercel("test", "web", "--no-coverage").exit_code == 0
    assert Path(starts(workspace)[0][2]).is_relative_to(workspace.root / ".tiercel/envs")


@pytest.fixture
def external(workspace):
    """The port of a counter that this test has started."""
    with_counter(workspace, "")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "counter.py", str(port)], cwd=workspace.root, env={"TMPDIR": "-"}
    ) as counter:
        yield port
        counter.kill()


@pytest.mark.slow
def test_two_runs_take_turns_with_an_external_service_and_notice_its_end(workspace, external):
    workspace.table(
        example("services.md", "External services").replace("6379", str(external)).replace("CACHE", "COUNTER")
    )
    workspace.table('reset = ["python", "-c", "import ask; ask.ask(\'reset\')"]')
    holds = "; Path('held').touch()\nwhile not Path('waits').exists(): time.sleep(0.05)"
    workspace.add_test("shop:unit", FIRST_CALLER + holds)
    workspace.add_test("shop:e2e", "from ask import ask; ask('die'); time.sleep(0.3)")
    requiring(workspace, "cache", "shop:unit", "shop:e2e")

    both = [workspace.start("tiercel", "test", "unit", "--no-coverage")]
    wait_until((workspace.root / "held").exists)
    both.append(workspace.start("tiercel", "test", "unit", "--no-coverage", "--json"))
    assert any("waits for another run" in line for line in both[1].process.stderr)
    workspace.write("waits")

    assert [started.wait().exit_code for started in both] == [0, 0]
    assert "cache no longer answers" in messages(workspace.tiercel("test", "e2e", "--json"))["shop:e2e"]


@pytest.mark.slow
def test_a_service_is_not_started_on_a_port_that_is_taken(workspace, external):
    workspace.table(COUNTER.replace("{port}", str(external)))
    workspace.add_test("shop:unit", "pass")
    requiring(workspace, "counter", "shop:unit")

    assert "already listens" in messages(workspace.tiercel("test", "--json"))["shop:unit"]


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [False, True])
def test_two_runs_at_once_each_get_their_own_service(workspace, fixed):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with_counter(workspace, COUNTER.replace("{port}", port) if fixed else COUNTER)
    workspace.add_test("shop:unit", FIRST_CALLER + "; time.sleep(1)")
    requiring(workspace, "counter", "shop:unit")

    both = [workspace.start("tiercel", "test", "--no-coverage") for _ in range(2)]

    assert [started.wait().exit_code for started in both] == [0, 0]
    assert len(starts(workspace)) == 2


@pytest.mark.slow
def test_a_service_is_stopped_at_its_share_of_memory(workspace):
    with_counter(workspace)
    workspace.table('[tool.tiercel.footprints.safe]\nmemory = "120MiB"')
    workspace.add_test("shop:unit", "from ask import ask; ask('grow'); time.sleep(60)")
    requiring(workspace, "counter", "shop:unit")

    run = workspace.tiercel("test", "--no-coverage")

    assert run.statuses == {"shop:unit": "error"} and "The service counter was stopped at" in run.text
