"""The doit tasks that `dodo.py` adds to Tiercel's own. Every `doit` command imports this: keep it light."""

import subprocess
import sys
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[1]


def task_benchmark() -> dict[str, Any]:
    """Time Tiercel, nox with pytest-cov, and plain pytest on real suites."""

    def benchmark(arguments: list[str]) -> bool:
        return subprocess.call([sys.executable, "-m", "tasks.benchmark", *arguments], cwd=CHECKOUT) == 0

    return {"actions": [benchmark], "pos_arg": "arguments", "verbosity": 2}
