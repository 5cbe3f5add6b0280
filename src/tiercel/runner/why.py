"""`tiercel why`: the lookups that a run's tasks would make in the cache, with nothing run and nothing built."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tiercel.cache.cache import Cache, ProjectCache
from tiercel.cache.entries import seconds_of
from tiercel.cache.explanations import Hit, Miss
from tiercel.config.footprints import choose_footprint
from tiercel.config.options import Options
from tiercel.coverage.measured_files import not_sources
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.graph.budget import Budget, Host
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.run_folder import COLLECTION
from tiercel.output.why import PieceReason, ProjectReasons
from tiercel.tree import relative


def explain(plan: Plan, options: Options) -> Iterator[ProjectReasons]:
    workspace = plan.workspace
    budget = Budget.of(choose_footprint(workspace, options.footprint), Host())
    cache = Cache(workspace, options, budget, lambda: not_sources(workspace))
    environments = Environments(workspace, budget.footprint, print)
    for batch in plan.batches:
        project = batch.project
        if project.skipped or not project.runs_pytest:
            note = f"skipped: {project.skipped}" if project.skipped else "its own runner runs it each time"
            yield ProjectReasons(project.id, note)
            continue
        found = Environment(interpreters.active(), None) if options.env == "current" else environments.peek(project)
        if isinstance(found, str):
            yield ProjectReasons(project.id, f"its environment has to be built first: {found}")
            continue
        own = cache.for_project(project, found, batch.targets)
        yield ProjectReasons(project.id, own.disabled, [] if own.disabled else list(_sessions(plan, batch, own)))


def _sessions(plan: Plan, batch: Batch, cache: ProjectCache) -> Iterator[PieceReason]:
    root = plan.workspace.root
    if batch.project.isolation == "project":
        names = [batch.project.id]
    elif files := batch.named_files():
        names = [relative(file, root) for file in files]
    else:
        yield _reason(COLLECTION, listing := cache.lookup(COLLECTION))
        if isinstance(listing, Hit):
            is_one_session = len(listing.outcome.files) > 1 and listing.outcome.asked.session_report
            names = [batch.project.id] if is_one_session else listing.outcome.files
        else:  # only pytest can say which files there are now, so those that it last listed stand in
            names = [name for name in cache.last_listed(COLLECTION) if os.path.exists(root / name)]
    yield from (_reason(name, cache.lookup(name)) for name in names)


def _reason(name: str, found: Hit | Miss) -> PieceReason:
    if isinstance(found, Miss):
        return PieceReason(name, False, found.reason, found.unstored or None, found.seconds)
    return PieceReason(name, True, None, None, seconds_of(found.outcome.result))
