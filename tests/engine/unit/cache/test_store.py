"""The key-value store under the cache."""

import os
import time

import pytest

from tiercel.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def put(store, key, value=b"value", age=0):
    """Returns the value's file."""
    before = {*store.home.glob("*/*")}
    store.put(key, value=value)
    (path,) = (file for file in store.home.glob("*/*") if file not in before and file.name.isalnum())
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_a_value_comes_back_under_its_key_alone(store):
    store.put("a", "b", value=b"one")
    store.put("ab", value=b"")
    Store(store.home).put("a", "\udcff", value=b"two")

    assert [store.get(*key) for key in (("a", "b"), ("ab",), ("a", "\udcff"), ("a",))] == [b"one", b"", b"two", None]
    store.delete("a", "b")
    assert (store.has("a", "b"), store.has("ab")) == (False, True)


def test_another_tiercel_finds_only_the_values_that_were_stored_for_any(store, monkeypatch):
    shared = Store(store.home, any_tiercel=True)
    store.put("pass", value=b"value")
    shared.put("hint", value=b"value")

    monkeypatch.setattr("tiercel.files.own_code", lambda: "another")

    assert (store.get("pass"), shared.get("hint")) == (None, b"value")


def test_a_store_that_does_not_read_still_takes_values(store):
    blind = Store(store.home, reads=False)
    blind.put("key", value=b"value")

    assert (blind.get("key"), store.get("key")) == (None, b"value")


@pytest.mark.parametrize("damage", ["emptied", "cut", "altered", "another's"])
def test_a_damaged_value_is_absent_and_makes_room(store, damage):
    path, other = put(store, "key"), put(store, "other").read_bytes()
    own = path.read_bytes()
    path.write_bytes({"emptied": b"", "cut": own[:-1], "altered": own[:-1] + b"?", "another's": other}[damage])

    assert (store.get("key"), store.has("key")) == (None, False)


def test_git_and_backups_are_told_to_pass_over_it(store):
    folder = put(store, "key").parent
    store.shrink(0)

    assert sorted(os.listdir(folder)) == [".gitignore", "CACHEDIR.TAG"]


def test_a_store_that_cannot_be_written_only_misses(store):
    store.home.write_text("a file")
    store.put("key", value=b"value")

    assert store.get("key") is None


def test_reading_a_value_that_was_used_lately_writes_nothing(store):
    path = put(store, "key", age=60)
    before = path.stat().st_mtime_ns

    assert (store.get("key"), path.stat().st_mtime_ns) == (b"value", before)


def test_shrinking_keeps_what_was_used_last(store):
    size = put(store, "read", age=30_000).stat().st_size
    put(store, "unread", age=20_000)
    put(store, "new")
    store.get("read")

    store.shrink(2 * size)

    assert [store.has(key) for key in ("read", "unread", "new")] == [True, False, True]


def test_what_several_runs_add_is_summed_until_it_passes_the_limit(tmp_path):
    for run in range(5):
        store = Store(tmp_path)
        store.put("run", str(run), value=b"x" * 96)
        store.keep_within(350)

    assert sum(Store(tmp_path).has("run", str(run)) for run in range(5)) == 3


def test_a_damaged_total_is_counted_again(tmp_path):
    store = Store(tmp_path)
    store.put("first", value=b"x" * 96)
    store.keep_within(1000)
    next(tmp_path.rglob("total-size")).write_bytes(b"\xff")
    store.put("second", value=b"x" * 96)

    store.keep_within(150)

    assert store.has("first") + store.has("second") == 1


def test_a_run_that_added_nothing_does_not_add_up_the_store(tmp_path):
    Store(tmp_path).put("old", value=b"x")

    Store(tmp_path).keep_within(0)

    assert Store(tmp_path).has("old")
