"""The children of a test are as they would be under plain pytest, and no test outlives Tiercel."""

import sys

import psutil
import pytest

from support.workspace import wait_until

IN_C = """
    import hashlib, multiprocessing
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    child = context.Process(target=lambda: (ready.set(), hashlib.pbkdf2_hmac("sha256", b"x", b"y", 2 * 10**9)))
    child.start(); ready.wait(); time.sleep(0.1)
    child.terminate(); child.join(60)
    code = child.exitcode
    child.kill()
    assert code == -signal.SIGTERM
"""
HANDLERS = """
    shown = "import signal; print([signal.getsignal(number) for number in signal.valid_signals()])"
    measured, bare = (subprocess.check_output([sys.executable, *flags, "-c", shown]) for flags in ([], ["-S"]))
    assert measured == bare
"""
PAUSES = """
    waits = "import signal, sys; signal.signal(15, lambda *_: sys.exit(7)); print(); signal.pause()"
    child = subprocess.Popen([sys.executable, "-uc", waits], stdout=-1)
    child.stdout.readline(); time.sleep(0.1); child.terminate()
    assert child.wait() == 7
"""


def test_a_child_has_its_default_handlers_and_sigterm_ends_it_in_c_code(workspace):
    workspace.add_test("shop:unit", IN_C, HANDLERS, PAUSES)

    assert workspace.tiercel("test").last_line == "3 passed, 0 failed, 0 skipped"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a keeper")
@pytest.mark.parametrize("what", ["test", "task"])
def test_nothing_outlives_a_kill_of_the_runner_and_its_keeper_together(workspace, what):
    workspace.add_test("shop:unit", "subprocess.Popen(['sleep', '99']); Path('began').touch(); time.sleep(99)")
    workspace.add_test("shop:unit", "pass")
    workspace.add_task("wait", "sleep 99 & touch began; sleep 99")
    started = workspace.start("tiercel", *(["test"] if what == "test" else ["run", "wait"]))
    wait_until((workspace.root / "began").exists)

    runner = psutil.Process(started.process.pid)
    helpers = [runner, *runner.children()]
    for action in ("suspend", "kill"):  # so that neither gets to clean up after the other
        for process in helpers:
            getattr(process, action)()

    started.wait()
    assert wait_until(lambda: not workspace.survivors())
