"""The names of test files that Tiercel collects besides pytest's."""

DOTTED = ("*.unit.test.py", "*.int.test.py")
