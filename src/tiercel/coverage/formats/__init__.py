"""A module for each report format. Each has `render`, which turns a `Report` into the text of one file.

The formats that every run writes also draw one source at a time, so that `coverage.writer` can cache the parts.
"""

FORMATS = ("text", "html", "lcov", "json", "cobertura", "clover", "markdown")
