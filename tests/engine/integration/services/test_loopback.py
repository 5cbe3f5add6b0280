"""No test here could send anything, even with a broken guard: each raises the audit event itself, or gives a closed
socket a port that is no number, which Python refuses before it looks at the host."""

import pytest

from support.services.manual import example

TESTS = """
import multiprocessing, socket, threading
from contextlib import suppress

REACH = "import socket, sys; sys.audit('socket.connect', socket.socket(), ('elsewhere.invalid', 80))"

def swallowed():
    with suppress(OSError):
        exec(REACH)

def test_raises():
    exec(REACH)

def test_swallows():
    swallowed()

@pytest.mark.xfail
def test_expects_to_fail():
    exec(REACH)

@pytest.mark.parametrize("event", ["getaddrinfo", "gethostbyname", "gethostbyaddr"])
def test_looks_up(event):
    with pytest.raises(OSError):
        sys.audit(f"socket.{event}", "elsewhere.invalid")

def test_is_stopped_before_python_resolves_the_name():
    (closed := socket.socket()).close()
    with suppress(OSError, TypeError):
        closed.connect(("elsewhere.invalid", "no port"))

def test_in_a_child():
    subprocess.run([sys.executable, "-c", REACH], capture_output=True)

@pytest.mark.parametrize("kind", [threading.Thread, multiprocessing.get_context("fork").Process])
def test_beside(kind):
    (beside := kind(target=swallowed)).start()
    beside.join()

def test_stays_home(tmp_path):
    assert "ftp_proxy" not in os.environ
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        socket.create_connection(server.getsockname()).close()
        local.bind(str(tmp_path / "s"))
        sys.audit("socket.getaddrinfo", "localhost")
        for host in ("localhost", "::1", "::ffff:127.0.0.1", "127.0.0.2"):
            sys.audit("socket.connect", server, (host, 80))
"""


@pytest.mark.parametrize(
    "options", [["--no-coverage", "--no-capture"], pytest.param(["--footprint", "balanced"], marks=pytest.mark.slow)]
)
def test_each_attempt_to_leave_the_host_fails_its_test(workspace, options):
    workspace.table(example("services.md", "Loopback only") + 'isolation = "project"')
    workspace.add_file("shop:unit", TESTS)

    run = workspace.tiercel("test", *options, env={"ftp_proxy": "unused"})

    assert {name for name, outcome in run.outcomes.items() if outcome != "failure"} == {"test_stays_home"}
    assert run.last_line.startswith("1 passed, 10 failed")
    assert 'It tried to reach elsewhere.invalid on port 80, but its project has network = "loopback".' in run.text


def test_an_attempt_on_import_fails_the_project_and_other_projects_are_free(workspace):
    workspace.table(example("services.md", "Loopback only"))
    on_import = TESTS.partition("def test_raises")[0] + "swallowed()\ndef test_a(): pass"
    for project in ("shop:unit", "shop:contract"):
        workspace.add_file(project, on_import)
    workspace.add_file("shop:unit", on_import.replace("def test_a(): pass", ""))

    run = workspace.tiercel("test")

    assert run.statuses == {"shop:unit": "failed", "shop:contract": "passed"}
    assert "Outside any test it tried to reach elsewhere.invalid" in run.text
