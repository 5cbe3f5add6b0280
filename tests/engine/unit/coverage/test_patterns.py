"""Compares Tiercel's reading of file patterns with coverage.py's."""

import contextlib
import io
import random
import re

import pytest
from coverage import Coverage
from coverage.exceptions import NoDataError

from tiercel.coverage.patterns import Alias, Patterns

NAMES = "a.py", "ab.py", "a/b.py", "a/a/a.py", "a/b/ab.py", "b/a.py", "b/b/a/b.py", "ab/a+b.py"
FOLDERS = "*", "**", "a", "b", "?", "a*", "[ab]", "*b", "."
FILES = "*", "**", "*.py", "a.py", "?.py", "a*", "[a-b].py", "a+b.py", "a"


def test_a_pattern_omits_the_files_that_coverage_py_omits(tmp_path, monkeypatch):
    root, chance = tmp_path.resolve(), random.Random(1)
    monkeypatch.chdir(root)
    paths = [root / name for name in (*NAMES, "kept")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x = 1")
    coverage = Coverage(data_file=None, config_file=False)
    for _ in range(60):
        pattern = "/".join([*chance.choices(FOLDERS, k=chance.randrange(3)), chance.choice(FILES)])
        if pattern == "**" or "**/**" in pattern.replace("./", ""):
            continue  # coverage.py refuses these
        patterns, table = Patterns([pattern], str(root), str(root)), io.StringIO()

        with contextlib.suppress(NoDataError):  # all are omitted
            coverage.report(list(map(str, paths)), omit=[pattern], file=table)

        kept = {name for name in NAMES if not patterns.match(str(root / name))}
        assert kept == set(re.findall(r"(?m)^\S+\.py", table.getvalue())), pattern


def test_nothing_in_the_workspace_s_path_is_a_wildcard():
    patterns = Patterns(["src/*.py"], "/w [1]*", "/w [1]*")

    assert [patterns.match(f"{top}/src/a.py") for top in ("/w [1]*", "/w 1")] == [True, False]


@pytest.mark.parametrize("pattern", ["a/[b", "a**", "***/a"])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="can't include"):
        Patterns([pattern], "/w", "/w")


def test_an_alias_leads_only_to_a_file_that_exists(tmp_path):
    root = tmp_path.resolve()
    (root / "src").mkdir()
    (root / "src/a.py").touch()
    alias = Alias.parse("*/site-packages/", "src", str(root), str(root))

    originals = map(alias.original, ["/env/site-packages/a.py", "/env/site-packages/b.py", "/env/a.py"])

    assert list(originals) == [str(root / "src/a.py"), None, None]
