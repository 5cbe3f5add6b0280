"""The requests that an analyst answers, and the values in its replies."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict

from ..cov_config import Layers

Arc = tuple[int, int]

WHOLE = ""
"""The label of all the data together."""


class Refusal(Exception):
    """An expected failure, which the runner shows as it is."""

    def __init__(self, message: str, *, is_usage: bool = False) -> None:
        """`is_usage` means that the user's settings or environment are at fault, and not the run's data."""
        super().__init__(message)
        self.is_usage = is_usage


class ReadSettings(TypedDict):
    """Answered with a `Survey`, and the folder of the coverage.py that made it."""

    kind: Literal["settings"]
    layers: Layers
    pythonpath: tuple[str, ...]
    sources: list[str]


class UsesRelativeFiles(TypedDict):
    """Answered with `[run] relative_files`, as coverage.py's own commands read it in that folder."""

    kind: Literal["relative_files"]
    folder: str


class Analyse(TypedDict):
    """Answered with an `Answer` for each path."""

    kind: Literal["analyse"]
    layers: Layers
    pythonpath: tuple[str, ...]
    paths: list[str]
    plugin: str | None
    arcs: dict[str, list[Arc]] | None
    """What ran, by label. It is given only with a single path, whose facts cannot be found without it."""


class ReadData(TypedDict):
    """Answered with the packed arcs and the plugin of each source in these data files."""

    kind: Literal["data"]
    paths: list[str]
    moved: tuple[str, str] | None
    """For files from another checkout: where the workspace was, and where it is."""


Request = ReadSettings | UsesRelativeFiles | Analyse | ReadData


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
    """All that the merge needs to know of a root's settings. Paths and patterns are as the settings give them."""

    settings: Settings
    basis: str
    """All that a source's facts depend on, besides the source. Empty with plugins, which may do anything."""
    exclude: tuple[str, ...]
    partial: tuple[str, ...]
    omit: tuple[str, ...]
    include: tuple[str, ...]
    run_include: tuple[str, ...]
    source: tuple[str, ...]
    more_sources: tuple[str, ...]
    """`source_pkgs` and `source_dirs`, which `--cov=SOURCE` does not replace."""
    namespace_packages: bool
    origins: dict[str, str]
    """For "fail_under", "source", "omit" and "include", the path from the root to the folder that set it, or ""."""
    ignores_errors: bool
    plugin_files: dict[str, str]
    """The files among the sources that a plugin measures, with the plugin."""
    is_private: bool
    """Whether it may hold the value of an environment variable, and so must not be cached."""


class Facts(NamedTuple):
    """All that the reports need to know of a source. Only arcs that leave a line with several exits are kept."""

    markup: str
    """The source as highlighted HTML. No element spans lines."""
    statements: list[int]
    excluded: list[int]
    no_branch: list[int]
    first_lines: list[tuple[int, int]]
    """Each line of a statement that spans several, with the statement's first."""
    branches: list[tuple[int, int, str]]
    """The two ends of each, and a sentence for when it is missed."""
    jumps: list[tuple[Arc, Arc | None]]
    """Each arc that is traced on leaving a `with` block, and the arc that it counts as."""
    region_kinds: list[tuple[str, str]]
    """Such as ("class", "classes")."""
    regions: list[tuple[str, str, int, list[int]]]
    """The kind, name, first line and body of each."""
    ran: dict[str, tuple[list[int], list[Arc]]]
    """If the request had arcs: the statements and branches that they stand for, by label."""


class Answer(NamedTuple):
    """The analysis of one source. With neither facts nor a problem, it must be asked for again with its arcs."""

    digest: str
    """Of the content that was analysed."""
    basis: str
    """As in `Survey`, but from the settings as they are now. Empty if the answer must not be cached."""
    facts: Facts | None = None
    problem: str = ""
