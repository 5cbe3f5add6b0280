"""No change is missed, whatever it is and however git is set up."""

import os
import shlex

import pytest

from support.changes.monorepo import append, monorepo, selected
from support.workspace import Workspace
from tiercel import git
from tiercel.changes.history import base
from tiercel.changes.lines import Edit, edits

SETTINGS = {
    "diff.noprefix": "true",
    "diff.mnemonicPrefix": "true",
    "diff.external": "true",
    "diff.renames": "copies",
    "diff.algorithm": "patience",
    "diff.context": "7",
    "diff.interHunkContext": "50",
    "diff.ignoreSubmodules": "all",
    "diff.relative": "true",
    "diff.orderFile": "absent",
    "diff.autoRefreshIndex": "false",
    "diff.blank.textconv": "true",
    "color.ui": "always",
    "core.quotePath": "true",
    "status.showUntrackedFiles": "no",
}


def python_edits(root):
    return edits(root, base(root), lambda name: name.endswith(".py"))


@pytest.fixture
def repo(empty):
    return monorepo(empty)


def numbered(first, last):
    return "".join(f"value_{number} = {number}\n" for number in range(first, last + 1))


def test_a_file_moved_between_domains_selects_both(repo):
    repo.write("src/mail/moved.py", numbered(1, 20))
    repo.commit()
    repo.git("mv", "src/mail/moved.py", "src/shop/moved.py")

    assert selected(repo) == "shop,mail"


@pytest.mark.parametrize("name", ["with space.txt", "größe 日本.py", 'new\nline "q".py', os.fsdecode(b"latin\xe9.py")])
def test_an_odd_name_selects_its_domain_untracked_and_deleted(repo, name):
    path = repo.write(f"src/mail/{name}", "x = 1\n")
    assert selected(repo) == "mail"
    repo.commit()
    path.unlink()
    assert selected(repo) == "mail"


def test_a_change_that_is_only_in_the_index_or_hidden_from_git_selects(repo):
    original = repo.read("src/mail/__init__.py")
    append(repo, "src/mail/__init__.py")
    repo.git("add", "--all")
    repo.write("src/mail/__init__.py", original)
    repo.git("update-index", "--assume-unchanged", "src/shop/__init__.py", "src/money/__init__.py")
    append(repo, "src/shop/__init__.py")

    assert selected(repo) == "shop,mail"


def test_what_looks_like_a_tools_file_selects_only_as_a_tracked_fixture(repo):
    repo.write("tests/shop/unit/.coverage")
    repo.write("tests/mail/unit/samples/old.egg-info/PKG-INFO")
    repo.git("add", "--force", "tests/mail")

    assert selected(repo) == "mail"


def test_a_deleted_module_selects_those_who_still_import_it(repo):
    repo.write("src/money/rates.py")
    repo.git("rm", "--quiet", "src/money/__init__.py")

    assert selected(repo) == "shop,billing,money"


def test_a_submodule_selects_when_bumped_or_dirty_and_gives_its_lines(repo, tmp_path):
    library = Workspace(tmp_path / "library")
    library.write("tool.py", numbered(1, 3))
    library.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(library.root), "src/mail/vendor")
    repo.git("config", "--file", ".gitmodules", "submodule.src/mail/vendor.ignore", "all")
    repo.commit()
    repo.git("config", "diff.ignoreSubmodules", "all")
    Workspace(repo.root / "src/mail/vendor").git("config", "status.showUntrackedFiles", "no")

    new = repo.write("src/mail/vendor/new.py")
    assert selected(repo) == "mail"
    new.unlink()
    assert git.ignored(repo.root, ["a.so", "src/mail/vendor/b.so", "c.py", "build/"]) == {"a.so", "build/"}
    append(repo, "src/mail/vendor/tool.py")
    assert selected(repo) == "mail"
    Workspace(repo.root / "src/mail/vendor").commit()
    assert selected(repo) == "mail"
    assert python_edits(repo.root) == {"src/mail/vendor/tool.py": Edit({4})}


def test_a_ref_adds_this_branchs_commits_and_none_of_its_own(repo):
    repo.git("switch", "--quiet", "--create", "topic")
    append(repo, "src/mail/__init__.py")
    repo.commit()
    repo.git("switch", "--quiet", "main")
    append(repo, "src/money/__init__.py")
    repo.commit()
    repo.git("switch", "--quiet", "topic")
    append(repo, "tests/shop/e2e/test_journey.py")

    assert selected(repo, "--changed", "main") == "mail,shop:e2e"
    assert selected(repo) == "shop:e2e"


