"""Sixteen workers on tests that only sleep, to show whether the runner would hold a larger machine back."""

import json
import shutil
from pathlib import Path
from statistics import median

from tasks.benchmark.commands import BenchmarkError, run, timed, tool
from tasks.benchmark.timing import cool

WORKERS, FILES, CASES, SECONDS = 16, 160, 10, 0.2
MOST = 1.2
_TABLE = f"""\
[tool.tiercel]
footprint = "auto"
env.pythonpath = ["src"]
domains.naps.sources = ["src"]
footprints.auto.workers = {WORKERS}
"""
_TESTS = f"""\
import pytest

from naps import nap


@pytest.mark.parametrize("number", range({CASES}))
def test_nap(number):
    assert nap({SECONDS}) is None
"""


def measure(work: Path, samples: int) -> bool:
    """Prints the figure for a cold run, and returns whether it meets the target."""
    root = work / "sleepers"
    shutil.rmtree(root, ignore_errors=True)
    files = {"pyproject.toml": _TABLE, "src/naps.py": "import time\n\n\ndef nap(seconds):\n    time.sleep(seconds)\n"}
    for name, text in (files | {f"tests/naps/unit/test_{number}.py": _TESTS for number in range(FILES)}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if json.loads(run([tool("tiercel"), "test", "--json"], root))["cases"]["passed"] != FILES * CASES:
        raise BenchmarkError(f"Not every test in {root} passed.")

    timings = []
    for _ in range(samples):
        cool(root)
        timings.append(timed([tool("tiercel"), "test"], root, {}, work / "sleepers.txt"))

    took, ideal = median(timing.seconds for timing in timings), FILES * CASES * SECONDS / WORKERS
    met = took <= MOST * ideal and not any(timing.exit_code for timing in timings)
    print(f"{WORKERS} workers took {took:.1f} s, {took / ideal:.2f} times the ideal {ideal:.0f} s.")
    print(f"At most {MOST} times: {'met' if met else 'missed'}.")
    return met
