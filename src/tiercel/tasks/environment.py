"""The environments of a plan's projects."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from tiercel.config.footprint import choose_footprint
from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.errors import TiercelError
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph.plan import Plan


class Providing:
    """No one else changes what it has provided until `release`."""

    def __init__(self, plan: Plan, options: Options, tell: Callable[[str], None]) -> None:
        self._workspace = plan.workspace
        self._times = options.diagnose
        self._store = Environments(plan.workspace, choose_footprint(plan.workspace, options.footprint).name, tell)
        self._active = Environment(interpreters.active(), None) if options.env == "current" else None
        if self._active:
            interpreters.check_cells([batch.project for batch in plan.batches], self._active.python)

    def one(self, project: Project) -> Environment:
        return self._active or self._store.provide(project)

    def each(self, batches: Iterable[BatchResult]) -> dict[str, Environment]:
        """By project. An advisory one that can have none gets the reason as its problem."""
        found = {}
        for batch in batches:
            project = self._workspace.projects[batch.project]
            if not (project.delegate or project.skipped):
                began = time.monotonic()
                try:
                    found[project.id] = self.one(project)
                except TiercelError as error:
                    if not project.advisory:
                        raise
                    batch.problems = [Problem(str(error))]
                if self._times:
                    batch.phases.setdefault("environment", round(time.monotonic() - began, 3))
        return found

    def release(self) -> None:
        self._store.release()
