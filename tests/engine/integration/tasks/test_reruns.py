"""`--failed` and `--resume` after a run in which tasks failed, or blocked projects."""

import pytest

from support.shards.checkouts import HERE

DIES = "os.environ.get('DIE') and os._exit(9)"


def tiercel_test(workspace, *arguments, **variables):
    return workspace.tiercel("test", "--json", *HERE, *arguments, env=variables)


@pytest.fixture
def shop(workspace):
    """The variable RATE decides whether the task passes, and what it writes. No snapshot can see that."""
    workspace.table('needs = ["gen"]')
    script = 'test -n "$RATE"; echo "RATE = 7" > src/shop/gen.py; echo $RATE > rate.bin'
    workspace.add_task("gen", script, outputs=["src/shop/gen.py", "rate.bin"], pass_env=["RATE"])
    workspace.add_test("shop:unit", "from shop.gen import RATE; assert RATE == int(Path('rate.bin').read_text())")
    workspace.add_test("bank:e2e", DIES)
    workspace.commit()
    workspace.write(".gitignore", workspace.read(".gitignore") + "gen.py\n*.bin\n")
    return workspace


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--fail-fast"]], ids=str)
def test_failed_runs_the_projects_that_a_task_kept_from_running(shop, flags):
    assert tiercel_test(shop, "shop", *flags).exit_code == 1

    assert tiercel_test(shop, "--failed").tasks == {"gen": "failed"}
    assert tiercel_test(shop, "--failed", RATE="7").statuses == {"shop:unit": "passed"}
    assert "No failure is left" in tiercel_test(shop, "--failed").text


@pytest.mark.slow
def test_resume_runs_the_failed_task_and_measures_what_it_then_makes(shop):
    assert tiercel_test(shop).statuses == {"shop:unit": "blocked", "bank:e2e": "passed"}
    assert tiercel_test(shop, "--resume").exit_code == 1

    run = tiercel_test(shop, "--resume", RATE="7")

    assert run.exit_code == 0 and "1 of 2 batches stand" in run.text
    assert shop.coverage("src/shop/gen.py")["executed_lines"] == [1]
    assert "2 of 2 batches stand" in tiercel_test(shop, "--resume", RATE="7").text


@pytest.mark.slow
def test_resume_keeps_no_result_that_saw_other_outputs(shop):
    assert tiercel_test(shop, RATE="7", DIE="1").statuses["shop:unit"] == "passed"

    for _ in range(2):
        refused = tiercel_test(shop, "--resume", RATE="8")
        assert refused.exit_code == 2 and "The outputs of gen changed since the last run" in refused.stderr

    assert tiercel_test(shop, "--resume").exit_code == 1  # the task fails, and nothing says what it made any more
    assert tiercel_test(shop, "--resume", RATE="8").statuses == {"shop:unit": "failed", "bank:e2e": "passed"}


@pytest.mark.slow
def test_resume_does_not_take_a_failed_project_or_a_lost_task_for_passed(workspace):
    workspace.table('[tool.tiercel.projects."shop:e2e"]\nneeds = ["stage"]')
    workspace.add_task("stage", "touch staged; false", needs=["shop:unit"], cache=False)
    workspace.add_test("shop:unit", "assert 'BAD' not in os.environ")
    workspace.add_test("shop:e2e", "pass")

    tiercel_test(workspace, BAD="1")
    assert tiercel_test(workspace, "--resume", BAD="1").tasks == {"stage": "blocked"}
    assert not (workspace.root / "staged").exists()

    assert workspace.run_tasks("stage", *HERE).statuses == {"shop:unit": "passed"}
    refused = tiercel_test(workspace, "--resume")
    assert refused.exit_code == 2 and "also to run the task stage" in refused.stderr
