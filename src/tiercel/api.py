"""The Python API: load a workspace, plan, run, read the result. See docs/api.md."""

from __future__ import annotations

import os

import msgspec

from tiercel.config.model import Workspace
from tiercel.config.options import Options, check_combination, check_values
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan, task_plan
from tiercel.graph.result import Result
from tiercel.runner.run import run as _run
from tiercel.tasks.graphs import tasks_graph

__all__ = ["Options", "Plan", "Result", "TiercelError", "Workspace", "load", "plan", "run", "task_plan"]


def run(plan: Plan, options: Options | None = None) -> Result:
    """Runs a plan whole. Raises `TiercelError` if it cannot start, or cannot go on."""
    options = _checked(options or Options())
    if plan.goals:
        return _run(plan, msgspec.structs.replace(options, coverage=False), shape=tasks_graph)
    if options.failed:
        from tiercel.runner.case_numbers import failed_plan

        plan = failed_plan(plan)
    return _run(plan, options)


def _checked(options: Options) -> Options:
    """A struct checks nothing when it is made. This converts the types as click does, then applies the CLI's checks."""
    fields = msgspec.structs.asdict(options)
    fields |= {name: os.fspath(value) for name, value in fields.items() if isinstance(value, os.PathLike)}
    try:
        options = msgspec.convert(fields, Options)
        check_values(options, spell=str)
        check_combination(options, spell=lambda name: "coverage=False" if name == "coverage" else name)
    except msgspec.ValidationError as error:
        raise TiercelError(f"The options are not valid: {str(error).replace('$.', '')}.") from None
    except TiercelError as error:
        raise TiercelError(f"The options are not valid: {error}") from None
    return options
