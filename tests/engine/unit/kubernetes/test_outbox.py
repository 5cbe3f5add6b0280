import signal
import threading
import time

import pytest

from tiercel.kubernetes.outbox import Outbox
from tiercel.kubernetes.pods import PodResult


@pytest.fixture(autouse=True)
def _handler_restored():
    before = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.mark.slow
def test_if_nobody_comes_results_are_held_while_the_tests_run_and_a_while_longer(tmp_path):
    outbox, running = Outbox(tmp_path), threading.Event()

    def tests():
        with outbox.filling():
            running.set()
            time.sleep(2)

    thread = threading.Thread(target=tests)
    thread.start()
    running.wait()

    outbox.hold(0.5)

    assert not thread.is_alive()


@pytest.mark.parametrize(
    ("code", "status", "told"), [(0, "passed", False), (1, "failed", False), (1, "passed", True), (137, "failed", True)]
)
def test_a_pods_failure_that_its_results_do_not_explain_is_a_fault(tmp_path, code, status, told):
    fields = '"run": "r", "selector": [], "folder": ".", "footprint": "safe", "options": {}'
    (tmp_path / "manifest.json").write_text(f'{{{fields}, "batches": [{{"status": "{status}"}}]}}')

    assert bool(PodResult("pod", tmp_path, code).fault) is told
