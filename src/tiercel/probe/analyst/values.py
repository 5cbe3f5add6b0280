"""What the analyst hands to the merge. Each travels as a plain tuple."""

from __future__ import annotations

from typing import NamedTuple

Arc = tuple[int, int]
Region = tuple[str, str, int, set[int]]  # kind, name, first line, lines


class Settings(NamedTuple):
    """A root's coverage.py settings, as far as they shape the merge and the reports."""

    fail_under: float = 0
    branch: bool = False
    aliases: tuple[tuple[str, str], ...] = ()  # from [paths]: a pattern, and the folder that it stands for
    precision: int = 0
    show_missing: bool = False
    skip_covered: bool = False
    skip_empty: bool = False
    sort: str = "name"
    html_title: str = "Coverage report"
    html_extra_css: str | None = None
    html_skip_covered: bool | None = None
    html_skip_empty: bool | None = None
    json_pretty_print: bool = False
    lcov_line_checksums: bool = False


class Facts(NamedTuple):
    """All that the reports need to know of a source.

    For a Python file it follows from the content, the interpreter, coverage.py's version and the exclusion
    settings alone. Only arcs that leave a line with several exits are kept: no report shows any other.
    """

    source: str
    markup: list[str]  # each line as highlighted HTML
    statements: set[int]
    excluded: set[int]
    no_branch: set[int]
    first_lines: dict[int, int]  # from each line of a statement that spans several, to its first
    exit_counts: dict[int, int]
    branches: dict[Arc, tuple[str, str]]  # what each does, and a sentence for when it is missed
    jumps: dict[Arc, Arc | None]  # what stands for an arc that is traced on leaving a `with` block
    region_kinds: list[tuple[str, str]]  # singular and plural
    regions: list[Region]
    # Only its plugin can say which lines and arcs of a file the data means, so then they come ready.
    translated: tuple[set[int], set[Arc]] | None
