"""Which edits of a test file leave alone the files that were collected with it."""

import pytest

from tiercel.cache.siblings import differ_only_in_tests

FILE = """
import pytest

def helper(): return 1

def test_cases(): return [2]

@pytest.mark.parametrize("case", test_cases())
def test_one(case): assert 3

class TestCart:
    size = 4
    async def test_two(self): assert 5
"""


@pytest.mark.parametrize(
    ("old", "new", "is_harmless"),
    [
        ("assert 3", "assert 0", True),
        ("assert 5", "assert 0", True),
        ("import pytest", "import pytest  # moved\n\n", True),
        ("class TestCart:", "@pytest.mark.parametrize('a', [1])\ndef test_new(a): pass\nclass TestCart:", True),
        ("class TestCart:", "class TestNew:\n    def test_new(self): pass\nclass TestCart:", True),
        ("class TestCart:", "class TestNew(Plugin):\n    def test_new(self): pass\nclass TestCart:", False),
        ("class TestCart:", "class TestNew:\n    size = helper()\nclass TestCart:", False),
        ("class TestCart:", "@register\ndef test_new(): pass\nclass TestCart:", False),
        ("class TestCart:", "@pytest.mark.skipif(helper())\ndef test_new(): pass\nclass TestCart:", False),
        ("size = 4", "size = 4\n    def test_new(self): pass", True),
        ("return 1", "return 0", False),
        ("return [2]", "return []", False),
        ("size = 4", "size = 0", False),
        ("test_one(case)", "test_one(case, db)", False),
        ('"case", test_cases()', '"case", []', False),
        ("async def test_two(self): assert 5", "", False),
        ("import pytest", "", False),
        ("class TestCart:", "def test_one(): pass\nclass TestCart:", False),
        ("assert 3", "assert (", False),
    ],
)
def test_only_the_bodies_of_tests_and_new_tests_are_harmless(old, new, is_harmless):
    assert differ_only_in_tests(FILE.encode(), FILE.replace(old, new).encode()) is is_harmless
