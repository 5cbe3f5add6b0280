"""`--watch`, as a real process."""

import json
import signal
import time
from contextlib import contextmanager

import pytest

from support.changes.monorepo import append, monorepo
from support.workspace import wait_until

QUIET = 0.7


class Watcher:
    """Its output goes to files in the workspace, which must not wake it either."""

    def __init__(self, workspace, arguments, errors, command):
        self._workspace, self._taken = workspace, 0
        command = f"exec tiercel {command} --watch --json {arguments} >out.log 2> {errors}"
        self.started = workspace.start("bash", "-c", command)
        wait_until((workspace.root / "err.log").exists)

    @property
    def text(self):
        return self._workspace.read("err.log")

    @property
    def results(self):
        return [json.loads(line) for line in self._workspace.read("out.log").splitlines()]

    def next_run(self):
        """The statuses of the last run that started, once one more has ended."""
        self._taken += 1
        wait_until(lambda: self.text.count("Ctrl+C ends it") >= self._taken)
        return {batch["project"]: batch["status"] for batch in self.results[-1]["batches"]}

    def tasks_that_ran(self):
        return {task["name"]: task["status"] for task in self.results[-1]["tasks"] if not task["cached"]}

    def is_at_rest(self):
        time.sleep(QUIET)
        return self.text.count("Ctrl+C ends it") == self._taken and "Saved" not in self.text.rpartition("Watching")[2]

    def end(self, number):
        self.started.process.send_signal(number)
        return self.started.wait().exit_code


@contextmanager
def watching(workspace, arguments="--no-coverage", errors="err.log", command="test"):
    watcher = Watcher(workspace, arguments, errors, command)
    try:
        yield watcher
    finally:
        watcher.started.process.kill()
        print(watcher.text[-6000:])
    assert "Traceback (most recent call last)" not in watcher.text.replace("| Traceback", "")


@pytest.mark.slow
def test_it_reruns_what_a_save_affects_through_errors_and_ends_on_ctrl_c(workspace):
    repo = monorepo(workspace)
    repo.table('[[tool.tiercel.impact]]\npaths = ["*.md"]\nselects = []')
    table, mail = repo.read("pyproject.toml"), repo.read("src/mail/__init__.py")
    everything = {"shop:unit": "passed", "mail:unit": "passed", "shop:e2e": "passed"}

    with watching(repo, "shop,mail --junit result.xml") as watcher:
        assert watcher.next_run() == everything
        assert watcher.is_at_rest()

        repo.write("README.md", "Words")
        wait_until(lambda: "README.md: no selected test is affected" in watcher.text)

        repo.write("src/mail/__init__.py", "def name(:\n")
        assert watcher.next_run() == {"shop:unit": "passed", "mail:unit": "failed"}

        repo.write("pyproject.toml", table + "broken = [")
        watcher.next_run()
        assert "is not valid TOML" in watcher.text and len(watcher.results) == 2

        repo.write("src/mail/__init__.py", mail)
        repo.write("pyproject.toml", table)
        assert watcher.next_run() == everything
        assert watcher.end(signal.SIGINT) == 130


def test_a_save_during_a_run_is_run_next_and_a_signal_winds_a_run_down(workspace, tmp_path):
    workspace.add_file(
        "shop:integration",
        f"""
        from shop import checkout

        def test_held():
            Path("{tmp_path}/began").touch()
            try:
                while not Path("{tmp_path}/go").exists():
                    time.sleep(0.02)
            finally:
                Path("{tmp_path}/began").unlink()
            assert checkout() == "paid"
        """,
    )
    with watching(workspace) as watcher:
        wait_until((tmp_path / "began").exists)
        workspace.write("src/shop/__init__.py", "def checkout():\n    return 'owed'\n")
        (tmp_path / "go").touch()
        watcher.next_run()
        assert watcher.next_run() == {"shop:integration": "failed"}
        assert watcher.results[0]["cases"]["passed"] == 1

        (tmp_path / "go").unlink()
        append(workspace, "src/shop/__init__.py")
        wait_until((tmp_path / "began").exists)
        assert watcher.end(signal.SIGINT) == 130
        assert watcher.results[-1]["result"] == "interrupted" and not (tmp_path / "began").exists()


