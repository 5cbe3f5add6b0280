"""The runner's memory on a generated workspace of 200,000 tests."""

import json
import shutil
from pathlib import Path

from tasks.benchmark.commands import run, tool

DOMAINS, FILES, CASES = 10, 20, 1_000
LIMIT_MEBIBYTES = 500
_TESTS = """\
import pytest

from {domain} import parity


@pytest.mark.parametrize("number", range({cases}))
def test_parity_agrees_with_the_last_bit_of_the_number(number):
    assert parity(number) == ("odd" if number & 1 else "even")
"""


def measure(work: Path) -> bool:
    """Prints the figure, and returns whether all tests passed within the limit."""
    root = work / "many"
    shutil.rmtree(root, ignore_errors=True)
    files = {"pyproject.toml": '[tool.tiercel.env]\npythonpath = ["src"]\n'}
    for domain in (f"domain_{number}" for number in range(DOMAINS)):
        files["pyproject.toml"] += f'[tool.tiercel.domains.{domain}]\nsources = ["src/{domain}.py"]\n'
        files[f"src/{domain}.py"] = 'def parity(n):\n    if n % 2:\n        return "odd"\n    return "even"\n'
        for number in range(FILES):
            files[f"tests/{domain}/unit/test_{number}.py"] = _TESTS.format(domain=domain, cases=CASES)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)

    result = json.loads(run([tool("tiercel"), "test", "--json", "--footprint", "balanced"], root))

    manifest = json.loads((root / result["run"] / "manifest.json").read_bytes())
    peak, passed = manifest["runner"]["peak_memory_bytes"] / 2**20, result["cases"]["passed"]
    met = bool(peak < LIMIT_MEBIBYTES and passed == DOMAINS * FILES * CASES)
    print(f"{passed:,} tests passed in {result['duration_ms'] / 1000:.0f} s, and the runner's peak was {peak:.0f} MiB.")
    print(f"Under {LIMIT_MEBIBYTES} MiB: {'met' if met else 'missed'}.")
    return met
