"""The Python API: load a workspace, plan, run, read the result. See docs/api.md."""

from tiercel.errors import TiercelError
from tiercel.plan.graph import Plan, plan
from tiercel.report.result import Result
from tiercel.run.options import Options
from tiercel.table.model import Workspace
from tiercel.workflow.loading import load
from tiercel.workflow.testing import run

__all__ = ["Options", "Plan", "Result", "TiercelError", "Workspace", "load", "plan", "run"]
