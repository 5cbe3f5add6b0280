"""The CLI, nox and doit are one graph."""

import itertools

import pytest


@pytest.fixture
def shop(workspace):
    workspace.write(
        "noxfile.py",
        "import nox, tiercel.nox\n@nox.session(python=False)\ndef lint(session): pass\ntiercel.nox.register()",
    )
    workspace.write(
        "dodo.py",
        "from tiercel.doit import *\ndef task_mine(): return {'actions': ['touch mine'], 'task_dep': ['test:bank']}",
    )
    workspace.table('[tool.tiercel.domains.bank]\n[tool.tiercel.projects."shop:integration:db"]')
    for project in ("shop:e2e", "shop:integration:db", "bank:unit"):
        workspace.add_test(project, "checkout()")
    workspace.add_test("shop:unit", "assert discount(True) == int(os.environ.get('EXPECTED', 10))")
    return workspace


@pytest.mark.slow
@pytest.mark.parametrize("expected", ["10", "11"])
def test_each_gives_the_same_verdict_and_report_in_group_order(shop, expected):
    seen = []
    for command in (["tiercel", "test", "shop"], ["nox", "-s", "shop"], ["doit", "coverage:shop"]):
        run = shop.run(*command, env={"EXPECTED": expected})
        (last,) = [line for line in run.stdout.splitlines() if line.endswith(" skipped")]
        seen.append(
            (
                run.exit_code,
                run.statuses,
                last,
                shop.report("shop") | {"time": 0},
                shop.read("coverage/lcov.info"),
            )
        )

        batches = run.manifest["batches"]
        assert [batch["order"] for batch in batches] == [2, 4, 10]
        assert all(first["ended"] <= second["started"] for first, second in itertools.pairwise(batches))

    assert seen[0] == seen[1] == seen[2]
    assert seen[0][0] == (expected == "11")


def test_nox_has_a_session_for_each_selector_beside_the_users_own(shop):
    listed = shop.run("nox", "-l").stdout

    assert all(f" {name} " in listed for name in ("unit", "shop", "shop:integration", "shop:integration:db"))
    assert [line.split()[1] for line in listed.splitlines() if line.startswith("*")] == ["lint", "all"]
    assert shop.run("nox", "-t", "unit", "--", "--no-coverage").stdout.count("PASS") == 2
    assert shop.run("nox", "-s", "bank:unit", "--", "--footprint", "none").exit_code == 2


@pytest.mark.slow
def test_doit_runs_lists_projects_and_its_users_tasks(shop):
    assert shop.run("doit", "coverage:bank,shop", "--diagnose").exit_code == 0
    assert shop.report("shop-bank")["verdict"] == "passed"
    assert shop.run("doit", "test:shop:e2e").statuses == {"shop:e2e": "passed"}
    assert shop.run("doit", "mine").statuses == {"bank:unit": "passed"} and (shop.root / "mine").exists()
    assert shop.run("doit", "test").stdout.count("PASS") == 4
    assert shop.run("doit", "coverage:shpo").is_refusal('Did you mean "shop"?')


@pytest.mark.slow
def test_doit_takes_options_from_its_settings_and_from_a_group(shop):
    shop.table('[tool.doit.tasks."coverage:shop"]\ngrep = "no_such_test"')
    assert shop.run("doit", "coverage:shop").exit_code == 1

    run = shop.run("doit", "coverage", "--coverage-report", "lcov:a.info", "--coverage-report", "json:b.json")

    assert run.exit_code == 0 and "SF:" in shop.read("a.info") and "totals" in shop.read("b.json")


@pytest.mark.slow
def test_noxs_own_options_have_their_effect_or_are_refused(empty):
    shop = empty.as_shop()
    shop.write("noxfile.py", "import tiercel.nox\ntiercel.nox.register()")
    shop.add_test("shop:unit", "checkout()")

    assert shop.run("nox", "-s", "unit", "--force-python", "3.12").exit_code == 2

    assert shop.run("nox", "-s", "unit", "--install-only", "--", "--footprint", "ci").exit_code == 0
    assert list(shop.root.glob(".tiercel/envs/ci/*/bin/pytest")) and not list(shop.root.glob(".tiercel/runs/*"))


@pytest.mark.parametrize(
    "command", [["tiercel", "audit"], ["tiercel", "schema", "table"], ["build", "x"]], ids=" ".join
)
def test_a_command_that_starts_no_pytest_refuses_its_arguments(shop, command):
    assert shop.run(*command, "--", "-x").is_refusal("takes no pytest arguments")


@pytest.mark.parametrize("kind", ["process", "thread"])
def test_doit_in_parallel_still_gives_the_verdict(shop, kind):
    run = shop.run("doit", "-n", "2", "-P", kind, "test:shop", env={"EXPECTED": "11"})

    assert run.exit_code == 1 and "2 passed, 1 failed" in run.stdout


@pytest.mark.parametrize("kind", ["process", "thread"])
def test_doit_in_parallel_keeps_the_exit_code_of_a_refusal(shop, kind):
    run = shop.run("doit", "-n", "2", "-P", kind, "test:shop", "--footprint", "none")

    assert run.is_refusal("not a footprint") and len(run.stderr.splitlines()) == 1


def test_doit_lists_explains_and_cleans(shop):
    shop.tiercel("test", "shop:unit")
    shop.write("coverage/notes/mine.txt", "mine")

    assert {"coverage:shop:unit", "test:e2e", "mine"} <= set(shop.run("doit", "list", "--all").stdout.split())
    info = shop.run("doit", "info", "coverage:shop").stdout
    assert info.index("order-2") < info.index("order-4") < info.index("order-10")
    shop.run("doit", "clean", "--dry-run")
    assert shop.report("shop.unit")
    shop.run("doit", "clean")
    assert shop.contents("coverage") == {"notes/mine.txt": b"mine"}


@pytest.mark.parametrize("command", [["nox", "-s", "unit"], ["doit", "test:unit"]], ids=lambda words: words[0])
def test_a_bad_table_is_one_message_under_each(shop, command):
    shop.table("[tool.tiercel.gates]\nstatement = 1")

    assert shop.run(*command).is_refusal('Did you mean "statements"?')
