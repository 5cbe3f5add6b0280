"""The one view of the files: digests, and what changed since a run began."""

import os
import time

import pytest

from support.workspace import Workspace
from tiercel import files, snapshot
from tiercel.api import load
from tiercel.snapshot import SavedDigests, Snapshot

LARGE = "x" * (2 << 20)


def file_system_tick(folder):
    """Waits until the file system's clock has moved on, and returns its time."""
    (marker := folder / "clock").touch()
    before = marker.stat().st_ctime_ns
    while marker.stat().st_ctime_ns == before:
        marker.touch()
    return marker.stat().st_ctime_ns


def edit_and_keep_times(path):
    times = path.stat()
    path.write_text("new")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def edit_and_undo(path):
    path.write_text("new")
    path.write_text("old")


@pytest.mark.parametrize(
    ("action", "change"),
    [
        (lambda path: path.read_text(), None),
        (lambda path: path.unlink(), "removed"),
        (edit_and_keep_times, "edited"),
        (edit_and_undo, "edited"),
        (lambda path: path.chmod(0o700), "touched"),
        (lambda path: os.link(path, path.with_name("link")), "touched"),
    ],
)
def test_it_tells_what_happened_to_a_file(tmp_path, action, change):
    (path := tmp_path / "file").write_text("old")
    before = Snapshot(tmp_path, ["file"], file_system_tick(tmp_path))

    action(path)

    assert before.change(path) == change
    assert before.changed(["file"]) == ([] if change in (None, "touched") else ["file"])


def test_a_file_that_was_absent_counts_as_added(tmp_path):
    before = Snapshot(tmp_path, ["file"])

    (tmp_path / "file").touch()

    assert before.change(tmp_path / "file") == "added"


def test_of_a_file_that_it_does_not_hold_any_change_of_the_inode_is_an_edit(tmp_path):
    for name in ("edited", "kept"):
        (tmp_path / name).write_text("old")
    before = Snapshot(tmp_path, (), file_system_tick(tmp_path))

    edit_and_keep_times(tmp_path / "edited")

    assert before.changed(["edited", "kept", "absent"]) == ["edited"]


def test_a_large_file_is_known_by_its_size_and_change_time(tmp_path):
    workspace = Workspace(tmp_path / "work").as_shop()
    workspace.add_test("shop:unit", "pass")
    path = workspace.write("large.bin", LARGE)
    status = path.stat()
    file_system_tick(tmp_path)
    before = Snapshot.take(load(workspace.root), asks_git=False)

    path.chmod(0o700)

    assert before.files["large.bin"] == f"{status.st_size} {status.st_ctime_ns}"
    assert before.changed(before.files) == ["large.bin"]


@pytest.mark.parametrize(("seconds_later", "is_kept"), [(0, False), (60, True)])
def test_bytecode_stays_only_if_it_is_clearly_younger_than_its_source(tmp_path, seconds_later, is_kept):
    workspace = Workspace(tmp_path).as_shop()
    workspace.add_test("shop:unit", "pass")
    loaded = load(workspace.root)
    beside = workspace.write("src/shop/__pycache__/__init__.cpython-311.pyc")
    apart = workspace.write(f"{loaded.bytecode_dir}{workspace.root}/src/shop/__init__.cpython-311-pytest-9.0.0.pyc")
    for path in (beside, apart):
        os.utime(path, (time.time() + seconds_later,) * 2)

    Snapshot.take(loaded, python_only=True).drop_stale_bytecode(loaded)

    assert (beside.exists(), apart.exists()) == (is_kept, is_kept)


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that were read."""
    names, digest = [], files.digest
    files.own_code()
    monkeypatch.setattr(files, "digest", lambda path: names.append(os.path.basename(path)) or digest(path))
    return names


def let_pass(monkeypatch, seconds):
    moment = time.time() + seconds
    monkeypatch.setattr(time, "time_ns", lambda: int(moment * 1e9))


@pytest.mark.parametrize(("age", "reads"), [(0, 2), (100, 1)])
def test_a_process_reads_a_file_again_only_if_it_was_written_lately(tmp_path, monkeypatch, hashed, age, reads):
    (path := tmp_path / "file").write_text("old")
    let_pass(monkeypatch, age)

    assert snapshot.digest(path) == snapshot.digest(path) != ""
    assert len(hashed) == reads


def test_a_digest_follows_an_edit_that_kept_the_times(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("old")
    let_pass(monkeypatch, 100)
    snapshot.digest(path)
    file_system_tick(tmp_path)

    edit_and_keep_times(path)

    assert snapshot.digest(path) == files.digest(path)


def test_a_later_run_reads_all_but_the_settled_files_that_are_large_or_installed(tmp_path, monkeypatch, hashed):
    contents = {"work/small": "x", "work/large": LARGE, "work/site-packages/installed": "x", "outside": "x"}
    paths = [Workspace(tmp_path).write(name, content) for name, content in contents.items()]

    def read_in_a_new_process():
        monkeypatch.setattr(snapshot, "_settled", {})
        hashed.clear()
        digests = SavedDigests(tmp_path / "work", tmp_path / "store")
        assert all(digests.content(str(path)).digest for path in paths)
        digests.save()
        return hashed

    let_pass(monkeypatch, -10)
    assert read_in_a_new_process() == ["small", "large", "installed", "outside"]
    let_pass(monkeypatch, 100)
    assert read_in_a_new_process() == ["small", "large", "installed", "outside"]
    assert read_in_a_new_process() == ["small"]
    (tmp_path / "outside").write_text("longer")
    assert read_in_a_new_process() == ["small", "outside"]