def test_a_shallow_clone_is_refused_with_a_command_that_fixes_it(repo, tmp_path):
    repo.git("switch", "--quiet", "--create", "topic")
    append(repo, "src/mail/__init__.py")
    repo.commit()
    clone = Workspace(tmp_path / "clone")
    repo.git("clone", "--quiet", "--depth", "1", "--branch", "topic", f"file://{repo.root}", str(clone.root))

    assert clone.tiercel("test", "--changed", "origin/main").is_refusal("shallow", "git fetch --unshallow origin")
    clone.git("fetch", "--quiet", "--depth", "1", "origin", "main:refs/remotes/origin/main")
    refused = clone.tiercel("test", "--changed", "origin/main")
    assert refused.is_refusal("too shallow", "merge base")

    clone.git(*shlex.split(refused.stderr.partition("Run: git ")[2]))
    assert selected(clone, "--changed", "origin/main") == "mail"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--changed", "mian"], 'Did you mean "main"?'),
        (["--changed", "origin/other"], "If it was not fetched"),
        (["--changed", ""], "empty REF"),
        (["--changed", "unit"], "tiercel test unit --changed"),
        (["--print"], "--print needs --changed"),
        (["--changed", "--print", "--json"], "--print cannot go with --json"),
        (["--changed", "--resume"], "cannot go with"),
    ],
)
def test_a_mistake_is_refused(repo, arguments, words):
    assert repo.tiercel("test", *arguments).is_refusal(words)


def test_without_a_repository_it_is_refused(workspace):
    ceiling = {"GIT_CEILING_DIRECTORIES": str(workspace.root.parent), "LC_ALL": "C"}
    assert workspace.tiercel("test", "--changed", env=ceiling).is_refusal("not a git repository")


def test_before_any_commit_everything_is_new(workspace):
    workspace.git("init", "--quiet")
    assert selected(workspace) == "all"


def test_gits_settings_change_nothing_in_a_workspace_below_the_top(empty, monkeypatch):
    repo = monorepo(empty, "back end/")
    repo.write("back end/src/mail/long.py", numbered(1, 30))
    repo.write("back end/src/mail/old name.py", numbered(40, 60))
    repo.write(".gitattributes", "*.py diff=blank\nlong.py -diff\n")
    repo.commit()
    for name, value in SETTINGS.items():
        repo.git("config", name, value)
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=9")
    root = repo.root / "back end"
    text = numbered(1, 30).replace("= 3\n", "= 0\n").replace("value_9 = 9\n", "").replace("= 20\n", "= 0\n")
    (root / "src/mail/long.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (root / "src/mail/old name.py").unlink()
    (root / "src/mail/né.py").write_text(numbered(40, 61))
    (root / "src/mail/new.py").write_bytes(b"a = 1\rb = 2")
    os.utime(root / "src/shop/__init__.py", (1, 1))

    assert selected(repo, cwd="back end") == "mail"
    assert python_edits(root) == {
        "src/mail/long.py": Edit({3, 19}, cuts={8}),
        "src/mail/né.py": Edit({22}),  # it was "old name.py"
        "src/mail/new.py": Edit({1, 2}),
    }

    repo.git("config", "--unset", "diff.orderFile")  # git cannot commit with it
    repo.write("front end/app.js")
    assert selected(repo, cwd="back end") == "all"
    append(repo, "back end/pyproject.toml", '[[tool.tiercel.impact]]\npaths = ["../front end"]\nselects = ["e2e"]\n')
    repo.commit()
    append(repo, "front end/app.js")
    assert selected(repo, cwd="back end") == "shop:e2e"


def test_from_a_hook_it_selects_and_gits_variables_do_not_reach_the_tests(workspace):
    repo = monorepo(workspace)
    hook = repo.write(".git/hooks/pre-commit", "#!/bin/sh\nexec tiercel test --changed --no-coverage\n")
    hook.chmod(0o755)
    repo.add_file(
        "mail:unit",
        """
        def test_own_repository(tmp_path):
            (tmp_path / "own").touch()
            subprocess.run("git init && git add own", shell=True, cwd=tmp_path, check=True)
            assert (tmp_path / ".git/index").exists()
        """,
    )
    repo.git("add", "--all")

    repo.git(f"--git-dir={repo.root}/.git", "commit", "--message", "Checked")

    (junit,) = repo.root.glob(".tiercel/runs/*/junit.xml")
    assert "test_own_repository" in junit.read_text() and "test_shop" not in junit.read_text()
    assert "own" not in repo.git("ls-files").split()


def test_it_runs_what_is_affected_and_its_own_output_is_no_change(workspace):
    repo = monorepo(workspace)
    repo.write(".gitignore")
    repo.commit()
    append(repo, "src/billing/__init__.py")

    run = repo.tiercel("test", "--changed", "main")

    assert run.statuses == {"shop:unit": "passed", "billing:unit": "passed", "shop:e2e": "passed"}
    assert run.manifest["options"]["base"] == "main"
    assert repo.report("shop-billing")["verdict"] == "passed"
    assert selected(repo, "unit", "--changed") == "billing,shop:unit"
    repo.git("checkout", "src")
    nothing = repo.tiercel("test", "--changed")
    assert (nothing.exit_code, nothing.folder) == (0, run.folder) and "nothing is affected" in nothing.text
    assert selected(repo, env={"CLAUDECODE": "1"}) == "none"
