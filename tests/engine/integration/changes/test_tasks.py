"""`--changed`, where tasks stand between a change and what it can break."""

import subprocess
from random import Random

import pytest

from support.changes.monorepo import append

RULE = '[[tool.tiercel.impact]]\npaths = ["schema", "*.md"]\nselects = []'
SCRIPTS = {
    "includes": "for name in $(cat data/index); do cat data/$name || true; done",
    "lists": "ls -R data/d",
    "probes": "test -e data/d/e/c && echo here; test -e data/b && echo there; true",
    "follows": "cat data/link data/folder/a || true",
}
FILES = ["a", "b", "c", "d/a", "d/b", "d/e/c", "other"]


def selected(workspace, *changed):
    """The selector for an edit of these files, which is then undone."""
    for name in changed:
        append(workspace, name)
    chosen = workspace.tiercel("test", "--changed", "--print").stdout.strip()
    workspace.git("checkout", "--", ".")
    return chosen


@pytest.fixture
def repo(workspace):
    """Only the shop needs `proto`, and the bank's e2e tests need what is made from its output."""
    workspace.table(f'needs = ["proto"]\n[tool.tiercel.projects."bank:e2e"]\nneeds = ["bundle"]\n{RULE}')
    workspace.add_task("bundle", "cp src/shop/gen.py bundle", needs=["proto"], outputs=["bundle"])
    for project in ("shop:unit", "bank:unit", "bank:e2e", "mail:unit"):
        workspace.add_test(project, "pass").write_text("def test(): pass\n")
    for name in ("schema/shop.proto", "schema/other.proto", "README.md"):
        workspace.write(name, "# text\n")
    workspace.commit()
    append(workspace, ".gitignore", "gen.py\n/bundle\n")
    return workspace


@pytest.mark.slow
@pytest.mark.parametrize("vouches", [False, True])
def test_an_edit_of_a_tasks_input_selects_what_needs_it_whatever_the_rules_say(repo, vouches):
    keys = {"cache": "inputs", "inputs": ["schema/shop.proto"]} if vouches else {}
    repo.add_task("proto", "cp schema/shop.proto src/shop/gen.py", outputs=["src/shop/gen.py"], **keys)
    repo.commit()

    assert selected(repo) == "none"
    assert selected(repo, "README.md") == ("bank:e2e" if vouches else "shop,bank:e2e")  # nothing has been observed
    repo.run_tasks("bundle")
    assert selected(repo, "README.md", "schema/other.proto") == "none"
    assert selected(repo, "tests/mail/unit/test_4.py") == "mail"
    assert selected(repo, "schema/shop.proto") == "shop,bank:e2e"

    append(repo, "schema/shop.proto")
    assert repo.run_tasks("bundle", "--changed").tasks == {"proto": "ran", "bundle": "ran"}
    assert selected(repo) == "shop,bank:e2e"  # though the cache now holds a pass for the edit
    repo.run_tasks("bundle")
    append(repo, "README.md")
    nothing = repo.run_tasks("proto", "bundle", "--changed")
    assert nothing.exit_code == 0 and "nothing is affected" in nothing.stderr and "tasks" not in nothing.json


@pytest.mark.slow
def test_a_task_is_reached_through_the_tests_that_it_needs_and_through_what_is_built_for_it(workspace):
    workspace.table('[tool.tiercel.domains.web]\nsources = ["web"]')
    workspace.add_test("shop:unit", "pass")
    workspace.add_task("ship", "true", needs=["shop"], cache="inputs", inputs=["notes"])
    workspace.add_task("bundle", "cat web/fast.so")
    for name in ("notes", "web/fast.c", "web/fast.so"):
        workspace.write(name, "text")
    workspace.commit()
    workspace.run_tasks("bundle")

    for name, reached in (("src/shop/__init__.py", "ship"), ("web/fast.c", "bundle")):
        append(workspace, name)
        assert f"since HEAD: {reached} (" in workspace.tiercel("run", "--list", "--changed").stderr
        workspace.git("checkout", "--", ".")
    assert workspace.tiercel("run", "--changed", "ship").is_refusal("tiercel run ship --changed")


def edit(data, chance):
    path, kind = data / chance.choice(FILES), chance.choice(["write", "write", "remove", "index", "link"])
    if kind == "write":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{chance.random()}\n")
    elif kind == "remove":
        path.unlink(missing_ok=True)
        subprocess.run(["find", data, "-type", "d", "-empty", "-delete"], check=True)
    elif kind == "index":
        (data / "index").write_text(" ".join(chance.sample(FILES, 2)))
    else:
        link, target = chance.choice([("link", path.relative_to(data)), ("folder", "d"), ("folder", None)])
        (data / link).unlink(missing_ok=True)
        if target:
            (data / link).symlink_to(target)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_task_whose_result_an_edit_changes_is_reached_whenever_it_last_ran(workspace, seed):
    def results():
        run = {"cwd": workspace.root, "capture_output": True, "shell": True, "check": False}
        return {name: subprocess.run(script, **run).stdout for name, script in SCRIPTS.items()}

    chance, left_out, changed = Random(seed), 0, 0
    for name, script in SCRIPTS.items():
        workspace.add_task(name, f"({script}) || true")
    for name in (*FILES, "index"):
        workspace.write(f"data/{name}", "a")
    (workspace.root / "data/folder").symlink_to("d")
    for _ in range(14):
        workspace.commit()
        before = results()
        while not workspace.git("status", "--porcelain"):
            edit(workspace.root / "data", chance)
        if chance.random() < 0.6:
            workspace.run_tasks(*SCRIPTS)

        line = workspace.tiercel("run", "--list", "--changed").stderr.partition("(")[0]

        due = [name for name, result in results().items() if result != before[name]]
        assert [name for name in due if name not in line] == [], workspace.git("status", "--porcelain")
        left_out, changed = left_out + sum(name not in line for name in SCRIPTS), changed + len(due)
    assert left_out > 10 and changed > 3
