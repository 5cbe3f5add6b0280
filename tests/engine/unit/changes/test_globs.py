import os

import pytest

from tiercel.config import paths

FILES = (
    "a.sql", "b.sql", "^.sql", "data/a.csv", "data/.b.csv", "data/deep/c.csv", "data/deep/d.sql", "database/e.csv",
    "app/[id]/page.json", "odd[/f.txt", "x/data/g.csv",
)  # fmt: skip


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        (".", 11), ("**", 11), ("*.sql", 3), ("**/*.sql", 4), ("data", 4), ("./data/", 4), ("data/*.csv", 2),
        ("data/**", 4), ("data/**/*.csv", 3), ("**/data", 5), ("*/deep", 2), ("[!a].sql", 2), ("[^a].sql", 2),
        ("app/[id]", 1), ("app/[id]/page.json", 1), ("odd[/*.txt", 1), ("data/**.csv", 2), ("dat", 0),
    ],
)  # fmt: skip
def test_reuse_and_changed_take_a_pattern_for_the_same_files(tmp_path, pattern, count):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    tops = [tmp_path / os.path.normpath(top) for top in paths.find_glob(tmp_path, pattern, hidden=True)]
    found = [name for name in FILES if any((tmp_path / name).is_relative_to(top) for top in tops)]

    assert list(filter(paths.glob_matcher([pattern]), FILES)) == found
    assert len(found) == count
