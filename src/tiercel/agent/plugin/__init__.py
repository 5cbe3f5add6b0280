"""The pytest plugin, which runs one job in a pytest session and records what happens. `main.py` assembles it."""

DOTTED_TEST_FILES = ("*.unit.test.py", "*.int.test.py")
"""The names of the test files that Tiercel collects besides pytest's."""
TYING_MARKS = ("order", "run", "dependency", "depends")
"""Marks by which a test refers to others, which may be in other files."""
WORKER_MARK = "xdist_group"
"""Marks the tests that must not run at the same time."""
