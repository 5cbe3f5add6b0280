"""A project that does not run is counted, and `skips` has a say in it."""

import pytest

from support.shards.checkouts import cases
from tiercel.api import load
from tiercel.config.products import with_present_products

HERE = ("--env", "current", "--no-coverage")
UNRUN = """
    [tool.tiercel.projects."web:unit"]
    {skips}
    delegate = {{ cwd = "web", command = ["false"], optional = true }}
    [tool.tiercel.projects."shop:e2e"]
    {skips}
    platforms = ["aix"]
    [tool.tiercel.projects."game:unit"]
    {skips}
    [tool.tiercel.projects."maps:unit"]
    {skips}
    [tool.tiercel.products]
    game = {{ owns = ["tests/game"], pins = ["pytest>=1"] }}
    maps = {{ owns = ["tests/maps"], optional = true }}
"""
SKIPPED = {"web:unit", "shop:e2e", "game:unit", "maps:unit"}


def with_unrun(workspace, skips=""):
    workspace.table(UNRUN.format(skips=skips))
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("shop:e2e", "assert False")
    workspace.add_test("game:unit", "assert False")
    return workspace


def test_each_is_one_skipped_case_in_every_report(workspace, tmp_path):
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}

    run = with_unrun(workspace).tiercel("test", "--json", *HERE, env=github)

    tally = "1 passed, 0 failed, 4 skipped"
    assert (run.exit_code, run.stderr.splitlines()[-1], run.json["cases"]["skipped"]) == (0, tally, 4)
    assert run.json["suites"] == {"total": 5, "passed": 1, "failed": 0, "skipped": 4}
    assert {suite for suite, _, tags in cases(run) if tags == ["skipped"]} == SKIPPED
    assert tally in (tmp_path / "summary.md").read_text()


def test_skips_can_forbid_them(workspace):
    run = with_unrun(workspace, 'skips = "forbid"').tiercel("test", *HERE)

    assert (run.exit_code, run.last_line) == (1, "1 passed, 4 failed, 0 skipped")


def test_skips_can_allow_them_by_reason(workspace):
    run = with_unrun(workspace, 'skips = ["runs only on"]').tiercel("test", *HERE)

    assert {id for id, status in run.statuses.items() if status == "failed"} == SKIPPED - {"shop:e2e"}


@pytest.mark.parametrize(
    ("paths", "owned"),
    [
        ("", "tests/shop/unit/paid"),
        pytest.param('paths = ["."]', "tests/test_paid.py", marks=pytest.mark.slow),
        pytest.param('paths = ["tests"]', "tests/paid", marks=pytest.mark.slow),
        pytest.param('paths = ["tests/shop/unit", "paid/tests"]', "paid", marks=pytest.mark.slow),
    ],
)
def test_an_absent_products_share_of_a_project_is_counted_once_and_can_be_forbidden(workspace, paths, owned):
    table = f"""
        [tool.tiercel.gates]
        statements = 1
        [tool.tiercel.products]
        paid = {{ owns = ["{owned}"], optional = true }}
        [tool.tiercel.projects."shop:unit"]
        skips = "forbid"
        {paths}
    """
    workspace.table(table)
    workspace.add_test("shop:unit", "assert checkout()")

    run = workspace.tiercel("test", "--env", "current")

    assert run.statuses == {"shop:unit": "passed", "shop:unit:paid": "failed"}
    assert (run.exit_code, run.last_line) == (1, "1 passed, 1 failed, 0 skipped")
    assert "the product paid is not in this tree" in run.stdout


def test_a_selection_of_nothing_else_fails(workspace):
    run = with_unrun(workspace).tiercel("test", "web,e2e,game,maps", *HERE)

    assert run.exit_code == 1 and "every project was skipped" in run.stdout


@pytest.mark.slow
def test_a_change_only_for_another_platform_passes(workspace):
    with_unrun(workspace).commit()
    workspace.add_test("shop:e2e", "pass")

    run = workspace.tiercel("test", "--changed", "HEAD", *HERE)

    assert (run.exit_code, run.last_line) == (0, "0 passed, 0 failed, 1 skipped")


def test_a_change_that_also_reaches_an_inactive_product_fails(workspace):
    with_unrun(workspace).commit()
    workspace.add_test("shop:e2e", "pass")
    workspace.add_test("game:unit", "pass")

    assert workspace.tiercel("test", "--changed", "HEAD", *HERE).exit_code == 1


@pytest.mark.slow
def test_the_count_is_the_same_through_shards_nox_and_doit(workspace):
    with_unrun(workspace).write("conftest.py", "collect_ignore = ['tests/shop/contract']")
    workspace.add_test("shop:contract", "assert False")
    workspace.add_test("shop:contract", "assert False")
    workspace.write("noxfile.py", "from tiercel.nox import register\nregister()")
    workspace.write("dodo.py", "from tiercel.doit import *")
    workspace.commit()
    shards = [workspace.tiercel("test", "--shard", f"{index}/3", *HERE).folder for index in (1, 2, 3)]

    for command in (
        ("tiercel", "merge", *shards, "--env", "current"),
        ("nox", "-s", "all", "--", *HERE),
        ("doit", "test:all", "--env", "current"),
    ):
        run = workspace.run(*command)
        assert run.exit_code == 0 and "1 passed, 0 failed, 5 skipped" in run.text.splitlines()
    assert workspace.run("doit", "test:web", "--env", "current").exit_code != 0


def test_preflight_runs_a_product_whose_pins_are_not_declared(workspace):
    run = with_unrun(workspace).tiercel("preflight", "--env", "current")

    assert (run.exit_code, run.statuses["game:unit"], run.statuses["maps:unit"]) == (1, "failed", "skipped")


def test_products_whose_pins_clash_keep_them_to_their_own_projects(empty):
    empty.as_shop().table("""
        [tool.tiercel.products]
        old = { owns = ["tests/old"], pins = ["iniconfig==2.0.*"] }
        new = { owns = ["tests/new"], pins = ["iniconfig>=2.1"] }
        other = { owns = ["tests/other"], pins = ["six<2"] }
    """)
    for name in ("old", "new", "other", "shop"):
        empty.add_test(f"{name}:unit", "pass")

    projects = with_present_products(load(empty.root)).projects.values()

    assert {project.domain: (project.skipped, *project.pins) for project in projects} == {
        "old": (None, "iniconfig==2.0.*"),
        "new": (None, "iniconfig>=2.1"),
        "other": (None, "six<2"),
        "shop": (None, "six<2"),
    }
