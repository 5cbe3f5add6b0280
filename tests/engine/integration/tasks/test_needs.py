"""Tasks in the graph: what runs, in which order, and what a failure blocks."""

import signal
import sys

import pytest

from support.services.manual import COUNTER, requiring, with_counter
from support.workspace import wait_until

JUNIT = """echo '<testsuite><testcase name="one"/></testsuite>' > "$TIERCEL_JUNIT\""""


def shop_needs(workspace, *names):
    workspace.table(f"needs = {list(names)}")  # the domain's is the last table


def messages(run):
    return [failure["message"] for failure in run.json["failures"]]


def test_a_failed_task_blocks_what_needs_it_and_nothing_else(workspace):
    shop_needs(workspace, "wheel")
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("bank:unit", "pass")
    workspace.add_task("proto", "echo broken schema; exit 3")
    workspace.add_task("wheel", "touch built", needs=["proto"])
    workspace.add_task("unneeded", "touch built")

    run = workspace.tiercel("test", "--json", "--junit", "junit.xml")

    assert run.exit_code == 1
    assert run.tasks == {"proto": "failed", "wheel": "blocked"}
    assert run.statuses == {"shop:unit": "blocked", "bank:unit": "passed"}
    assert "The task proto failed" in messages(run)[0]
    assert "broken schema" in run.stderr and "broken schema" in workspace.read("junit.xml")
    assert not (workspace.root / "built").exists()


def test_tests_measure_a_generated_module_and_rerun_only_if_it_comes_out_differently(workspace):
    shop_needs(workspace, "gen")
    workspace.write("rate.txt", "# per cent\n7\n")
    workspace.add_task("gen", "echo RATE = $(tail -1 rate.txt) > src/shop/gen.py", outputs=["src/shop/gen.py"])
    workspace.add_test("shop:unit", "from shop.gen import RATE; assert RATE == 7")

    assert workspace.tiercel("test").exit_code == 0
    assert workspace.coverage("src/shop/gen.py")["executed_lines"] == [1]

    workspace.write("rate.txt", "# in hundredths\n7\n")
    same = workspace.tiercel("test", "--json")
    assert (same.tasks, same.json["cases"]["cached"]) == ({"gen": "ran"}, 1)

    workspace.write("rate.txt", "# in hundredths\n8\n")
    assert workspace.tiercel("test").statuses == {"shop:unit": "failed"}


@pytest.mark.slow
def test_a_task_that_needs_tests_runs_only_after_they_pass(workspace):
    test = workspace.add_test("shop:unit", "Path('tested').touch()")
    workspace.add_test("shop:e2e", "assert False")
    workspace.add_task("pack", "cat tested", needs=["shop:unit"])

    passed = workspace.run_tasks("pack")
    assert (passed.exit_code, passed.tasks, passed.statuses) == (0, {"pack": "ran"}, {"shop:unit": "passed"})

    test.write_text("def test_a(): assert False")
    failed = workspace.run_tasks("pack")
    assert (failed.exit_code, failed.tasks) == (1, {"pack": "blocked"})


def test_a_task_that_reads_an_output_it_does_not_need_is_told_the_missing_edge(workspace):
    workspace.add_task("gen", "echo 1 > gen.txt", outputs=["gen.txt"])
    workspace.add_task("use", "cat gen.txt")
    error = 'use reads gen.txt, an output of the task gen, but does not need that task. Add "gen" to its needs.'

    assert messages(workspace.run_tasks("use"))[0] == error  # it is absent
    assert workspace.run_tasks("gen").exit_code == 0
    assert messages(workspace.run_tasks("use")) == [error]


@pytest.mark.slow
def test_a_new_output_in_a_folder_that_a_task_lists_counts_if_the_task_reads_such_files(workspace):
    workspace.write("lib/a.txt")
    workspace.add_task("join", "cat lib/*.txt")
    workspace.add_task("pack", "touch lib/a.zip", outputs=["lib/a.zip"])
    workspace.add_task("gen", "touch lib/b.txt", outputs=["lib/b.txt"])

    statuses = [workspace.run_tasks(name).tasks[name] for name in ("join", "pack", "join", "gen", "join")]

    assert statuses == ["ran", "ran", "reused", "ran", "error"]


@pytest.mark.slow
def test_a_test_that_reads_an_output_it_does_not_need_fails_even_if_it_was_cached(workspace):
    workspace.write("gen.txt", "1\n")
    workspace.add_test("shop:unit", "assert Path('gen.txt').read_text()")
    assert workspace.tiercel("test").exit_code == 0

    workspace.add_task("gen", "echo 1 > gen.txt", outputs=["gen.txt"])
    run = workspace.tiercel("test", "--json")

    assert run.exit_code == 1
    assert 'Add "gen" to the needs of the domain shop' in messages(run)[0]


@pytest.mark.slow
def test_a_service_is_prepared_when_ready_and_after_each_reset_with_what_it_needs(workspace):
    with_counter(workspace, COUNTER + 'needs = ["gen"]\nprepare = [["python", "migrate.py"]]')
    workspace.add_task("gen", """echo 'import ask; ask.ask("migrate")' > migrate.py""", outputs=["migrate.py"])
    for project in ("shop:unit", "shop:e2e"):
        workspace.add_test(project, "from ask import ask; assert ask('hi') == '2'")
        requiring(workspace, "counter", project)
    workspace.add_task("dump", """cd src; python -c 'import ask; assert ask.ask("hi") == "2"'""", requires=["counter"])
    workspace.table('env = { pythonpath = ["src"] }')

    assert workspace.tiercel("test").statuses == {"shop:unit": "passed", "shop:e2e": "passed"}
    assert [workspace.run_tasks("dump").tasks["dump"] for _ in range(2)] == ["ran", "ran"]

    workspace.write("pyproject.toml", workspace.read("pyproject.toml").replace('ask.ask(\\"migrate\\")', "1 / 0"))
    broken = workspace.tiercel("test", "--json")
    assert set(broken.statuses.values()) == {"error"}
    assert "could not be prepared" in messages(broken)[0]


