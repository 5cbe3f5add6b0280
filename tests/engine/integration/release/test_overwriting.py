"""What publishing refuses to undo in a target."""

import pytest

from support.release.trees import bare, checked_out, cloned
from support.workspace import Workspace

LINES = "".join(f"line {number}\n" for number in range(20))


class Target:
    """A repository to publish to. `work` is a checkout in which a maintainer edits it."""

    def __init__(self, kind, top):
        self.kind = kind
        self.repository = bare(top / "target.git") if kind == "remote" else Workspace(top / "target")

    @property
    def work(self):
        root = self.repository.root
        return cloned(root, root.with_name("clone")) if self.kind == "remote" else self.repository

    def save(self, work, *options):
        work.git("add", "--all")
        work.git("commit", *(options or ("--quiet", "--message", "Hotfix")))
        if self.kind == "remote":
            work.git("push", "--quiet", "--force")

    @property
    def commits(self):
        return self.repository.git("rev-list", "--all").split()

    def read(self, name):
        return self.repository.git("show", f"HEAD:{name}")


@pytest.fixture
def target(request, tmp_path):
    return Target(getattr(request, "param", "remote"), tmp_path)


@pytest.fixture
def private(tmp_path):
    return Workspace(tmp_path / "private")


@pytest.fixture
def shop(workspace, target, private):
    workspace.table(f"""
        [tool.tiercel.deploys.web]
        publish = "{target.repository.root}"
        publish-private = "{private.root}"
    """)
    workspace.add_test("shop:unit", "pass")
    for name in ("a.txt", "b.txt", "c.txt", "d.txt"):
        workspace.write(name, LINES)
    workspace.commit()
    return workspace


remote_and_checkout = pytest.mark.parametrize("target", ["remote", "checkout"], indirect=True)


def publish(shop, *flags):
    return shop.run("build", "web", "--publish", "--no-coverage", *flags)


def change(shop, name, text):
    shop.write(name, text)
    shop.commit()
    return shop.git("rev-parse", "HEAD").strip()


@pytest.mark.slow
@remote_and_checkout
def test_edits_in_the_target_are_listed_before_any_test_and_only_overwrite_undoes_them(shop, target, private):
    publish(shop)
    work = target.work
    work.write("a.txt", "hotfix")
    (work.root / "b.txt").unlink()
    (work.root / "c.txt").chmod(0o755)
    for name in ("d.txt", "new.txt", "folder/file.txt", "CNAME"):
        work.write(name, "theirs")
    target.save(work)
    shop.git("rm", "--quiet", "d.txt")
    shop.write("folder", "a file")
    change(shop, "new.txt", "ours")
    before = target.commits

    refused = shop.run("build", "web", "--publish", "--update-private")

    assert refused.is_refusal("--overwrite") and refused.folder is None
    assert [line.strip() for line in refused.stderr.splitlines() if line.startswith("  ")] == [
        "a.txt (edited)",
        "b.txt (deleted)",
        "c.txt (mode changed)",
        "d.txt (edited)",
        "folder/file.txt (added)",
        "new.txt (added)",
    ]
    assert target.commits == before and not private.root.exists()
    assert "Overwrote a.txt (edited" in publish(shop, "--overwrite").stdout
    assert target.commits[1:] == before
    assert checked_out(target.work) == shop.contents("dist/web") | {"CNAME": b"theirs"}


@remote_and_checkout
def test_an_older_commit_is_refused_also_after_a_release_that_changed_nothing(shop, target):
    publish(shop)
    between = change(shop, "a.txt", "a mistake")
    change(shop, "a.txt", LINES)
    assert "has this artifact already" in publish(shop).stdout and len(target.commits) == 1
    shop.git("checkout", "--quiet", between)

    assert publish(shop, "--dry-run").is_refusal("is newer than this commit")
    assert publish(shop, "--overwrite").exit_code == 0
    assert (target.read("a.txt"), len(target.commits)) == ("a mistake", 2)


@pytest.mark.slow
def test_an_empty_commit_records_an_unchanged_release_if_the_host_takes_only_branches(shop, target):
    target.repository.write("hooks/update", '#!/bin/sh\ntest "$1" = refs/heads/trunk\n').chmod(0o755)
    publish(shop)
    between = change(shop, "a.txt", "a mistake")
    change(shop, "a.txt", LINES)
    assert [publish(shop).exit_code for _ in range(2)] == [0, 0]
    assert len(target.commits) == 2 and not target.repository.git("diff", "HEAD~", "HEAD")
    shop.git("checkout", "--quiet", between)

    assert publish(shop).is_refusal("is newer than this commit")


def test_overwrite_is_refused_where_nothing_is_published(shop):
    assert shop.run("build", "web", "--overwrite").is_refusal("--overwrite", "--publish")


@pytest.mark.slow
@remote_and_checkout
def test_an_edit_that_the_source_has_too_is_accepted_but_a_rollback_in_the_target_is_not(shop, target):
    change(shop, "d.txt", "second")
    publish(shop)
    work, fixed = target.work, LINES.replace("line 3", "fixed")
    for name in ("a.txt", "b.txt", "c.txt", "new.txt"):
        work.write(name, fixed)
    work.write("d.txt", LINES)
    target.save(work)
    for name in ("a.txt", "b.txt", "new.txt"):
        shop.write(name, fixed)
    change(shop, "c.txt", fixed + "and more\n")
    shop.write("new.txt", "rewritten since")
    change(shop, "b.txt", "rewritten since")

    refused = publish(shop)
    assert refused.is_refusal("d.txt (edited)") and refused.stderr.count(".txt (") == 1
    change(shop, "d.txt", LINES)
    assert publish(shop).exit_code == 0 and target.read("c.txt") == fixed + "and more\n"


