"""What a task and the cache may do to the files at the task's outputs."""

import os
import shutil

import pytest

from support.workspace import wait_until

COPIES = "for name in $(ls in); do cp in/$name out/$name; done"


def message(run):
    assert run.exit_code == 1
    return run.json["failures"][0]["message"]


def test_outputs_are_restored_whole_with_the_log_and_beside_the_users_files(workspace):
    workspace.write("in/a", "a")
    workspace.write("in/b", "b").chmod(0o755)
    workspace.write("out/mine", "mine")
    workspace.add_task("gen", f"{COPIES}; ln -s a out/link; mkdir -m 700 out/empty; echo done", outputs=["out"])
    assert workspace.run_tasks("gen").exit_code == 0
    first = workspace.contents("out")

    (workspace.root / "in/b").rename(workspace.root / "in/c")
    assert workspace.run_tasks("gen").tasks == {"gen": "ran"}
    assert workspace.contents("out").keys() == {"a", "c", "link", "mine"}

    (workspace.root / "in/c").rename(workspace.root / "in/b")
    restored = workspace.tiercel("run", "gen")
    assert restored.last_line == "0 ran, 1 reused, 0 failed, 0 not run" and "| done" in restored.stdout
    assert workspace.contents("out") == first
    out = workspace.root / "out"
    assert (
        os.access(out / "b", os.X_OK)
        and os.readlink(out / "link") == "a"
        and (out / "empty").stat().st_mode & 0o777 == 0o700
    )


def test_an_edit_of_an_output_is_never_lost(workspace):
    workspace.write("in/a", "a")
    workspace.add_task("gen", COPIES, outputs=["out/"])
    assert workspace.run_tasks("gen").exit_code == 0
    workspace.write("out/a", "my fix")

    assert "out/a was edited since the task gen made it" in message(workspace.run_tasks("gen"))
    assert workspace.read("out/a") == "my fix"

    run = workspace.tiercel("run", "gen", "--fresh")
    (kept,) = workspace.root.glob(".tiercel/edited/*/out/a")
    assert (run.exit_code, workspace.read("out/a"), kept.read_text()) == (0, "a", "my fix")
    assert "gen replaced out/a, which it had not left so" in run.stdout


@pytest.mark.slow
def test_a_missing_output_is_an_error_and_a_failure_keeps_the_earlier_outputs(workspace):
    workspace.write("script", "echo 1 > a; echo 1 > b")
    workspace.add_task("gen", ". ./script", outputs=["a", "b"])
    assert workspace.run_tasks("gen").exit_code == 0

    workspace.write("script", "echo 2 > a")
    assert message(workspace.run_tasks("gen")) == "The task gen passed, but did not make its output b."
    workspace.write("script", "exit 1")
    assert workspace.run_tasks("gen").tasks == {"gen": "failed"}
    assert workspace.read("b") == "1\n"


@pytest.mark.slow
def test_a_file_that_someone_saves_among_the_outputs_during_a_run_is_not_the_tasks(workspace):
    workspace.write("out/index", "old")
    workspace.add_task("gen", "touch out/began; [ -e go ] || sleep 1", outputs=["out"])
    started = workspace.start("tiercel", "run", "gen")
    wait_until((workspace.root / "out/began").exists)
    for name in ("out/index", "out/notes", "go"):
        workspace.write(name, "mine")
    assert started.wait().exit_code == 0

    assert workspace.run_tasks("gen", "--fresh").tasks == {"gen": "ran"}
    assert workspace.contents("out") == {"began": b"", "index": b"mine", "notes": b"mine"}


@pytest.mark.slow
def test_what_a_task_made_of_a_file_that_it_consumed_is_never_removed(workspace):
    workspace.write("data/header")
    workspace.write("data/mine.csv", "mine")
    workspace.add_task("pack", "cat data/header; mv data/mine.csv data/mine.txt || true", outputs=["data"])

    for _ in range(3):
        assert workspace.run_tasks("pack", "--fresh").exit_code == 0
        assert workspace.contents("data") == {"header": b"", "mine.txt": b"mine"}


@pytest.mark.slow
def test_a_users_file_that_a_killed_run_had_set_aside_comes_back(workspace):
    workspace.write("out/mine", "mine")
    workspace.add_task("gen", "cat out/mine || [ -e waiting ] || { touch waiting; sleep 60; }", outputs=["out/"])
    started = workspace.start("tiercel", "run", "gen")
    wait_until((workspace.root / "waiting").exists)
    started.process.kill()
    started.wait()
    wait_until(lambda: not workspace.survivors())

    assert "gen reads out/mine among its outputs" in workspace.tiercel("run", "gen").stdout
    assert workspace.contents("out") == {"mine": b"mine"}


