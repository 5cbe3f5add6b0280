"""The configuration's tasks under nox and doit."""

import pytest

NOXFILE = """\
import nox, tiercel.nox

@nox.session(python=False, default=False)
def lint(session):
    session.run("sh", "-c", "echo my-lint >> ran", external=True)

tiercel.nox.register()
"""
DODO = """\
from doit import create_after
from tiercel.doit import *

def task_lint():
    return {"actions": ["echo my-lint >> ran"]}

def task_ship():
    return {"actions": ["echo ship >> ran"], "task_dep": ["coverage:shop,bank", "task:lint,clean", "build"]}

@create_after()
def task_later():
    yield {"name": "on", "actions": ["echo later >> ran"], "setup": ["test:bank,none"]}

def task_mistaken():
    return {"actions": ["echo mistaken >> ran"], "task_dep": ["coverage:shop,bnak"]}
"""


@pytest.fixture
def shop(workspace):
    workspace.write("noxfile.py", NOXFILE)
    workspace.write("dodo.py", DODO)
    workspace.table('needs = ["gen"]\n[tool.tiercel.domains.bank]')
    workspace.add_task("gen", "echo gen >> ran; test ! -e broken", cache=False)
    workspace.add_task("wheel", "echo wheel >> ran", needs=["gen"], cache=False)
    for name in ("lint", "clean", "build"):
        workspace.add_task(name, f"echo {name} >> ran", cache=False)
    for project in ("shop:unit", "shop:e2e", "bank:unit"):
        workspace.add_test(project, "checkout()")
    return workspace


def outcome(workspace, command):
    """The exit code, and what ran."""
    workspace.write("ran")
    return workspace.run(*command.split()).exit_code, workspace.read("ran").split()


@pytest.mark.slow
def test_nox_runs_each_task_and_leaves_a_taken_name_to_the_user(shop):
    listed = shop.run("nox", "-l").stdout
    assert all(f"- {name} -> " in listed for name in ("wheel", "task:lint")) and "task:wheel" not in listed

    assert outcome(shop, "nox -s wheel lint task:lint") == (0, ["gen", "wheel", "my-lint", "lint"])
    assert outcome(shop, "nox -s shop") == (0, ["gen"])
    assert outcome(shop, "nox -s wheel --install-only") == (0, [])
    assert outcome(shop, "nox -s wheel -- --footprint none") == (2, [])
    shop.write("broken")
    assert outcome(shop, "nox -s wheel") == (1, ["gen"])


@pytest.mark.slow
def test_doit_runs_each_task_and_settles_each_clash_of_names(shop):
    listed = dict(line.partition(" ")[::2] for line in shop.run("doit", "list").stdout.splitlines())
    assert {name for name in listed if ":" in name} == {"task:lint", "task:clean"}
    assert "clean" not in listed and listed["build"].strip() == "Run the task build."

    assert outcome(shop, "doit wheel lint task:lint build") == (0, ["gen", "wheel", "my-lint", "lint", "build"])
    assert outcome(shop, "doit task:gen,wheel --fresh") == outcome(shop, "doit -n 2 wheel") == (0, ["gen", "wheel"])
    assert outcome(shop, "doit test:shop") == (0, ["gen"])
    assert outcome(shop, "doit clean") == (0, [])
    assert shop.run("doit", "task:whele").is_refusal('Did you mean "wheel"?')
    shop.write("broken")
    assert outcome(shop, "doit wheel") == outcome(shop, "doit coverage:shop") == (1, ["gen"])


@pytest.mark.slow
def test_a_users_doit_task_can_depend_on_any_target(shop):
    code, ran = outcome(shop, "doit ship")
    assert (code, sorted(ran[:-1]), ran[-1]) == (0, ["build", "clean", "gen", "lint"], "ship")
    assert shop.report("shop-bank")["verdict"] == "passed"

    for command in (["doit", "later"], ["doit", "-n", "2", "later:on"]):
        run = shop.run(*command)
        assert run.exit_code == 0 and "1 passed" in run.stdout and run.statuses == {"bank:unit": "passed"}
    assert shop.run("doit", "mistaken").is_refusal('Did you mean "bank"?')

    shop.write("broken")
    code, ran = outcome(shop, "doit --continue ship")
    assert code and "ship" not in ran
    shop.write("dodo.py", DODO + 'DOIT_CONFIG = {"default_tasks": ["task:lint,build"]}')
    assert outcome(shop, "doit") == (0, ["lint", "build"])