@pytest.mark.slow
@remote_and_checkout
def test_line_endings_that_git_converted_do_not_count_as_an_edit(shop, target):
    shop.write(".gitattributes", "a.txt text eol=crlf\nb.txt text=auto\n")
    for name, content in {"a.txt": b"1\r\n2\r\n", "b.txt": b"1\r\n2\n", "c.txt": b"1\r\n2\r\n"}.items():
        (shop.root / name).write_bytes(content)
    shop.commit()
    publish(shop)
    work = target.work
    work.write("docs/theirs.txt")
    target.save(work)
    shop.write("a.txt", "new")
    change(shop, "b.txt", "new")
    assert publish(shop).exit_code == 0

    work = target.work
    work.write("c.txt", "1\n2\n")
    target.save(work)
    assert publish(shop).is_refusal("c.txt (edited)")  # no attribute asks for that
    shop.write(".gitattributes", "*.txt text\n")
    change(shop, "c.txt", "new")
    assert publish(shop).exit_code == 0


@pytest.mark.slow
def test_edits_are_found_after_an_amend_a_squash_or_the_removal_of_the_manifest(shop, target):
    publish(shop)
    work = target.work
    work.write("a.txt", "hotfix")
    (work.root / "b.txt").unlink()
    (work.root / "c.txt").chmod(0o755)
    target.save(work, "--amend", "--no-edit")
    assert publish(shop).is_refusal("a.txt (edited)", "b.txt (deleted)", "c.txt (mode changed)")

    target.save(target.work, "--amend", "--message", "Squashed")
    assert publish(shop).is_refusal("a.txt (edited)", "no commit there says which source")

    publish(shop, "--overwrite")
    work = target.work
    (work.root / "tiercel-manifest.json").unlink()
    target.save(work)
    assert publish(shop).is_refusal("tiercel-manifest.json (deleted)")


@pytest.mark.slow
@pytest.mark.parametrize("rewrite", ["rebase", "squash"])
def test_a_release_from_another_branch_is_not_replaced_until_that_is_rebased_or_squashed_in(shop, target, rewrite):
    trunk = shop.git("branch", "--show-current").strip()
    shop.git("switch", "--quiet", "--create", "fixes")
    change(shop, "a.txt", "one")
    change(shop, "b.txt", "two")
    publish(shop)
    shop.git("switch", "--quiet", trunk)
    change(shop, "c.txt", "three")
    assert publish(shop).is_refusal("has changes that this commit")

    if rewrite == "rebase":
        shop.git("cherry-pick", "..fixes")
        change(shop, "a.txt", "four")
    else:
        shop.git("merge", "--squash", "fixes")
        shop.commit()
    assert publish(shop).exit_code == 0


@pytest.mark.slow
def test_a_clone_that_lacks_the_releases_source_fetches_its_history_or_says_how_to_get_it(shop, target, tmp_path):
    old = cloned(shop.root, tmp_path / "old")
    change(shop, "a.txt", "released")
    publish(shop)
    change(shop, "a.txt", "next")
    shop.git("clone", "--quiet", "--depth=1", shop.root.as_uri(), str(tmp_path / "shallow"))
    shallow = Workspace(tmp_path / "shallow")

    assert publish(old).is_refusal("does not have", "Fetch")
    shallow.git("remote", "set-url", "origin", str(tmp_path / "gone"))
    assert publish(shallow).is_refusal("--unshallow")
    shallow.git("remote", "set-url", "origin", shop.root.as_uri())
    assert publish(shallow, "--dry-run").is_refusal("--unshallow")
    assert "Fetched" in publish(shallow).stdout and target.read("a.txt") == "next"

    shop.git("branch", "older", "HEAD~")
    shop.git("clone", "--quiet", "--depth=1", "--branch=older", shop.root.as_uri(), str(tmp_path / "older"))
    assert publish(Workspace(tmp_path / "older")).is_refusal("may undo a newer release")


@pytest.mark.slow
def test_an_edit_made_while_the_tests_run_is_seen_before_any_target_changes(shop, target, private):
    publish(shop)
    work = target.work
    change(work, "a.txt", "hotfix")
    shop.add_test("shop:unit", f"subprocess.run(['git', '-C', '{work.root}', 'push'], check=True)")
    shop.commit()

    run = shop.run("build", "web", "--publish", "--update-private", "--env", "current")

    assert run.is_refusal("a.txt (edited)") and run.statuses == {"shop:unit": "passed"}
    assert target.read("a.txt") == "hotfix" and not private.root.exists()


@pytest.mark.slow
def test_a_target_that_is_set_back_just_before_the_push_is_not_moved_forward_again(shop, target, private):
    publish(shop)
    work = target.work
    work.write("retracted.txt")
    target.save(work)
    change(shop, "b.txt", "next")
    hook = bare(private.root).write(
        "hooks/post-receive", f"#!/bin/sh\ngit --git-dir='{target.repository.root}' update-ref HEAD HEAD~\n"
    )
    hook.chmod(0o755)

    assert publish(shop, "--update-private", "--overwrite").is_refusal("moved on")
    assert len(target.commits) == 1
