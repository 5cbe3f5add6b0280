"""What the gates are given to judge: the merged coverage, and the user's settings for coverage.py."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from tiercel.config.model import Workspace
from tiercel.coverage.measured import Exclusions, FileCounts, Measured
from tiercel.coverage.report import source_text
from tiercel.tree import above, relative

if TYPE_CHECKING:
    from tiercel.coverage.rules import Rules
    from tiercel.evidence.results import Asked

Files = Mapping[str, FileCounts]
METRICS = ("statements", "branches")


class CovSettings(NamedTuple):
    """What `fail_under` needs: the user's settings, and the merge's data on files that are not in its report."""

    rules: Mapping[str, Rules]
    """By domain."""
    workspace_options: Asked
    loaded: Callable[[], list[str]]
    """Returns every file that ran."""
    with_files: Callable[[Mapping[str, str]], Measured]
    """Returns the merge's result with these files added. Each maps to the domain whose settings analyse it."""


class MergedCoverage:
    """The result of a merge, with each file's source text and exclusion settings."""

    def __init__(self, workspace: Workspace, measured: Measured) -> None:
        self.workspace = workspace
        self.measured = measured
        self.files: Files = measured.files
        self.lines = cache(measured.lines)
        self.text = cache(lambda name: source_text(workspace.root / name))

    def exclusions(self, name: str) -> Exclusions:
        """The settings that apply to a file: those of the innermost source that holds it."""
        source = next((top for top in (name, *above(name)) if top in self._exclusions_by_source), ".")
        return self._exclusions_by_source.get(source) or next(iter(self.measured.exclusions.values()))

    @cached_property
    def _exclusions_by_source(self) -> dict[str, Exclusions]:
        top, by_root = self.workspace.root, self.measured.exclusions
        roots = {
            relative(source, top): relative(os.path.realpath(domain.root), top)
            for domain in reversed(self.workspace.domains.values())  # so that the first to name a source wins
            for source in domain.sources
        }
        return {source: by_root[root] for source, root in roots.items() if root in by_root}
