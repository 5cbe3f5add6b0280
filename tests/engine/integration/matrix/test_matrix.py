"""A project in several cells, on real interpreters."""

import json
import os
import sys
from shutil import copytree
from xml.etree import ElementTree

import pytest

from support.pythons import interpreter

HERE = "{}.{}".format(*sys.version_info)
VERSIONS = ("3.11", "3.13", "3.14")
VARIANTS = """
[tool.tiercel.projects."shop:unit".env.variants]
member.set.MEMBER = "1"
"""
BY_VERSION = """\
import sys
from contextlib import nullcontext


class Cart:
    size: int
    names: list[
        str
    ] = []


def era():
    if sys.version_info >= (3, 14):
        return "new"
    elif sys.version_info >= (3, 12):
        from shop.modern import same

        return same("middle")
    return "old"


def guarded(items):
    for item in items:
        with (
            nullcontext(),
            nullcontext(),
        ):
            if item:
                continue
        try:
            yield [kept for kept in items if kept]
        finally:
            items = list(items)
    while True:
        if items:
            break


def discount(member):
    if member:
        return 10
    return 0


def unused():
    return None
"""


def on_path(*versions):
    folders = [str(interpreter(version).parent) for version in versions]
    return {"PATH": os.pathsep.join([os.path.dirname(sys.executable), *folders, os.environ["PATH"]])}


def test_cells_are_told_apart_and_their_coverage_is_united(workspace):
    workspace.table(VARIANTS + "[tool.tiercel.gates]\nbranches = 100")
    workspace.add_test("shop:unit", "checkout(); discount(os.environ.get('MEMBER'))")

    whole = workspace.tiercel("test", "--json")
    assert whole.statuses == {"shop:unit@default": "passed", "shop:unit@member": "passed"}
    assert (whole.json["cases"]["cached"], whole.json["gates"][0]["passed"]) == (0, True)
    suites = ElementTree.parse(whole.folder / "junit.xml").iter("testsuite")
    assert [suite.get("name") for suite in suites] == list(whole.statuses)
    report = workspace.contents("coverage/all")

    member = workspace.tiercel("test", "--json", "--variant", "member").json
    assert (member["cases"]["cached"], member["gates"]) == (1, [])
    assert member["coverage"]["key"] == "all.unit@member"
    assert workspace.coverage()["missing_lines"] == [8]
    assert workspace.contents("coverage/all") == report


@pytest.mark.slow
def test_a_failure_is_run_again_in_its_own_cell(workspace):
    workspace.table(VARIANTS)
    workspace.add_test("shop:unit", "assert 'MEMBER' not in os.environ", "pass")

    failed = workspace.tiercel("test", "--no-coverage")
    assert "] @member:tests/shop/unit/test_1.py::test_a" in failed.stdout
    (command,) = (line.split(None, 1)[1] for line in failed.stdout.splitlines() if line.split()[:1] == ["rerun"])

    for again in (workspace.run("sh", "-c", command), workspace.tiercel("test", "--failed", "--no-coverage")):
        assert (again.statuses, again.outcomes) == ({"shop:unit@member": "failed"}, {"test_a": "failure"})


@pytest.mark.slow
def test_an_advisory_cell_neither_blocks_nor_counts(workspace):
    workspace.table(f"""
        [tool.tiercel.projects."shop:unit"]
        advisory = ["member", "future"]
        env.variants.member.set.MEMBER = "1"
        env.variants.future.python = "3.99"
        [tool.tiercel.projects."shop:e2e"]
        platforms = ["aix"]
        [tool.tiercel.projects."shop:contract"]
        platforms = ["{sys.platform}"]
    """)
    workspace.add_test("shop:unit", "assert discount(os.environ.get('MEMBER')) == 0")
    workspace.add_test("shop:contract", "checkout()")
    workspace.add_test("shop:e2e", "assert False")

    done = workspace.tiercel("test", "--json", "--fail-fast")

    assert (done.exit_code, done.json["result"]) == (0, "passed")
    assert [(batch["status"], batch.get("advisory")) for batch in done.json["batches"]] == [
        ("passed", None), ("failed", True), ("error", True), ("passed", None), ("skipped", None),
    ]  # fmt: skip
    assert [failure["suite"] for failure in done.json["failures"]] == ["shop:unit@member", "shop:unit@future"]
    assert 'needs Python "3.99"' in done.text and "runs only on aix" in done.text
    assert (done.json["coverage"]["key"], workspace.coverage()["missing_lines"]) == ("all", [7])

    workspace.table("[tool.tiercel.gates]\nstatements = 100")
    assert workspace.tiercel("test").exit_code == 1
    assert workspace.tiercel("test", "shop:unit@member").exit_code == 0


