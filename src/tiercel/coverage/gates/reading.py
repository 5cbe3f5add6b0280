"""A merge's result as the gates read it: by domain, by folder, and with each file's text."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tiercel.config.model import Workspace
from tiercel.coverage.measured import Exclusions, FileCounts, Measured
from tiercel.ratio import Ratio
from tiercel.tree import above, relative

if TYPE_CHECKING:
    from tiercel.coverage.rules import Rules
    from tiercel.evidence.results import Asked

Files = Mapping[str, FileCounts]
NOUNS = ("statements", "branches")


class CovSettings(NamedTuple):
    """The user's settings, and the merge's data on files that are not in its report."""

    rules: Mapping[str, Rules]
    """By domain."""
    workspace_options: Asked
    loaded: Callable[[], list[str]]
    with_files: Callable[[Mapping[str, str]], Measured]
    """The merge's result with these files too. Each comes with a domain."""


class Area:
    """Some files and folders, which tells the workspace-relative names that are in them."""

    def __init__(self, root: Path, paths: Iterable[Path | str]) -> None:
        self.tops = sorted({relative(path, root) for path in paths})
        self._tops = {"" if top == "." else top for top in self.tops}

    def __contains__(self, name: str) -> bool:
        return (name in self._tops or not self._tops.isdisjoint(above(name))) and not name.startswith("../")

    def among(self, names: Sequence[str]) -> list[str]:
        """Those of the sorted names that it holds, at a cost that the others do not add to."""
        # "0" is the character after "/".
        spans = (names[bisect_left(names, top) : bisect_left(names, f"{top}0") if top else None] for top in self._tops)
        return sorted({name for span in spans for name in span if name in self})

    def of(self, files: Files) -> Files:
        return {name: counts for name, counts in files.items() if name in self}


def measured_area(workspace: Workspace, domains: Iterable[str]) -> Area:
    """What a run of these domains reports on."""
    return Area(workspace.root, (path for domain in workspace.measured(domains) for path in domain.sources))


def own_area(workspace: Workspace, domains: Iterable[str]) -> Area:
    """The same, less what a domain without sources measures only because it uses it."""
    return Area(workspace.root, (path for name in domains for path in workspace.domains[name].sources))


def total(ratios: Iterable[Ratio]) -> Ratio:
    return sum(ratios, Ratio())


def source_text(path: Path) -> str:
    """As Python reads it, with every line ending made a newline."""
    content = path.read_bytes()
    try:
        return decode_source(content)
    except (SyntaxError, ValueError):  # a plugin's file, such as a template
        return content.decode(errors="replace")


class Reading:
    def __init__(self, workspace: Workspace, measured: Measured) -> None:
        self.workspace = workspace
        self.measured = measured
        self.files: Files = measured.files
        self.lines = cache(measured.lines)
        self.text = cache(self._text)
        roots = {
            relative(source, workspace.root): relative(os.path.realpath(domain.root), workspace.root)
            for domain in reversed(workspace.domains.values())
            for source in domain.sources
        }
        self._settings = {top: measured.exclusions[root] for top, root in roots.items() if root in measured.exclusions}

    def settings(self, name: str) -> Exclusions:
        """Those of the innermost source that holds the file."""
        top = next((top for top in (name, *above(name)) if top in self._settings), ".")
        return self._settings.get(top) or next(iter(self.measured.exclusions.values()))

    def _text(self, name: str) -> str:
        return source_text(self.workspace.root / name)
