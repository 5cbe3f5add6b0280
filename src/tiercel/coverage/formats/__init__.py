"""`--coverage-report`: a module for each format, which lays out the lines that coverage.py judged."""

FORMATS = ("text", "html", "lcov", "json", "cobertura", "clover", "markdown")
