"""The task that makes a service ready for one project."""

from __future__ import annotations

import time

from tiercel.config.model import Project
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Outcome
from tiercel.tasks.run import Kind, Run


class ProvideService(Kind, frozen=True):
    """Starts the service if this is the first project that requires it, and otherwise resets it."""

    service: str
    project: Project

    def run(self, run: Run, job: Job) -> Outcome:
        state, began = run.projects[self.project.id], time.monotonic()
        run.before_process()
        if not run.services.provide(run.context, self.service):
            state.result.status = "interrupted"  # the project's last task makes it an error if the service is to blame
            return FAILED
        if run.options.diagnose:
            phases = state.result.phases
            phases["services"] = round(phases.get("services", 0.0) + time.monotonic() - began, 3)
        if self.service == self.project.requires[-1]:
            run.services.guard(self.project, state.supervisor)
        return PASSED