@pytest.mark.slow
def test_what_tests_write_makes_no_loop_and_a_failure_is_not_forgotten(workspace):
    repo = monorepo(workspace)
    repo.write("tests/shop/e2e/log.txt")
    repo.add_test(
        "shop:e2e",
        """
        stamp = str(time.time_ns())
        for name in ("tests/shop/e2e/log.txt", f"tests/shop/e2e/{stamp}.png", f"{stamp}.log", "src/shop/a.so"):
            Path(name).write_text(stamp)
        Path("src/shop/fleeting.py").touch()
        Path("src/shop/fleeting.py").unlink()
        assert False
        """,
    )
    repo.commit()

    with watching(repo, "shop:e2e,mail --no-coverage", errors=">(cat >err.log)") as watcher:
        watcher.next_run()
        watcher.next_run()
        assert watcher.is_at_rest()
        assert "Ignoring tests/shop/e2e/log.txt" in watcher.text

        append(repo, "src/mail/__init__.py")
        assert watcher.next_run() == {"mail:unit": "passed", "shop:e2e": "failed"}
        assert watcher.is_at_rest()
        assert watcher.end(signal.SIGTERM) == 143


@pytest.mark.slow
def test_it_follows_a_tasks_inputs_to_the_tests_and_rests_though_the_outputs_always_differ(workspace):
    workspace.table('needs = ["gen"]\n[[tool.tiercel.impact]]\npaths = ["*.md", "*.txt", "*.local"]\nselects = []')
    script = 'echo "RATE = $(cat rate.txt)$(cat rate.local)  # $$" | tee src/shop/gen/$$.py > src/shop/rate.py'
    workspace.add_task("gen", script, outputs=["src/shop/gen/", "src/shop/rate.py"])
    workspace.add_test("shop:e2e", "from shop.rate import RATE; assert RATE == 7")
    workspace.add_file("bank:e2e", "def test(): pass")
    workspace.write("rate.txt", "7")
    workspace.write("src/shop/rate.py", "RATE = 7")
    workspace.commit()
    workspace.write(".gitignore", workspace.read(".gitignore") + "*.local\n")
    workspace.write("rate.local")

    with watching(workspace, "--no-coverage --env current") as watcher:
        assert watcher.next_run() == {"shop:e2e": "passed", "bank:e2e": "passed"} and watcher.is_at_rest()

        workspace.write("README.md", "Words")
        wait_until(lambda: "README.md: no selected test is affected" in watcher.text)

        workspace.write("rate.txt", "8")
        assert watcher.next_run() == {"shop:e2e": "failed"} and watcher.is_at_rest()

        workspace.write("rate.local", "-1")
        assert watcher.next_run() == {"shop:e2e": "passed"} and watcher.is_at_rest()
        assert watcher.end(signal.SIGINT) == 130


@pytest.mark.slow
def test_it_runs_tasks_again_through_a_failure_and_a_save_during_a_run(workspace, tmp_path):
    gate = tmp_path / "gate"
    workspace.add_task("join", "cat parts/* > joined; ! grep bad joined", outputs=["joined"])
    script = f"cp joined stamped; echo $$ >> stamped; while test -e {gate}; do touch {gate}.met; sleep 0.02; done"
    workspace.add_task("stamp", script, needs=["join"], outputs=["stamped"], cache="inputs", inputs=["joined"])
    workspace.write("parts/a", "a\n")
    workspace.commit()

    with watching(workspace, "stamp", command="run") as watcher:
        assert watcher.next_run() == {} and watcher.is_at_rest()
        append(workspace, "src/shop/__init__.py")
        wait_until(lambda: "no selected task is affected" in watcher.text)

        workspace.write("parts/a", "bad\n")
        watcher.next_run()
        assert watcher.tasks_that_ran() == {"join": "failed", "stamp": "blocked"} and watcher.is_at_rest()

        gate.touch()
        workspace.write("parts/a", "b\n")
        wait_until(gate.with_suffix(".met").exists)
        workspace.write("parts/new", "c\n")
        gate.unlink()
        watcher.next_run(), watcher.next_run()
        assert workspace.read("stamped").startswith("b\nc\n") and watcher.is_at_rest()
        assert watcher.end(signal.SIGINT) == 130
