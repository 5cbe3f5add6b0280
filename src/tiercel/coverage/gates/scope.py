"""What a gate applies to: the domains that a run covered, and the files that belong to them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tiercel.config.model import Workspace
from tiercel.graph.plan import Plan
from tiercel.tree import above, relative

T = TypeVar("T")
UNMEASURED = "coverage was not measured"


class Scope:
    """How much of the workspace a run covered. A gate applies only where every test that it depends on ran."""

    def __init__(self, plan: Plan, finished: Collection[str] | None = None) -> None:
        """`finished` has the projects whose every test was reached. Without it, all are taken to be."""
        workspace, selected = plan.workspace, set(plan.domains)
        tests = [batch for batch in plan.batches if batch.project.counts]
        ran = {batch.project.id for batch in tests if not batch.targets}
        if finished is not None:
            ran.intersection_update(finished)
        self.partial = len(ran) < len(tests)
        self.domains = [name for name in workspace.code_domains if name in selected]
        self._domains = set(self.domains)
        required = [
            project for project in workspace.projects.values() if project.domain in self._domains and project.counts
        ]
        missing = [project for project in required if project.id not in ran]
        self._whole = self._domains - {project.domain for project in missing}
        self.whole = [name for name in self.domains if name in self._whole]
        """The domains whose every test ran."""
        self.everything = self.whole == workspace.code_domains
        self.levels = {project.level for project in required} - {project.level for project in missing}
        """The levels whose every test ran, in the selected domains."""

    def why_not(self, domains: Iterable[str] | None = None) -> str:
        """Why a gate on these domains, or on the selected ones, does not apply. Empty if it does."""
        incomplete = [name for name in (self.domains if domains is None else domains) if name not in self._whole]
        if absent := [name for name in incomplete if name not in self._domains]:
            others = " and others" if len(absent) > 3 else ""
            return f"{', '.join(absent[:3])}{others} did not run"
        if incomplete:
            return "tests were filtered or not reached" if self.partial else "only part of a domain ran"
        return ""


class PathSet:
    """Some files and folders, with all that is below them. It is asked about workspace-relative names."""

    def __init__(self, root: Path, paths: Iterable[Path | str]) -> None:
        self.tops = sorted({relative(path, root) for path in paths})
        self._tops = {"" if top == "." else top for top in self.tops}

    def __contains__(self, name: str) -> bool:
        return (name in self._tops or not self._tops.isdisjoint(above(name))) and not name.startswith("../")

    def among(self, names: Sequence[str]) -> list[str]:
        """Those of the sorted names that it holds. The other names add nothing to the cost."""
        if "" in self._tops:
            return [name for name in names if not name.startswith("../")]
        # "0" is the character after "/".
        slices = (names[bisect_left(names, top) : bisect_left(names, f"{top}0")] for top in self._tops)
        return sorted({name for candidates in slices for name in candidates if name in self})

    def of(self, files: Mapping[str, T]) -> dict[str, T]:
        """The entries whose names it holds."""
        return {name: value for name, value in files.items() if name in self}


def own_sources(workspace: Workspace, domains: Iterable[str]) -> PathSet:
    return PathSet(workspace.root, (path for name in domains for path in workspace.domains[name].sources))


def measured_sources(workspace: Workspace, domains: Iterable[str]) -> PathSet:
    """What a run of these domains reports on. A domain without sources measures those of the domains that it uses."""
    return PathSet(workspace.root, (path for domain in workspace.measured(domains) for path in domain.sources))
