"""`tiercel why`: the lookups that a run's tasks would make in the cache, with nothing run and nothing built."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from tiercel.cache.cache import Cache, ProjectCache
from tiercel.cache.explanations import Hit, Miss
from tiercel.config.footprints import choose_footprint
from tiercel.config.model import CommandTask, Runnable
from tiercel.config.options import Options
from tiercel.coverage.measured_files import not_sources
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.graph.budget import Budget, Host
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.run_folder import COLLECTION
from tiercel.output.why import PieceReason, ProjectReasons, TaskReason
from tiercel.process import variables
from tiercel.process.variables import is_spread
from tiercel.tasks.parts import Parts
from tiercel.tasks.ties import as_one_session, tied_groups
from tiercel.tree import relative

if TYPE_CHECKING:
    from tiercel.cache.commands.cache import CommandCache, TaskCache


class Explainer:
    """It judges by the files as they are, so what follows a task that has to run may still turn out otherwise."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self._plan = plan
        self.workspace = workspace = plan.workspace
        self.options = options
        self.budget = Budget.of(choose_footprint(workspace, options.footprint), Host())
        self._cache = Cache(workspace, options, self.budget, lambda: not_sources(workspace))
        self._environments = Environments(workspace, self.budget.footprint, print)

    def tasks(self) -> Iterator[TaskReason]:
        for task in self._plan.tasks:
            if task.commands:
                reason = self._why_run(task)
                yield TaskReason(task.name, not reason, reason)

    def projects(self) -> Iterator[ProjectReasons]:
        for batch in self._plan.batches:
            project = batch.project
            if project.skipped:
                yield ProjectReasons(project.id, f"skipped: {project.skipped}")
            elif project.commands and project.commands.cache:
                reason = self._why_run(project.commands, (project.skips, project.xfail))
                yield ProjectReasons(project.id, None, [PieceReason(project.id, not reason, reason, None, 0.0)])
            elif not project.runs_pytest:
                yield ProjectReasons(project.id, "its own runner runs it each time")
            elif isinstance(found := self._environment(project), str):
                yield ProjectReasons(project.id, found)
            else:
                own = self._cache.for_project(project, found, batch.targets)
                sessions = [] if own.disabled else list(self._sessions(batch, own, found))
                yield ProjectReasons(project.id, own.disabled, sessions)

    def _sessions(self, batch: Batch, cache: ProjectCache, environment: Environment) -> Iterator[PieceReason]:
        root, project = self.workspace.root, batch.project
        if project.isolation == "project":
            yield _reason(cache, project.id, cache.lookup(project.id))
            return
        conftests = None
        if file := batch.only_file():
            names = [relative(file, root)]
        else:
            yield _reason(cache, COLLECTION, listing := cache.lookup(COLLECTION))
            if isinstance(listing, Miss):  # only pytest can say which files there are now, so the last ones stand in
                last = cache.last_listed(COLLECTION) or [relative(file, root) for file in batch.named_files() or ()]
                names = [name for name in last if os.path.exists(root / name)]
            elif needed := listing.outcome.one_session:
                whole = self._cache.for_project(as_one_session(project, needed), environment, batch.targets)
                yield _reason(whole, project.id, whole.lookup(project.id))
                return
            else:
                names, conftests = listing.outcome.files, listing.outcome.conftests
        tied = partial(tied_groups, root, names, project.together, spread=is_spread(self, project))
        parts = Parts(batch, self.options, names, tied)
        hits, misses = cache.lookup_files(parts.names, tied, conftests)
        if misses and not file and isinstance(found := cache.lookup(project.id), Hit):
            yield _reason(cache, project.id, found)
            return
        reasons: dict[str, Hit | Miss] = {name: hit for hit in hits for name in hit.outcome.result.names}
        yield from (_reason(cache, name, reasons.get(name) or misses[name]) for name in parts.names)

    def _environment(self, user: Runnable) -> Environment | str:
        found = (
            Environment(interpreters.active(), None) if self.options.env == "current" else self._environments.peek(user)
        )
        return f"its environment has to be built first: {found}" if isinstance(found, str) else found

    def cache_of(self, task: CommandTask, settings: object = None) -> TaskCache | str:
        """The cache as the task would meet it, or why it cannot be asked yet."""
        environment = self._environment(task) if task.has_virtualenv else None
        if isinstance(environment, str):
            return environment
        environ = variables.for_commands(self, task, environment, self._inherited)
        return self.commands.for_task(task, environ, environment, settings)

    def _why_run(self, task: CommandTask, settings: object = None) -> str | None:
        from tiercel.cache.commands.outputs import OutputError

        if isinstance(own := self.cache_of(task, settings), str):
            return own
        try:
            own.outputs.disown_tracked()
            found = own.lookup()
            return found if isinstance(found, str) else own.outputs.obstacle(found)
        except OutputError as error:
            return str(error)

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return variables.inherited(release=False)

    @cached_property
    def commands(self) -> CommandCache:
        from tiercel.cache.commands.cache import CommandCache

        return CommandCache(self.workspace, self._cache.store, self._cache.outputs)


def _reason(cache: ProjectCache, name: str, found: Hit | Miss) -> PieceReason:
    if isinstance(found, Miss):
        return PieceReason(name, False, found.reason, found.unstored or None, found.seconds)
    return PieceReason(name, True, None, None, cache.seconds(name))
