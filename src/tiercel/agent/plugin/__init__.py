"""The pytest plugin, which runs one job in a pytest session and records what happens. `main.py` assembles it."""

DOTTED_TEST_FILES = ("*.unit.test.py", "*.int.test.py")
"""The names of the test files that Tiercel collects besides pytest's."""
