"""What the analyst hands to the merge. Each travels as a plain tuple."""

from __future__ import annotations

import os
from typing import NamedTuple

Arc = tuple[int, int]
Region = tuple[str, str, int, set[int]]  # kind, name, first line, lines
Answer = tuple[str, bytes | None, str, bool]
"""A file's digest; its packed facts, or else what is wrong; and whether its content alone is the cause."""

WHOLE = ""
"""The label of all the data together."""
WORKSPACE = "TIERCEL0WORKSPACE0"
"""Stands for the workspace's path in a pattern."""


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


class Survey(NamedTuple):
    """All that the merge needs to know of a root's settings. Paths are as the settings give them."""

    settings: Settings
    basis: str  # all that a source's facts depend on, but the source. Empty with plugins, which may do anything
    exclude: tuple[str, ...]
    partial: tuple[str, ...]
    omit: tuple[str, ...]
    include: tuple[str, ...]
    omit_regex: str  # empty if there is no pattern
    include_regex: str
    run_include_regex: str
    anchors: tuple[tuple[str, str], ...]  # the patterns that are paths, from the root, and what `anchored` made of each
    source: tuple[str, ...]
    more_sources: tuple[str, ...]  # source_pkgs and source_dirs, which `--cov=SOURCE` does not replace
    namespace_packages: bool
    origins: dict[str, str]  # for some settings, the folder whose file set them, from the root; empty if none did
    ignores_errors: bool
    plugin_files: dict[str, str]  # those among the sources that a plugin measures, with the plugin
    private: bool  # it may hold the value of an environment variable, so must not be stored


def anchored(pattern: str, root: str, workspace: str) -> str:
    path = os.path.realpath(os.path.join(root, pattern))
    return WORKSPACE + path[len(workspace) :] if path.startswith(workspace + os.sep) else path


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
    # Only its plugin can say which lines and arcs of a file the data means, so then they come ready, by label.
    translated: dict[str, tuple[set[int], set[Arc]]]
