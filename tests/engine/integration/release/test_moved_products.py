"""A product that has moved is refused whatever stays in its old place. Everyday work on it is not."""

import pytest

from support.release.marks import MARK, marked
from support.release.trees import bare
from support.workspace import Workspace

PRODUCT = '[tool.tiercel.products.vault]\nowns = ["private"]\n'
DEPLOY = '[tool.tiercel.deploys.open]\npublish = "../open.git"\n'
MODULES = ("keys", "locks", "doors")


def write_modules(workspace, folder, text=MARK):
    for name in MODULES:
        workspace.write(f"{folder}/{name}.py", f"def {name}():\n    return '{text} {name * 9}'\n")


@pytest.fixture
def vault(workspace):
    workspace.table(DEPLOY + PRODUCT)
    write_modules(workspace, "private")
    workspace.write("private/README.md", "# The vault")
    workspace.commit()
    return workspace


def move(workspace, *names):
    (workspace.root / "paid").mkdir(exist_ok=True)
    workspace.git("mv", *(f"private/{name}.py" for name in names), "paid")


def is_refused(workspace, *words):
    return workspace.run("build", "open").is_refusal("products.vault.owns names private", "moved", *words)


def test_moving_most_of_a_product_is_refused_also_after_later_removals(vault):
    move(vault, *MODULES)
    assert is_refused(vault, "mostly moved, one of them to paid/")

    vault.write("private/notes.txt", "It has moved.")
    vault.commit()
    vault.git("rm", "--quiet", "private/notes.txt")
    vault.commit()
    assert is_refused(vault)

    vault.write("pyproject.toml", vault.read("pyproject.toml").replace('["private"]', '["private", "paid"]'))
    assert vault.run("build", "open").exit_code == 0 and marked(vault.contents("dist")) == []


@pytest.mark.parametrize("way", ["copied first", "rewritten"])
def test_a_move_that_git_does_not_call_a_rename_is_found(vault, way):
    if way == "copied first":
        write_modules(vault, "paid")
        vault.commit()
    else:
        write_modules(vault, "paid/vault", "nothing like the old " * 20)
    vault.git("rm", "--quiet", *(f"private/{name}.py" for name in MODULES))
    vault.commit()

    assert is_refused(vault, "paid/")


def test_moving_a_products_sources_is_refused_though_most_of_its_files_stay(vault):
    vault.table('[tool.tiercel.domains.vault]\nsources = ["private/src"]')
    vault.write("private/src/safe.py", f"KEY = '{MARK}'")
    vault.commit()
    vault.git("mv", "private/src", "paid")
    vault.write("pyproject.toml", vault.read("pyproject.toml").replace("private/src", "paid"))
    vault.commit()

    assert is_refused(vault, "in private/src have all moved", "paid/safe.py")


def test_one_file_may_leave_a_product_while_others_are_deleted_or_renamed_within_it(vault):
    move(vault, "keys")
    vault.git("mv", "private/locks.py", "private/bolts.py")
    vault.git("rm", "--quiet", "private/README.md")
    vault.write("paid/README.md", "Another text altogether.")
    vault.commit()

    assert vault.run("build", "open").exit_code == 0


@pytest.mark.parametrize("kept", [True, False])
def test_the_public_part_may_have_left_before_the_folder_became_a_product(workspace, kept):
    write_modules(workspace, "private", "public")
    if kept:
        workspace.write("private/secret.py", f"{MARK} = 1")
    workspace.commit()
    move(workspace, *MODULES)
    workspace.commit()
    for number in range(0 if kept else 4):
        workspace.write(f"private/new{number}.py", f"{MARK} = {number}")
    workspace.table(DEPLOY + PRODUCT)
    workspace.commit()

    assert workspace.run("build", "open").exit_code == 0 and marked(workspace.contents("dist")) == []


def test_publishing_from_a_shallow_clone_fetches_the_history_and_finds_the_move(vault, tmp_path):
    target = bare(tmp_path / "open.git")
    move(vault, *MODULES)
    vault.commit()
    vault.git("clone", "--quiet", "--depth=1", vault.root.as_uri(), str(tmp_path / "shallow"))

    run = Workspace(tmp_path / "shallow").run("build", "open", "--publish", "--no-coverage")

    assert run.is_refusal("mostly moved") and not target.git("rev-list", "--all")