@pytest.mark.slow
def test_checks_and_delegates_have_needs_and_are_cached_only_if_they_ask(workspace):
    workspace.add_task("gen", "cp word.txt gen.txt", outputs=["gen.txt"])
    workspace.write("word.txt", "good\n")
    for name, cache in (("kept", "true"), ("always", "false")):
        keys = f'needs = ["gen"]\ncache = {cache}'
        workspace.table(f'[tool.tiercel.checks.{name}]\ncommand = ["grep", "good", "gen.txt"]\n{keys}')
        command = f"command = ['sh', '-ec', '''grep good gen.txt; {JUNIT}''']"
        workspace.table(f'[tool.tiercel.projects."{name}:e2e".delegate]\n{command}\n{keys}')
    workspace.add_test("shop:unit", "pass")
    assert workspace.tiercel("test").exit_code == 0

    again = workspace.tiercel("test", "--json")
    cached = {batch["project"] for batch in again.json["batches"] if batch.get("cached")}
    assert (again.json["cases"]["passed"], cached) == (5, {"checks:audit:kept", "kept:e2e", "shop:unit"})

    workspace.write("word.txt", "bad\n")
    statuses = workspace.tiercel("test").statuses
    assert [project for project in statuses if statuses[project] == "passed"] == ["shop:unit"]


@pytest.mark.slow
def test_a_delegate_whose_cases_hold_a_passed_value_is_not_stored(workspace):
    script = JUNIT.replace('"one"', """"'$TOKEN'\"""")
    keys = f"command = ['sh', '-c', '''{script}''']\ncache = true\npass-env = ['TOKEN']"
    workspace.table(f'[tool.tiercel.projects."web:e2e".delegate]\n{keys}')

    assert workspace.tiercel("test", "web", env={"TOKEN": "made-up-token"}).outcomes == {"made-up-token": "passed"}
    assert not any(b"made-up-token" in content for content in workspace.contents(".tiercel/store").values())


@pytest.mark.slow
def test_a_task_and_a_check_run_in_a_virtualenv_of_their_own(workspace):
    script = "python -c 'import sys, iniconfig; assert \".tiercel/envs\" in sys.prefix'"
    env = 'env = { requirements = ["iniconfig"] }'
    workspace.add_task("gen", script)
    workspace.table(f"{env}\n[tool.tiercel.checks.types]\ncommand = ['sh', '-c', '''{script} ''']\n{env}")

    assert [workspace.run_tasks("gen").tasks["gen"] for _ in range(2)] == ["ran", "reused"]
    assert workspace.tiercel("test", "checks").statuses == {"checks:audit:types": "passed"}


@pytest.mark.slow
def test_a_task_is_held_to_its_time_and_the_memory_budget_and_leaves_no_process(workspace):
    workspace.table('[tool.tiercel.footprints.safe]\nmemory = "80MiB"')
    workspace.add_task("hangs", "sleep 60", timeout=0.01)
    workspace.add_task("grows", "python -c 'import time; ballast = b\"x\" * (150 << 20); time.sleep(60)'")
    workspace.add_task("detaches", "setsid sleep 60 &")
    workspace.table('[tool.tiercel.tasks.absent]\ncommand = ["no-such-program"]')

    run = workspace.run_tasks("hangs", "grows", "detaches", "absent")

    assert run.tasks == {"hangs": "timeout", "grows": "over-budget", "detaches": "ran", "absent": "failed"}
    assert workspace.survivors() == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_what_a_stopped_task_wrote_is_never_taken_for_its_output(workspace, number):
    workspace.write("word.txt", "one\n")
    script = "echo half > out/a; if grep -q two word.txt; then touch out/b waiting; sleep 60; fi; cp word.txt out/a"
    workspace.add_task("gen", script, outputs=["out/"])
    assert workspace.run_tasks("gen").exit_code == 0
    workspace.write("word.txt", "two\n")
    started = workspace.start("tiercel", "run", "gen")
    wait_until((workspace.root / "waiting").exists)
    started.process.send_signal(number)
    assert started.wait().exit_code != 0
    wait_until(lambda: not workspace.survivors())

    workspace.write("word.txt", "one\n")

    assert workspace.run_tasks("gen").exit_code == 0
    assert workspace.contents("out") == {"a": b"one\n"}


@pytest.mark.slow
def test_the_plan_the_graph_and_the_api_show_the_tasks(workspace):
    workspace.add_task("gen", "echo made; touch gen.txt", outputs=["gen.txt"])
    workspace.add_task("pack", "cat gen.txt", needs=["gen"])
    program = (
        "from tiercel.api import *\nfor t in run(task_plan(load(), ['pack'])).tasks: print(t.log.strip(), t.outputs)"
    )

    listed = workspace.run_tasks("--list").json["tasks"]
    assert listed == [{"name": "gen", "needs": []}, {"name": "pack", "needs": ["gen"]}]
    assert "task:pack" in workspace.tiercel("run", "pack", "--graph").stdout
    assert not (workspace.root / "gen.txt").exists()
    assert workspace.run(sys.executable, "-c", program).stdout == "made ['gen.txt']\n []\n"
    assert workspace.tiercel("run").is_refusal("Name a task")
