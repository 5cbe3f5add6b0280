"""The fast comparisons and the walk give what pathlib and `os` give."""

import os
import random
from pathlib import Path

import pytest

from tiercel.tree import Subtrees, outermost, real_path, walk

NAMES = ("a", "a-b", "a.b", "a0", "ab", "é")


def random_paths(seed, count):
    chance = random.Random(seed)
    return [Path("/top", *chance.choices(NAMES, k=chance.randint(0, 3))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_subtrees_find_the_tops_above_and_below_a_path(seed):
    paths = random_paths(seed, 60)
    tops = set(paths[:12]) - {Path("/top")}

    subtrees = Subtrees(tops)

    for path in paths:
        around = [top for top in (path, *path.parents) if top in tops]
        assert (path in subtrees, subtrees.tops_around(path)) == (bool(around), around)
        assert sorted(subtrees.tops_in(path)) == sorted(top for top in tops if top.is_relative_to(path))


@pytest.mark.parametrize("seed", range(5))
def test_outermost_keeps_the_paths_that_no_other_holds(seed):
    paths = [path for path in random_paths(seed, 14) if path != Path("/top")]

    assert outermost(paths) == sorted({path for path in paths if set(paths).isdisjoint(path.parents)})


@pytest.fixture
def linked(empty):
    for name in ("b/inner/f.py", "a/g.py", ".hidden/h.py", "env/pyvenv.cfg", "skipped/i.py", "../outside/j.py"):
        empty.write(name)
    for name, target in {"link": "b", "out": "../outside", "loop": "loop", "broken": "nowhere"}.items():
        (empty.root / name).symlink_to(target)
    return empty.root


@pytest.mark.parametrize(
    "name", [".", "b/inner/f.py", "link/inner/f.py", "out/j.py", "absent/k.py", "../outside", ".."]
)
def test_real_path_follows_every_link(linked, name):
    path = os.path.normpath(linked / name)

    assert real_path(path, linked) == os.path.realpath(path)


def test_a_walk_is_sorted_and_enters_no_link_virtualenv_or_hidden_folder(linked):
    found = [(os.path.relpath(folder, linked), *names) for folder, *names in walk(linked, {str(linked / "skipped")})]

    assert found == [
        (".", ["a", "b", "env", "link", "out"], ["broken", "loop"]),
        ("a", [], ["g.py"]),
        ("b", ["inner"], []),
        ("b/inner", [], ["f.py"]),
    ]
