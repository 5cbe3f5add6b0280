"""Shards and merges of a workspace whose tests need tasks."""

import json
import shutil

import pytest

from support.shards.checkouts import HERE, cases, copy, messages
from tiercel.shards.runs import essential_files

GENERATE = """\
test "$FAULT" != gen || { echo broken schema; exit 3; }
mkdir -p src/shop/gen
printf 'def rate(high):\\n    if high:\\n        return 19\\n    return 7%s\\n' "$EXTRA" > src/shop/gen/rates.py
for n in 1 2 3; do echo "def test_$n(): pass" > tests/shop/unit/made/test_made_$n.py; done
"""


@pytest.fixture
def origin(workspace):
    """Only the shop needs `gen`, and only the bank `bundle`, which never comes out the same and is not ignored."""
    workspace.table('needs = ["gen"]\n[tool.tiercel.projects."bank:e2e"]\nneeds = ["bundle"]')
    workspace.add_task("gen", GENERATE, outputs=["src/shop/gen", "tests/shop/unit/made/"], pass_env=["FAULT", "EXTRA"])
    workspace.add_task("bundle", "echo $$ > bundle.js", outputs=["bundle.js"])
    for high in (True, False):
        workspace.add_test("shop:unit", f"from shop.gen.rates import rate; assert rate({high})")
    workspace.add_test("bank:e2e", "Path('bundle.js').read_text(); os.getenv('STRAY') and __import__('shop.gen.rates')")
    times = {"bank:e2e": {"bank:e2e": 9000}, "shop:unit": {f"tests/shop/unit/test_{n}.py": 5000 for n in (1, 2)}}
    workspace.write("times.json", json.dumps({"format": 1, "milliseconds": times}))
    workspace.commit()
    workspace.write(".gitignore", workspace.read(".gitignore") + "gen/\nmade/\n")
    workspace.commit()
    return workspace


def shard(machine, index, into, **variables):
    run = machine.tiercel("test", "--shard", f"{index}/3", "--durations", "times.json", "--json", *HERE, env=variables)
    shutil.rmtree(into / str(index), ignore_errors=True)
    for name in essential_files(run.folder):
        (target := into / str(index) / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(run.folder / name, target)
    return run


@pytest.mark.slow
def test_each_shard_makes_what_it_needs_and_a_fresh_checkout_merges_to_the_true_report(origin, tmp_path):
    runs, here = tmp_path / "runs", copy(origin, tmp_path / "here")
    first, second, third = (copy(origin, tmp_path / name, *lacks) for name, *lacks in ("a", ("b", ".git"), "c"))
    first.write("src/shop/gen/rates.py", "OUTDATED = True\n")
    third.tiercel("run", "gen")  # so that it finds the generated tests when it splits, and the second does not

    made = [shard(machine, index, runs).tasks for index, machine in enumerate((first, second, third), 1)]
    single = origin.tiercel("test", "--json", *HERE)
    merged = here.tiercel("merge", runs, "--json", *HERE)

    assert [set(tasks) for tasks in made] == [{"bundle"}, {"gen"}, {"gen"}]
    assert (merged.exit_code, merged.tasks, cases(merged)) == (0, single.tasks, cases(single))
    assert here.read("coverage/lcov.info") == origin.read("coverage/lcov.info")
    assert here.coverage("src/shop/gen/rates.py")["missing_lines"] == [] and len(cases(merged)) == 6
    assert not (here.root / "bundle.js").exists()

    def flaws(**variables):
        return " ".join(messages(here.tiercel("merge", runs, "--json", *HERE, env=variables)))

    assert "needs the outputs of gen, and could not make them" in flaws(FAULT="gen")
    assert shard(first, 1, runs, STRAY="1").exit_code == 0
    assert "1/3" in (flaw := flaws()) and "src/shop/gen/rates.py differs" in flaw
    shard(first, 1, runs)
    assert shard(third, 3, runs, EXTRA=" + 0").exit_code == 0
    assert "src/shop/gen/rates.py differs. The task gen must make the same code" in flaws()
    assert shard(third, 3, runs, FAULT="gen").exit_code == 1
    failed = here.tiercel("merge", runs, "--json", *HERE)
    assert failed.tasks["gen"] == "failed" and "broken schema" in failed.stderr
    assert any("3/3" in message and "The task gen failed" in message for message in messages(failed))
    assert not (here.root / "coverage/lcov.info").exists()


@pytest.mark.slow
def test_a_plain_job_whose_task_failed_fails_the_merge_though_its_tests_passed(workspace, tmp_path):
    workspace.table('needs = ["gen"]')
    workspace.add_test("shop:unit", "checkout()")
    workspace.add_task("gen", "true")
    workspace.add_task("ship", "false", needs=["shop"])

    job = workspace.run_tasks("ship", *HERE)
    assert job.statuses == {"shop:unit": "passed"}
    shutil.copytree(job.folder, tmp_path / "job")

    assert "The task ship ended as failed" in messages(workspace.tiercel("merge", tmp_path / "job", "--json", *HERE))[0]
    (tmp_path / "job/tasks.json").unlink()
    assert "has no tasks.json" in messages(workspace.tiercel("merge", tmp_path / "job", "--json", *HERE))[0]


@pytest.mark.slow
def test_what_needs_a_project_goes_to_its_shard_and_is_blocked_by_it(workspace):
    workspace.table('[tool.tiercel.projects."shop:e2e"]\nneeds = ["stage"]')
    workspace.add_task("stage", "touch staged", needs=["shop:unit"], cache=False)
    for body in ("pass", "pass", "assert 0"):
        workspace.add_test("shop:unit", body)
    workspace.add_test("shop:e2e", "pass")
    workspace.add_test("bank:unit", "pass")

    shards = [workspace.tiercel("test", "--shard", f"{index}/3", *HERE) for index in (1, 2, 3)]
    merged = workspace.tiercel("merge", ".tiercel/runs", "--json", *HERE)

    tied = {"shop:unit": "failed", "shop:e2e": "blocked"}
    assert "shop:e2e, shop:unit go to one shard" in shards[2].text and not (workspace.root / "staged").exists()
    assert (merged.exit_code, merged.tasks) == (1, {"stage": "blocked"})
    assert merged.statuses == tied | {"bank:unit": "passed"} and shards[0].statuses == tied
