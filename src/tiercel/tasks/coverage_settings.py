# TEMPORARY: call tiercel.coverage.settings, and delete this file.
from __future__ import annotations

from collections.abc import Iterable

from tiercel.agent.cov_config import Layers
from tiercel.coverage import settings
from tiercel.evidence.results import Asked, BatchResult
from tiercel.graph.plan import Plan
from tiercel.process.context import Context


def find_layers(plan: Plan, context: Context, ran: Iterable[BatchResult] = ()) -> None:
    found = settings.find_settings(plan, context.options, context.environments, context.store, ran)
    context.cov_layers, context.cov_options = found.layers, found.options
    context.workspace_options = found.workspace_options


def layers_of(context: Context, domain: str, asked: Asked) -> Layers:
    return settings.layers_of(context.workspace, domain, asked, context.workspace_options)
