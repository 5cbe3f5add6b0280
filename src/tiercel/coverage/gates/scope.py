"""How much of the workspace a run held, which decides the gates that apply to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tiercel.config.cells import counts
from tiercel.config.checks import owners
from tiercel.graph.plan import Plan

UNMEASURED = "coverage was not measured"


class Scope:
    def __init__(self, plan: Plan, finished: Collection[str] | None = None) -> None:
        """`finished` holds the projects whose every test was reached; without it, all are taken to be."""
        workspace, real = plan.workspace, owners(plan.workspace)
        tests = [batch for batch in plan.batches if counts(batch.project)]
        ran = {one.project.id for one in tests if not one.targets and (finished is None or one.project.id in finished)}
        self.partial = len(ran) < len(tests)
        self.domains = [name for name in real if name in plan.domains]
        selected = set(self.domains)
        owed = [one for one in workspace.projects.values() if one.domain in selected and not one.advisory]
        lacking = [one for one in owed if one.id not in ran]
        incomplete = {one.domain for one in lacking}
        self.whole = [name for name in self.domains if name not in incomplete]
        self.everything = self.whole == real
        self.levels = {one.level for one in owed} - {one.level for one in lacking}
        """Those that ran whole in the selected domains."""

    def why_not(self, domains: Iterable[str] | None = None) -> str:
        """Why a gate on these domains, or on the selected ones, does not apply. Empty if it does."""
        lacking = [name for name in (self.domains if domains is None else domains) if name not in self.whole]
        if absent := [name for name in lacking if name not in self.domains]:
            return f"{', '.join(absent[:3])}{' and others' * (len(absent) > 3)} did not run"
        if lacking:
            return "tests were filtered or not reached" if self.partial else "only part of a domain ran"
        return ""
