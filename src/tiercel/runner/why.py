"""`tiercel why`: what a run would reuse, what it would run, and because of what."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tiercel.cache.finding import Hit, Miss
from tiercel.cache.recall import Recall, seconds_of
from tiercel.cache.reusing import Reuse
from tiercel.config.footprint import choose_footprint
from tiercel.config.options import Options
from tiercel.coverage.measured_files import not_sources
from tiercel.environments import interpreters
from tiercel.environments.pool import Environment, Environments
from tiercel.graph.budget import Budget, Host
from tiercel.graph.plan import Batch, Plan
from tiercel.output.reasons import PieceReason, ProjectReasons
from tiercel.process.context import Asking
from tiercel.store import Store
from tiercel.tasks.project import COLLECTION
from tiercel.tasks.pytest import named_files
from tiercel.tree import relative


def explain(plan: Plan, options: Options) -> Iterator[ProjectReasons]:
    """Runs nothing, and builds nothing."""
    workspace = plan.workspace
    budget = Budget.of(choose_footprint(workspace, options.footprint), Host())
    reuse = Reuse(Asking(workspace, options, budget), Store(workspace.store_dir), lambda: not_sources(workspace))
    environments = Environments(workspace, budget.footprint, print)
    for batch in plan.batches:
        project = batch.project
        if project.skipped or not project.runs_pytest:
            yield ProjectReasons(
                project.id, f"skipped: {project.skipped}" if project.skipped else "its own runner runs it each time"
            )
            continue
        found = Environment(interpreters.active(), None) if options.env == "current" else environments.peek(project)
        if isinstance(found, str):
            yield ProjectReasons(project.id, f"its environment has to be built first: {found}")
            continue
        recall = reuse.recall(project, found, batch.targets)
        yield ProjectReasons(project.id, recall.off, [] if recall.off else list(_pieces(plan, batch, recall)))


def _pieces(plan: Plan, batch: Batch, recall: Recall) -> Iterator[PieceReason]:
    root = plan.workspace.root
    if batch.project.isolation == "project":
        names = [batch.project.id]
    elif files := named_files(batch):
        names = [relative(file, root) for file in files]
    elif isinstance(survey := recall.find(COLLECTION), Hit):
        files = survey.outcome.files
        as_one = len(files) > 1 and survey.outcome.asked.session_report
        names = [COLLECTION, *([batch.project.id] if as_one else files)]
    else:
        # Only pytest can say which files there are now, so those that it last listed stand in.
        names = [COLLECTION, *(name for name in recall.last_listed(COLLECTION) if os.path.exists(root / name))]
    for name in names:
        found = recall.find(name)
        if isinstance(found, Miss):
            yield PieceReason(name, False, found.reason, found.unstored or None, found.seconds)
        else:
            yield PieceReason(name, True, None, None, seconds_of(found.outcome.result))
