"""The result of a merge: each file's counts and lines, which gates and reports read."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from tiercel.ratio import Ratio

Arc = tuple[int, int]
"""A jump from one line to another. A line below 0 stands for entering or leaving a function."""


class Region(NamedTuple):
    kind: str  # "function" or "class", or a plugin's own
    name: str
    start: int  # the line of its `def` or `class`
    lines: set[int]  # of its body, without those of the regions of its kind inside it


class Lines(Struct, frozen=True):
    """One file, line by line. A statement is known by its first line."""

    statements: set[int]  # none is excluded
    executed: set[int]
    excluded: set[int]
    no_branch: set[int]  # lines whose branches need not be taken
    first_lines: dict[int, int]  # from each line of a statement that spans several, to its first
    branches: set[Arc]  # the possible ones
    taken: set[Arc]
    missed: set[Arc]  # those that count as missing: neither taken, nor excused by a pragma
    regions: list[Region]


class FileCounts(Struct, frozen=True):
    statements: Ratio
    branches: Ratio
    digest: str  # of which lines are executed, missed or excluded, and which branches are missed


class Exclusions(Struct, frozen=True):
    """What one root's coverage.py settings leave out, including that coverage.py's defaults."""

    exclude: tuple[str, ...]  # regular expressions
    partial: tuple[str, ...]
    omit: tuple[str, ...]  # patterns, relative to the root
    include: tuple[str, ...]


class Measured(Struct, frozen=True):
    files: dict[str, FileCounts]  # by workspace-relative POSIX path, sorted
    labelled: dict[str, dict[str, FileCounts]]  # the same files, from each label's data alone
    statements: Ratio
    branches: Ratio
    text: str
    lines: Callable[[str], Lines]  # of a name in `files`
    omitted: tuple[str, ...]  # Python files among the sources that `omit`, `include` or `ignore_errors` left out
    exclusions: dict[str, Exclusions]  # by workspace-relative root
    named_files: tuple[str, ...] = ()  # the workspace-relative settings files that an option or a variable names
