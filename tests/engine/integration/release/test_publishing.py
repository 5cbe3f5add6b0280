"""Committing an artifact to a git remote or to a folder."""

import os
import signal
import socket

import pytest

from support.release.trees import bare, checked_out, cloned
from support.workspace import Workspace, wait_until


@pytest.fixture
def remote(tmp_path):
    return bare(tmp_path / "remote.git")


@pytest.fixture
def folder(tmp_path):
    return Workspace(tmp_path / "private folder")


@pytest.fixture
def shop(workspace, remote, folder):
    workspace.table(f"""
        [tool.tiercel.deploys.web]
        clients = ["portal"]
        publish = "{remote.root}"
        publish-private = "{folder.root}"
        [tool.tiercel.clients.portal.docs]
        coverage = [{{ id = "shop", suite = "shop" }}]
    """)
    workspace.add_test("shop:unit", "assert checkout() == 'paid'")
    workspace.write("old/näme.txt", "old")
    workspace.write("run.sh", "true").chmod(0o755)
    workspace.commit()
    return workspace


def publish(shop, *flags, **options):
    return shop.run("build", "web", "--no-coverage", *(flags or ["--publish", "--update-private"]), **options)


def commits(repository):
    return repository.git("rev-list", "--all").split()


def hook(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.slow
def test_both_targets_get_each_artifact_once_and_keep_the_files_that_others_added(shop, remote, folder, tmp_path):
    shown = shop.run("build", "web", "--publish", "--update-private", "--dry-run")
    assert "Would test shop" in shown.stdout and "A run.sh" in shown.stdout
    assert (commits(remote), folder.root.exists(), (shop.root / "dist").exists(), shown.folder) == (
        [],
        False,
        False,
        None,
    )

    assert shop.run("build", "web", "--publish", "--update-private").exit_code == 0
    clone = cloned(remote.root, tmp_path / "clone")
    assert checked_out(clone) == checked_out(folder) == shop.contents("dist/web")
    assert "docs/coverage/shop/index.html" in checked_out(clone) and os.access(clone.root / "run.sh", os.X_OK)
    assert shop.git("rev-parse", "HEAD").strip() in remote.git("log", "trunk")

    again = shop.run("build", "web", "--publish", "--update-private", env={"TZ": "Asia/Tokyo"})
    assert again.stdout.count("has this artifact already") == 2
    assert (len(commits(remote)), len(commits(folder))) == (1, 1)

    for theirs in (clone, folder):
        theirs.write("CNAME", "theirs")
        theirs.commit()
    clone.git("push", "--quiet")
    folder.write("notes.txt", "untracked")
    shop.git("rm", "-r", "--quiet", "old")
    shop.write("old", "now a file")
    shop.commit()

    assert publish(shop).exit_code == 0
    expected = shop.contents("dist/web") | {"CNAME": b"theirs"}
    assert checked_out(cloned(remote.root, tmp_path / "clone")) == expected
    assert checked_out(folder) == expected | {"notes.txt": b"untracked"}
    assert (len(commits(remote)), len(commits(folder))) == (3, 3)


def test_a_rejected_push_or_a_target_that_moved_is_an_error_and_nothing_is_forced(shop, remote, tmp_path):
    publish(shop, "--publish")
    last, artifact = commits(remote), shop.contents("dist")
    shop.write("new.txt")
    shop.commit()

    hook(remote.root / "hooks/pre-receive", "echo 'trunk is protected'; exit 1")
    assert publish(shop, "--publish").is_refusal("rejected the push", "trunk is protected")
    assert (commits(remote), shop.contents("dist")) == (last, artifact)

    # Someone else pushes between the preparing and the push: here, as the private target takes its commit.
    (remote.root / "hooks/pre-receive").unlink()
    rival, private = cloned(remote.root, tmp_path / "rival"), bare(tmp_path / "private folder")
    rival.git("commit", "--quiet", "--allow-empty", "--message", "Rival")
    hook(private.root / "hooks/post-receive", f"unset GIT_DIR; git -C '{rival.root}' push --quiet")
    assert publish(shop).is_refusal("rejected the push", "Nothing was forced")
    assert commits(remote) == commits(rival)


def test_uncommitted_changes_are_refused(shop):
    shop.write("notes.txt")
    assert publish(shop).is_refusal("uncommitted", "notes.txt")
    shop.commit()
    shop.write("run.sh", "false")
    assert publish(shop).is_refusal("uncommitted", "run.sh")


def test_a_folder_with_someone_elses_file_in_the_way_is_refused(shop, remote, folder):
    shop.write("notes.txt")
    shop.commit()
    folder.write("notes.txt", "mine")
    assert publish(shop).is_refusal("did not make")
    folder.git("init", "--quiet")
    folder.write(".git/info/exclude", "notes.txt")
    assert publish(shop).is_refusal("notes.txt is in the way")
    assert (checked_out(folder), commits(remote)) == ({"notes.txt": b"mine"}, [])


def test_a_target_that_holds_the_source_tree_is_refused(shop, remote, tmp_path):
    shop.git("push", "--quiet", str(remote.root), "HEAD:trunk")
    assert publish(shop, "--publish").is_refusal("shares this workspace's history")
    ahead = cloned(remote.root, tmp_path / "ahead")
    ahead.git("commit", "--quiet", "--allow-empty", "--message", "Never fetched")
    ahead.git("push", "--quiet")
    assert publish(shop, "--publish").is_refusal("holds a workspace of its own")


def test_credentials_are_neither_printed_nor_shipped(shop, remote):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://hunter2:hunter2@127.0.0.1:{unheard.getsockname()[1]}/web.git?token=hunter2"
        table = shop.read("pyproject.toml")
        shop.write("pyproject.toml", table.replace(str(remote.root), "client"))
        shop.commit()
        shop.git("remote", "add", "client", url)
        unreached = publish(shop, "--publish", env={"no_proxy": "*"})

    shop.write("pyproject.toml", table.replace(str(remote.root), url))
    shipped = shop.run("build", "web")

    assert unreached.is_refusal("Cannot read client", "127.0.0.1") and shipped.is_refusal("has credentials")
    assert "hunter2" not in unreached.text + shipped.text


def test_a_failed_test_publishes_nothing(shop, remote, folder):
    shop.add_test("shop:unit", "assert False")
    shop.commit()

    assert shop.run("build", "web", "--publish", "--update-private").exit_code == 1
    assert (commits(remote), folder.root.exists()) == ([], False)


@pytest.mark.slow
def test_a_folder_is_restored_if_git_fails_to_write_one_of_its_files(shop, folder):
    publish(shop, "--update-private")
    before = checked_out(folder), commits(folder)
    # Git fails at the last file, after it has written and removed the others.
    folder.write(".git/info/attributes", "zz.txt filter=broken")
    folder.git("config", "filter.broken.smudge", "false")
    folder.git("config", "filter.broken.required", "true")
    for name in ("added/file.txt", "run.sh", "zz.txt"):
        shop.write(name, "new")
    shop.git("rm", "-r", "--quiet", "old")
    shop.commit()

    assert publish(shop, "--update-private").is_refusal("Cannot publish to", "zz.txt")
    assert (checked_out(folder), commits(folder)) == before
    assert folder.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_a_kill_midway_leaves_a_remote_as_it_was_and_a_folder_whole(shop, remote, folder, tmp_path):
    publish(shop)
    last, artifact, waiting = commits(remote), shop.contents("dist/web"), tmp_path / "waiting"
    shop.write("zz.txt", "new")
    shop.commit()
    wait = f"touch '{waiting}'; while [ -e '{waiting}' ]; do sleep 0.05; done"
    hook(remote.root / "hooks/pre-receive", wait)
    folder.write(".git/info/attributes", "zz.txt filter=slow")
    folder.git("config", "filter.slow.smudge", f"{wait}; cat")

    for flag in ("--publish", "--update-private"):
        started = shop.start("build", "web", "--no-coverage", flag)
        wait_until(waiting.exists)
        os.killpg(started.process.pid, signal.SIGKILL)
        started.wait()
        waiting.unlink()
        wait_until(lambda: not shop.survivors())

    assert (commits(remote), shop.contents("dist/web")) == (last, artifact)
    assert (folder.read("zz.txt"), folder.git("status", "--porcelain"), len(commits(folder))) == ("new", "", 2)
