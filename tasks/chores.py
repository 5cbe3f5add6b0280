"""The doit tasks that `dodo.py` adds to Tiercel's own. Every `doit` command imports this: keep it light."""

import subprocess
import sys
from pathlib import Path
from typing import Any

__all__ = [
    "task_adoption",
    "task_benchmark",
    "task_campaign",
    "task_edits",
    "task_mutations",
    "task_picture",
    "task_steps",
]

CHECKOUT = Path(__file__).parents[1]


def task_adoption() -> dict[str, Any]:
    """Try `tiercel init` and `tiercel test` on real packages, beside plain pytest."""
    return _running("tasks.adoption")


def task_benchmark() -> dict[str, Any]:
    """Time Tiercel, nox with pytest-cov, and plain pytest on real suites."""
    return _running("tasks.benchmark")


def task_campaign() -> dict[str, Any]:
    """Inject 300 faults into runs, and check that none lies, hangs or leaks."""
    return _running("tasks.campaign")


def task_edits() -> dict[str, Any]:
    """Make 300 edits to real suites, and check that reuse gives what a fresh run gives."""
    return _running("tasks.edits")


def task_mutations() -> dict[str, Any]:
    """Break the planner, the gates and the store in 90 small ways, and check that the tests notice."""
    return _running("tasks.mutations")


def task_picture() -> dict[str, Any]:
    """Make docs/heatmap.svg from a real run."""
    return _running("tasks.picture")


def task_steps() -> dict[str, Any]:
    """Check and time cached tasks with real compilers, linters and bundlers."""
    return _running("tasks.steps")


def _running(module: str) -> dict[str, Any]:
    def run(arguments: list[str]) -> bool:
        return subprocess.call([sys.executable, "-m", module, *arguments], cwd=CHECKOUT) == 0

    return {"actions": [run], "pos_arg": "arguments", "verbosity": 2, "io": {"capture": False}}