@pytest.mark.slow
def test_what_an_unobserved_task_no_longer_makes_is_kept_with_the_run(workspace):
    workspace.write("in/a", "a")
    workspace.add_task("gen", COPIES, outputs=["out/"], cache=False)
    assert workspace.run_tasks("gen").exit_code == 0
    (workspace.root / "in/a").unlink()

    run = workspace.run_tasks("gen")

    assert "gen no longer makes out/a" in run.stderr
    assert (workspace.contents("out"), workspace.read(f"{run.json['run']}/removed/out/a")) == ({}, "a")


@pytest.mark.slow
def test_an_output_that_git_tracks_is_neither_removed_nor_restored_over(workspace):
    workspace.write("model", "a")
    script = "cat log/* | grep -q $(cat model) || cp model log/$(ls log | wc -l); cp model latest"
    workspace.add_task("migrate", script, outputs=["log/", "latest"])
    assert workspace.run_tasks("migrate").exit_code == 0
    workspace.commit()
    workspace.write("latest", "my fix")

    for model in "ba":
        workspace.write("model", model)
        assert workspace.run_tasks("migrate").tasks == {"migrate": "ran"}
        workspace.commit()

    assert workspace.contents("log") == {"0": b"a", "1": b"b"}
    assert [path.read_text() for path in workspace.root.glob(".tiercel/edited/*/latest")] == ["my fix"]


@pytest.mark.slow
def test_what_a_run_without_tiercel_left_is_made_again_and_the_users_own_files_stay(workspace):
    script = (
        "[ out/app -nt main ] || { grep -v broken header > out/new; cat main out/mine >> out/new; mv out/new out/app; }"
    )
    workspace.add_task("app", script + "; cat out/mine", outputs=["out"])
    for name in ("main", "header", "out/mine", "out/app"):
        workspace.write(name, f"{name}\n")
    os.utime(workspace.root / "main", (0, 0))

    assert workspace.run_tasks("app").tasks == {"app": "ran"}
    assert workspace.contents("out") == {"app": b"header\nmain\nout/mine\n", "mine": b"out/mine\n"}
    assert workspace.run_tasks("app").tasks == {"app": "reused"}
    workspace.write("header", "broken")
    assert workspace.run_tasks("app").tasks == {"app": "failed"}


@pytest.mark.slow
def test_an_output_whose_name_is_not_utf8_is_made_and_removed(workspace):
    workspace.write("in/" + os.fsdecode(b"caf\xe9"))
    workspace.add_task("gen", "cp -r in out", outputs=["out"])
    assert "is not UTF-8" in workspace.run_tasks("gen").json["tasks"][0]["unstored"]
    next((workspace.root / "in").iterdir()).unlink()

    assert workspace.run_tasks("gen").exit_code == 0
    assert workspace.contents("out") == {}


@pytest.mark.slow
def test_a_folder_that_the_command_fails_without_is_made(workspace):
    workspace.add_task("gen", "echo 1 > src/gen/a", outputs=["src/gen"])

    assert workspace.run_tasks("gen").tasks == {"gen": "ran"}
    assert workspace.run_tasks("gen", "--fresh").tasks == {"gen": "ran"}
    assert workspace.contents("src/gen") == {"a": b"1\n"}

    workspace.add_task("upload", "echo sent >> ledger; echo 1 > sent/a", outputs=["sent"])
    assert 'write that output as "sent/"' in workspace.tiercel("run", "upload").stdout
    assert workspace.read("ledger") == "sent\n"


@pytest.mark.slow
@pytest.mark.parametrize("link", ["out", "out/deep"])
def test_nothing_is_written_through_a_link_that_leads_out(workspace, tmp_path, link):
    workspace.add_task("gen", "mkdir -p out/deep; echo 1 > out/deep/a", outputs=["out"])
    assert workspace.run_tasks("gen").exit_code == 0
    shutil.rmtree(workspace.root / link)
    (workspace.root / link).symlink_to(tmp_path)

    for flags in ([], ["--fresh"]):
        run = workspace.run_tasks("gen", *flags)
        assert run.exit_code and "workspace" in run.stderr
        assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_damaged_cache_restores_nothing_and_the_task_runs(workspace):
    workspace.write("in/a", "the first")
    workspace.write("in/b", "the second")
    workspace.add_task("gen", COPIES, outputs=["out/"])
    assert workspace.run_tasks("gen").exit_code == 0
    shutil.rmtree(workspace.root / "out")
    stored = [path for path in (workspace.root / ".tiercel/store").rglob("*") if path.is_file()]
    (damaged,) = (path for path in stored if b"the second" in path.read_bytes())
    damaged.write_bytes(damaged.read_bytes().replace(b"second", b"broken"))

    assert workspace.run_tasks("gen").tasks == {"gen": "ran"}
    assert workspace.contents("out") == workspace.contents("in")


@pytest.mark.slow
def test_two_runs_at_once_make_an_output_only_once(workspace):
    workspace.add_task("gen", "sleep 1; echo 1 >> out", outputs=["out"])

    started = [workspace.start("tiercel", "run", "gen", "--json") for _ in range(2)]

    assert sorted(each.wait().tasks["gen"] for each in started) == ["ran", "reused"]
    assert workspace.read("out") == "1\n"
