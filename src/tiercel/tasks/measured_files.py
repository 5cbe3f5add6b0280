# TEMPORARY: call tiercel.coverage.measured_files, and delete this file.
from __future__ import annotations

from typing import Any

from tiercel.coverage import measured_files
from tiercel.coverage.measured_files import has_coverage as has_coverage
from tiercel.coverage.measured_files import not_sources as not_sources
from tiercel.coverage.measured_files import test_modules as test_modules
from tiercel.coverage.settings import CoverageSettings
from tiercel.coverage.sources import Inventory
from tiercel.evidence.results import Problem
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.process.context import Context


def _settings(context: Context) -> CoverageSettings:
    also = context.reuse.also_measured
    return CoverageSettings(context.cov_layers, context.cov_options, context.workspace_options, also)


def inventories(plan: Plan, context: Context) -> dict[str, Inventory]:
    return measured_files.inventories(plan, _settings(context), context.environments, context.unmeasured)


def widen(context: Context, known: Any, survey: Any) -> None:
    found = measured_files.with_also_measured(_settings(context), context.workspace, known, context.unmeasured, survey)
    context.reuse.also_measured.update(found.also_measured)


def unreported(result: Result, *others: Any) -> list[Problem]:
    return measured_files.unreported(result.plan, result.batches, *others)