@pytest.mark.slow
def test_a_missing_interpreter_is_refused_only_where_its_cell_is_selected(workspace):
    workspace.table(f'[tool.tiercel.projects."shop:unit"]\nenv.python = ["3.99", "{HERE}"]')
    workspace.add_test("shop:unit", "pass")

    assert workspace.tiercel("test").is_refusal("shop:unit@3.99", "was not found")
    assert workspace.tiercel("test", "--env", "current").is_refusal("cannot run both")
    assert workspace.tiercel("test", "--env", "current", "--python", "3.99").is_refusal("needs Python 3.99")
    assert workspace.tiercel("test", "--env", "current", "--python", HERE).statuses == {f"shop:unit@{HERE}": "passed"}


@pytest.mark.slow
def test_the_cells_of_a_project_that_is_not_parallel_take_turns(workspace):
    workspace.table(VARIANTS.replace("unit", "e2e") + "[tool.tiercel.footprints.wide]\nbatches = 2\nworkers = 2")
    workspace.add_test("shop:e2e", "os.mkdir('taken'); time.sleep(2); os.rmdir('taken')")

    assert workspace.tiercel("test", "--footprint", "wide", "--no-coverage").exit_code == 0


@pytest.mark.slow
def test_merge_joins_jobs_that_each_ran_one_cell_and_applies_the_gates(workspace, tmp_path):
    workspace.table(VARIANTS + 'wild = { advisory = ["wild"] }')
    workspace.table("[tool.tiercel.gates]\nbranches = 100")
    workspace.add_test("shop:unit", "discount(os.environ.get('MEMBER'))")
    workspace.add_test("shop:e2e", "checkout()")
    workspace.commit()
    jobs = [
        copytree(workspace.tiercel("test", "--variant", name).folder, tmp_path / name) for name in ("default", "member")
    ]

    joined = workspace.tiercel("merge", *jobs, "--json")

    assert (joined.exit_code, joined.json["coverage"]["key"], joined.json["cases"]["total"]) == (0, "all", 3)
    assert [gate["passed"] for gate in joined.json["gates"]] == [True]
    assert workspace.tiercel("merge", jobs[0]).exit_code != 0


@pytest.mark.slow
def test_nox_and_doit_name_cells(workspace):
    workspace.table(VARIANTS)
    workspace.add_test("shop:unit", "pass")
    workspace.write("noxfile.py", "import tiercel.nox\n\ntiercel.nox.register()\n")
    workspace.write("dodo.py", "from tiercel.doit import *\n")

    assert workspace.run("nox", "-s", "shop:unit@member").statuses == {"shop:unit@member": "passed"}
    assert workspace.run("doit", "test:shop:unit@default").statuses == {"shop:unit@default": "passed"}
    assert workspace.run("doit", "test:all", "--variant", "member").statuses == {"shop:unit@member": "passed"}


@pytest.mark.slow
def test_three_pythons_and_two_variants_cover_what_coverage_combine_does(empty):
    env = on_path(*VERSIONS)
    empty.as_shop().table(f"""
        [tool.tiercel.projects."shop:unit".env]
        python = {json.dumps(VERSIONS)}
        variants.member = {{ python = "3.13", set.MEMBER = "1" }}
        variants.guest = {{ python = "3.11", set.MEMBER = "" }}
    """)
    empty.write("src/shop/__init__.py", BY_VERSION)
    empty.write("src/shop/modern.py", "def same[T](value: T) -> T:\n    return value\n")
    empty.add_test("shop:unit", "era(); list(guarded([0, 1])); discount(os.environ.get('MEMBER'))")

    done = empty.tiercel("test", env=env)

    assert list(done.statuses) == [f"shop:unit@{cell}" for cell in (*VERSIONS, "3.13-member", "3.11-guest")]
    assert done.exit_code == 0
    assert empty.coverage()["missing_lines"] == [len(BY_VERSION.splitlines())]
    pythons = {
        next(path.parents[1].glob("lib/python*")).name: path for path in empty.root.glob(".tiercel/envs/*/*/bin/python")
    }
    for name, python in pythons.items():
        given = {"PYTHONPATH": "src", "MEMBER": "1" if name == "python3.13" else ""}
        measure = ["-m", "coverage", "run", "-p", "--branch", "--source=src", "-m", "pytest", "tests"]
        assert empty.run(python, *measure, env=given).exit_code == 0
    for command in ("combine", "json"):
        assert empty.run(pythons["python3.14"], "-m", "coverage", command).exit_code == 0
    assert (
        json.loads(empty.read("coverage/coverage-final.json"))["files"]
        == json.loads(empty.read("coverage.json"))["files"]
    )
