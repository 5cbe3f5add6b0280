"""The entries of the cache, and the index of each session."""

import pytest

from tiercel.cache.entries import Entries, Entry, Index, SessionOutcome
from tiercel.cache.keys import ARGUMENTS
from tiercel.evidence.results import Asked, PieceResult
from tiercel.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def entries(store, tmp_path):
    return Entries(store, Store(tmp_path / "local"), "shop:unit")


def outcome(seconds=1.5, files=(), name="session"):
    return SessionOutcome(PieceResult(name, "passed", phases={"tests": seconds}), Asked(), list(files))


def add(entries, created, command="plain", name="session"):
    entries.add(outcome(name=name), {ARGUMENTS: command}, Entry(created, "", {}, False, b"", "", b""))
    return entries.index(name).entries[0]


def held(entries, refs):
    return [entry.created for ref in refs if (entry := entries.get(ref.id))]


def test_an_entry_is_addressed_by_its_content(entries):
    assert add(entries, 1).id == add(entries, 1, name="other").id != add(entries, 2).id


def test_the_four_newest_passes_of_a_command_are_kept(entries):
    refs = [add(entries, created) for created in range(6)]

    assert held(entries, refs) == [2, 3, 4, 5]


def test_ten_passes_are_kept_in_all_with_the_newest_first(entries):
    refs = [add(entries, created, command=str(created)) for created in range(13)]

    assert held(entries, refs) == list(range(3, 13))
    assert entries.index("session").entries == refs[:2:-1]


def test_a_refusal_keeps_the_earlier_passes(entries):
    ref = add(entries, 1)

    entries.refuse(outcome(2.0, ["other"]), "it used the network")

    assert entries.index("session") == Index([ref], "it used the network", 2.0, ["other"], has_passed_alone=True)


def test_an_eviction_removes_the_earlier_passes(entries):
    ref = add(entries, 1)

    entries.evict(outcome(3.0).result, "it failed")

    assert (entries.index("session"), entries.get(ref.id)) == (Index([], "it failed", 3.0, has_passed_alone=True), None)


def test_an_evicted_pass_stays_away_though_the_cache_is_read_only(entries, store, monkeypatch):
    ref = add(entries, 1)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(store, "delete", refuse)
    entries.evict(outcome().result, "it failed")

    assert (store.has("entry", ref.id), entries.get(ref.id)) == (True, None)


def test_each_session_of_each_project_has_its_own_index(entries, store):
    add(entries, 1)

    assert entries.index("other") == Entries(store, store, "shop:e2e").index("session") == Index()
