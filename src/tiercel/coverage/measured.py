"""What a merge found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from tiercel.ratio import Ratio


class Region(NamedTuple):
    kind: str  # "function" or "class", or a plugin's own
    name: str
    start: int  # the line of its `def` or `class`
    lines: set[int]  # of its body, less those of the regions of its kind inside it


class Lines(msgspec.Struct, frozen=True):
    """One file, line by line. A statement goes by its first line, and a branch that ends below 0 leaves a function."""

    statements: set[int]  # none is excluded
    executed: set[int]
    excluded: set[int]
    no_branch: set[int]  # lines whose branches need not be taken
    first_lines: dict[int, int]  # from each line of a statement that spans several, to its first
    branches: set[tuple[int, int]]  # the possible ones
    taken: set[tuple[int, int]]
    missed: set[tuple[int, int]]  # those that count as missing: neither taken, nor excused by a pragma
    regions: list[Region]


@dataclass(frozen=True)
class FileCounts:
    statements: Ratio
    branches: Ratio
    digest: str  # of which lines are executed, missed or excluded, and which branches are missed


@dataclass(frozen=True)
class Exclusions:
    """What one root's coverage.py settings leave out, with that coverage.py's defaults."""

    exclude: tuple[str, ...]  # regular expressions
    partial: tuple[str, ...]
    omit: tuple[str, ...]  # patterns, relative to the root
    include: tuple[str, ...]


@dataclass(frozen=True)
class Measured:
    files: dict[str, FileCounts]  # by workspace-relative POSIX path, sorted
    labelled: dict[str, dict[str, FileCounts]]  # the same files, from each label's data alone
    statements: Ratio
    branches: Ratio
    text: str
    lines: Callable[[str], Lines]  # of a name in `files`
    omitted: tuple[str, ...]  # Python files among the sources that `omit`, `include` or `ignore_errors` left out
    exclusions: dict[str, Exclusions]  # by workspace-relative root
    named_files: tuple[str, ...] = ()  # the workspace-relative settings files that an option or a variable names
