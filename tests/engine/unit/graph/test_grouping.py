"""Which test files share a session."""

import random
from collections import Counter

import pytest

from tiercel.tasks.grouping import Grouping


def take_all(grouping, paths):
    return [unit for path in paths if (unit := grouping.take(path))]


@pytest.mark.parametrize("seed", range(40))
def test_each_file_is_handed_out_once_and_tied_files_together(seed):
    chance = random.Random(seed)
    sizes = {f"test_{number}": chance.choice([0, 500, 90_000]) for number in range(chance.randint(1, 130))}
    paths = chance.sample(list(sizes), len(sizes))
    tied = [group for group in (paths[:2], paths[2:5]) if group and chance.random() < 0.5]
    seconds = {path: chance.random() for path in sizes if chance.random() < 0.5}
    grouping = Grouping(sizes, seconds, tied, workers=chance.randint(1, 4), start_up=chance.choice([0, 0, 0.1, 3]))

    units = []
    for path in chance.sample(paths, len(paths)):
        unit = grouping.take(path) or grouping.take_waiting()
        while unit:
            if unit.may_hand_back and chance.random() < 0.3:
                grouping.note_trials({"db": False}, unit.paths)
            elif unit.may_hand_back and len(unit.paths) > 1 and chance.random() < 0.3:
                grouping.part(set(unit.paths), is_apart=False)
            else:
                grouping.note_trials({"db": chance.random() < 0.95}, ())
                grouping.note_duration(unit.paths, chance.random(), chance.random())
                grouping.note_fork(chance.random(), [chance.random() for _ in unit.paths])
                units.append(unit)
            unit = grouping.take_waiting()

    assert Counter(path for unit in units for path in unit.paths) == Counter(paths)
    assert sorted(unit.paths for unit in units if unit.tied) == sorted(tied)


def test_groups_are_just_large_enough_to_pay_for_their_start_up():
    sizes = {f"test_{number}": 100 for number in range(40)}

    units = take_all(Grouping(sizes, dict.fromkeys(sizes, 1.0), [], workers=1, start_up=2.0), sizes)

    assert [len(unit.paths) for unit in units] == [10] * 4


def test_each_worker_gets_one_even_share_of_the_files_that_need_a_fixture():
    sizes = {f"test_{number}": 100 for number in range(9)}
    grouping = Grouping(sizes, {}, [], workers=3, start_up=0)
    for unit in take_all(grouping, list(sizes)[:6]):
        grouping.note_trials({"db": False}, unit.paths)

    shares = map(grouping.take_waiting, range(3))

    assert [(len(unit.paths), unit.apart) for unit in shares] == [(3, True)] * 3


@pytest.mark.parametrize(
    ("files", "seconds", "loners", "sessions"),
    [(64, 0.01, 0, 64), (100, 1.0, 0, 100), (155, 0.0625, 0, 5 + 10), (148, 0.0625, 13, 13 + 9)],
    ids=["few", "long", "many and short", "some were not cached"],
)
def test_files_share_a_fork_only_where_forks_would_be_much_of_the_run(files, seconds, loners, sessions):
    sizes = {f"test_{number}": 100 for number in range(files)}
    grouping = Grouping(sizes, dict.fromkeys(sizes, seconds), [], workers=1, start_up=0, loners=list(sizes)[:loners])

    units = []
    for unit in filter(None, map(grouping.take, sizes)):
        grouping.note_fork(0.03125, [0.59375, 0.5, 0.5])
        units.append(unit)

    assert len(units) == sessions


@pytest.mark.parametrize(("is_another_busy", "shares"), [(False, [3]), (True, [2])])
def test_no_worker_gets_a_second_share(is_another_busy, shares):
    sizes = dict.fromkeys("abcd" if is_another_busy else "abc", 100)
    grouping = Grouping(sizes, {}, [], workers=2, start_up=0)
    if is_another_busy:
        grouping.take("d", 1)
    for path in "abc":
        grouping.note_trials({"db": False}, grouping.take(path, 0).paths)

    assert [len(unit.paths) for unit in iter(grouping.take_waiting, None)] == shares
