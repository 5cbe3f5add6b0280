"""Every project finds an external service clean, whatever was left in it before the run."""

import signal

import pytest

from support.services.manual import messages, requiring
from support.workspace import wait_until

QUICK = ("--env", "current", "--no-coverage")
DB = """
[tool.tiercel.services.db]
ready = ["true"]
reset = ["rm", "-f", "rows"]
"""
FINDS_IT_CLEAN = "assert not Path('rows').exists(); Path('rows').touch()"


@pytest.fixture
def dirty(workspace):
    workspace.write("rows")
    workspace.add_test("shop:unit", FINDS_IT_CLEAN)
    return workspace


def test_an_external_service_is_reset_before_what_requires_it_starts_and_a_new_one_keeps_its_seed(dirty):
    dirty.table(DB)
    dirty.table("""
        [tool.tiercel.services.api]
        requires = ["db"]
        setup = [["test", "!", "-e", "rows"], ["touch", "seed"]]
        command = ["sleep", "60"]
        ready = ["true"]
        reset = ["rm", "seed"]
    """)
    dirty.add_test("shop:unit", "assert Path('seed').exists()")
    requiring(dirty, "api", "shop:unit")

    assert dirty.tiercel("test", *QUICK).last_line.startswith("2 passed, 0 failed")


def test_a_first_reset_that_fails_is_an_error_and_no_test_runs(dirty):
    dirty.table(DB.replace('"rm", "-f", "rows"', '"sh", "-c", "echo table is locked; exit 3"'))
    requiring(dirty, "db", "shop:unit")

    run = dirty.tiercel("test", "--json", *QUICK)

    assert (run.exit_code, run.statuses, run.json["cases"]["total"]) == (1, {"shop:unit": "error"}, 0)
    assert "db could not be reset" in messages(run)["shop:unit"] and "table is locked" in run.stderr


@pytest.mark.slow
def test_it_is_reset_in_a_resumed_run_in_each_shard_and_under_doit(dirty):
    dirty.table(DB)
    dirty.add_test("shop:e2e", f"{FINDS_IT_CLEAN}; time.sleep(float(os.environ.get('LINGER', 0)))")
    requiring(dirty, "db", "shop:unit", "shop:e2e")
    dirty.write("dodo.py", "from tiercel.doit import *")

    (dirty.root / "rows").unlink()
    started = dirty.start("tiercel", "test", "e2e", *QUICK, env={"LINGER": "60"})
    wait_until((dirty.root / "rows").exists)
    started.process.send_signal(signal.SIGINT)
    assert started.wait().statuses == {"shop:e2e": "interrupted"}

    assert dirty.tiercel("test", "e2e", "--resume", *QUICK).last_line.startswith("1 passed, 0 failed")
    for shard in ("1/2", "2/2"):
        assert dirty.tiercel("test", "--shard", shard, *QUICK).last_line.startswith("1 passed, 0 failed")
    assert dirty.run("doit", "test:all", "--env", "current").exit_code == 0


@pytest.mark.slow
def test_it_is_reset_after_another_run_used_it_between_two_projects(dirty):
    dirty.table(DB)
    between = "subprocess.run(['tiercel', 'test', 'unit', '--env', 'current', '--no-coverage'], check=True)"
    dirty.add_test("shop:integration", between)
    dirty.add_test("shop:e2e", FINDS_IT_CLEAN)
    requiring(dirty, "db", "shop:unit", "shop:e2e")

    assert dirty.tiercel("test", *QUICK).last_line.startswith("3 passed, 0 failed")
