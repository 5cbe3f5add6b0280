"""A repository that git refuses, or cannot read, is never taken for none."""

import pytest

from support.workspace import Workspace
from tiercel import git


def overwrite(name, text="garbage"):
    def damage(workspace):
        workspace.write(name, text)
        return {}

    return damage


def branch(workspace):
    return overwrite(f".git/{workspace.git('symbolic-ref', 'HEAD').strip()}")(workspace)


def lost_worktree(workspace):
    (workspace.root / ".git").rename(workspace.root.parent / "moved")
    return overwrite(".git", "gitdir: /absent/.git/worktrees/one")(workspace)


FOREIGN = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null"}
DAMAGES = {
    "safe.directory": lambda _: FOREIGN,
    "bad config": overwrite(".git/config", "[broken"),
    "index": overwrite(".git/index"),
    "not a git repository": overwrite(".git/HEAD"),
    "/absent/.git": lost_worktree,
    "HEAD": branch,
    "not on PATH": lambda _: {"PATH": "/absent"},
}


@pytest.mark.parametrize("words", DAMAGES)
def test_each_question_fails_with_gits_words(empty, monkeypatch, words):
    empty.write("backend/file")
    empty.commit()
    for name, value in ({"LC_ALL": "C"} | DAMAGES[words](empty)).items():
        monkeypatch.setenv(name, value)
    questions = [git.check, lambda root: git.ask(root, "diff", "HEAD")]
    questions += [git.commit] if words != "index" else []
    questions += [git.files, lambda root: git.ignored(root, ["file"])] if words != "HEAD" else []

    for question in questions:
        with pytest.raises(git.GitError, match=words):
            question(empty.root / "backend")


@pytest.mark.parametrize("lost", [True, False])
def test_a_question_that_needs_a_damaged_object_fails(empty, lost):
    empty.write("file", "text")
    empty.commit()
    blob = empty.git("rev-parse", "HEAD:file").strip()
    (empty.root / f".git/objects/{blob[:2]}/{blob[2:]}").unlink()
    if not lost:
        empty.write(f".git/objects/{blob[:2]}/{blob[2:]}", "garbage")

    with pytest.raises(git.GitError):
        git.ask(empty.root, "cat-file", "blob", "HEAD:./file")


def test_no_repository_no_commit_and_an_unknown_name_are_no_errors(empty, monkeypatch):
    root = empty.write("backend/file").parent
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(empty.root.parent))
    (empty.root / ".git").mkdir()
    assert (git.files(root), git.commit(root), git.ignored(root, ["file"])) == (None, None, set())

    empty.git("init", "--quiet")
    assert (git.files(root), git.commit(root), git.ask(root, "cat-file", "blob", "HEAD:absent")) == ([], None, None)

    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(empty.root))
    assert git.files(root) is None


@pytest.mark.slow
def test_commands_that_need_git_say_so_and_a_plain_run_goes_on(empty):
    backend = Workspace(empty.root / "backend").as_shop()
    backend.add_test("shop:unit", "assert checkout()")
    empty.commit()
    env = FOREIGN | {"LANGUAGE": "de", "LC_ALL": "C.UTF-8"}

    run = backend.tiercel("test", "--env", "current", env=env)

    assert run.exit_code == 0 and "safe.directory" in run.stdout
    assert backend.report()["commit"] is None
    for words in ("init --github", "test --changed", "test --resume", "test --watch", "coverage gaps"):
        assert backend.tiercel(*words.split(), env=env).is_refusal("safe.directory")
    assert not list(empty.root.rglob(".github"))


@pytest.mark.slow
def test_a_shard_runs_in_such_a_repository_but_the_merge_needs_git(workspace):
    workspace.add_test("shop:unit", "assert checkout()")
    workspace.commit()

    shard = workspace.tiercel("test", "--shard", "1/1", env=FOREIGN)

    assert shard.exit_code == 0
    assert workspace.tiercel("merge", shard.folder, env=FOREIGN).is_refusal("safe.directory")
    assert workspace.tiercel("merge", shard.folder).exit_code == 0
