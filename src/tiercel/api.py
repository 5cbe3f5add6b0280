"""The Python API: load a workspace, plan, run, read the result. See docs/api.md."""

from __future__ import annotations

import os

import msgspec

from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.runner import run as testing

__all__ = ["Options", "Plan", "Result", "TiercelError", "Workspace", "load", "plan", "run"]


def run(plan: Plan, options: Options | None = None) -> Result:
    """Runs a plan whole. Raises `TiercelError` if it cannot start, or cannot go on."""
    options = _checked(options or Options())
    if options.failed:
        from tiercel.runner.case_numbers import failed_plan

        plan = failed_plan(plan)
    return testing.run(plan, options)


def _checked(options: Options) -> Options:
    """What click does for the command line. A struct checks nothing when it is made."""
    given = msgspec.structs.asdict(options)
    given |= {name: os.fspath(value) for name, value in given.items() if isinstance(value, os.PathLike)}
    try:
        options = msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise TiercelError(f"The options are not valid: {str(error).replace('$.', '')}.") from None
    faults = {
        "retries must be 0 or more": options.retries < 0,
        "batch_timeout must be above 0": options.batch_timeout is not None and not options.batch_timeout > 0,
        "base needs coverage": options.base is not None and not options.measures,
        "coverage_driver needs coverage": options.coverage_driver not in ("auto", "nothing") and not options.coverage,
        "durations needs a shard": options.durations and not (options.shard or options.resume),
        "resume keeps the last run's selection, so it cannot go with failed": options.resume and options.failed,
    }
    if fault := next(filter(faults.get, faults), None):
        raise TiercelError(f"The options are not valid: {fault}.")
    return options
