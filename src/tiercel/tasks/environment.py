"""Tasks that provide virtualenvs. All end before any test starts, so a bad one costs no run and no report."""

from __future__ import annotations

import time

from tiercel.config.model import CommandTask, Project, Runnable
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment
from tiercel.errors import TiercelError
from tiercel.evidence.results import Problem
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Outcome
from tiercel.tasks.run import Kind, Run


class ProvideEnvironment(Kind, frozen=True):
    """Checks or builds a project's virtualenv. Only an advisory project can fail at it without ending the run."""

    project: Project
    also_for: tuple[str, ...] = ()
    """Other projects that it serves, in a merge of shards."""

    def validate(self, run: Run) -> None:
        if run.options.env == "current":
            run.check_active_interpreter()

    def run(self, run: Run, job: Job) -> Outcome:
        result, began = run.projects[self.project.id].result, time.monotonic()
        try:
            run.environments |= dict.fromkeys((self.project.id, *self.also_for), _provide(run, self.project))
        except TiercelError as error:
            if _lacks_outputs(run, self.project):
                return PASSED
            if not self.project.advisory:
                raise
            result.problems = [Problem(str(error))]
            return FAILED
        finally:
            if run.options.diagnose:
                result.phases.setdefault("environment", round(time.monotonic() - began, 3))
        return PASSED


class ProvideTaskEnvironment(Kind, frozen=True):
    """Checks or builds the virtualenv of a task, a check or a delegate."""

    task: CommandTask

    def run(self, run: Run, job: Job) -> Outcome:
        if not _lacks_outputs(run, self.task):
            run.task_environments[self.task.id] = _provide(run, self.task)
        return PASSED


class LendEnvironment(Kind, frozen=True):
    """Provides the virtualenv that a service asks for by `domain`."""

    service: str

    def run(self, run: Run, job: Job) -> Outcome:
        domain = run.workspace.config.services[self.service].domain
        projects = (project for project in run.workspace.projects.values() if project.domain == domain)
        lender = min(
            (project for project in projects if project.runs_pytest),
            key=lambda project: (bool(project.skipped), project.advisory, self.service not in project.requires),
        )
        try:
            run.services.homes[self.service] = lender, _provide(run, lender)
        except TiercelError:
            if not _lacks_outputs(run, lender):
                raise
        return PASSED


def _lacks_outputs(run: Run, user: Runnable) -> bool:
    """Whether a task that it needs has failed. It is blocked then, and its package may be impossible to build."""
    return any(run.tasks[id].status not in ("passed", "pending") for id in user.needs if id in run.tasks)


def _provide(run: Run, project: Runnable) -> Environment:
    if run.options.env == "current":
        return Environment(interpreters.active(), None)
    if run.has_tasks_written:
        run.has_tasks_written = False
        run.virtualenvs.files_may_have_changed()
    environment = run.virtualenvs.provide(project)
    for note in run.virtualenvs.new_notes(environment):
        run.note("warning", note)
    return environment
