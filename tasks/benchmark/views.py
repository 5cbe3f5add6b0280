"""What the heatmap and the counting of assertions cost, and how long one test takes to rerun by its id.

`python -m tasks.benchmark.views` takes the benchmark's --work, --suite, --python, --samples and --long-samples.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import BenchmarkError, Command, environment, run, say, timed, tool
from tasks.benchmark.contenders import choose
from tasks.benchmark.options import parse
from tasks.benchmark.prepare import compile_tiercel, prepare
from tasks.benchmark.suites import SUITES
from tasks.terminal import OnTerminal
from tiercel.agent import BOOT
from tiercel.bench.timing import in_turn

SHARE, LAG = 0.03, 0.3
_RERUN_ROUNDS = 9


def _interleaved(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    """The median of each, after a round that is not counted."""
    samples: list[list[float]] = [[] for _ in contenders]
    for number in range(rounds + 1):
        for take, taken in in_turn(list(zip(contenders, samples, strict=True)), number):
            taken.append(take())
    return [median(taken[1:]) for taken in samples]


def _seconds(command: Command, tree: Path, variables: dict[str, str]) -> float:
    log = tree.parent / "views.log"
    timing = timed(command, tree, variables, log)
    if timing.exit_code not in (0, 1):
        raise BenchmarkError(f"{command[0]} exited {timing.exit_code}; see {log}.")
    return timing.seconds


def _watched(command: Command, tree: Path, variables: dict[str, str]) -> float:
    began = time.perf_counter()
    with OnTerminal(command, tree, environment(variables), columns=160, rows=50) as terminal:
        code, seconds = terminal.wait(3600), time.perf_counter() - began
    if code not in (0, 1) or "╭".encode() not in terminal.raw:
        raise BenchmarkError(f"The run in {tree} drew no heatmap, or exited {code}.")
    return seconds


_COUNTING = f"""\
import runpy
runpy.run_path({BOOT!r})["load"]()
from _tiercel_agent.plugin.assertions import start_counting
start_counting()
"""


def _cost(bench: Bench, rounds: int) -> bool:
    """Tiercel always counts, so that is timed under plain pytest, with and without the same patch."""
    test, tree, variables = [tool("tiercel"), "test", "--fresh"], bench.tree("parallel"), bench.variables
    watched, unwatched = _interleaved(
        rounds,
        partial(_watched, test, tree, variables),
        partial(_seconds, [*test, "--view", "summary"], tree, variables),
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "counting.py").write_text(_COUNTING)
        pytest: Command = [bench.peer_tool("pytest"), "-p", "no:pytest_cov", *bench.test_folders]
        plain = (bench.tree("peer"), variables | {"PYTHONPATH": folder})
        counted, uncounted = _interleaved(
            rounds, partial(_seconds, [*pytest, "-p", "counting"], *plain), partial(_seconds, pytest, *plain)
        )
    heatmap, counting = watched - unwatched, counted - uncounted
    share = (heatmap + counting) / unwatched
    print(
        f"{bench}: the heatmap adds {heatmap:+.3f} s and counting {counting:+.3f} s to {unwatched:.2f} s, "
        f"{share:+.1%}. Under {SHARE:.0%}: {'met' if share < SHARE else 'missed'}."
    )
    return share < SHARE


def _rerun(bench: Bench) -> bool:
    test, tree, variables = [tool("tiercel"), "test"], bench.tree("parallel"), bench.variables
    cases = json.loads(run([*test, "--list", "-v", "--json"], tree, variables))["projects"][0]["cases"]
    id = cases[len(cases) // 2]["id"]
    ours, plain = _interleaved(
        _RERUN_ROUNDS,
        partial(_seconds, [*test, id, "--no-coverage", "--fresh"], tree, variables),
        partial(_seconds, [bench.peer_tool("pytest"), "-p", "no:pytest_cov", id], bench.tree("peer"), variables),
    )
    met = ours - plain <= LAG
    print(f"{bench}: {id} takes {ours:.2f} s, and {plain:.2f} s under pytest.", end=" ")
    print(f"Within {LAG} s: {'met' if met else 'missed'}.")
    return met


def main() -> int:
    options, met = parse(), []
    try:
        compile_tiercel()
        for name in options.suite or ("marshmallow", "sqlglot"):
            for request in options.interpreters:
                bench = Bench(options.work, SUITES[name], Python.find(request))
                prepare(bench, choose(["safe"]))
                met.append(_rerun(bench))
                if rounds := options.long_samples if bench.suite.long else options.samples:
                    met.append(_cost(bench, rounds))
    except BenchmarkError as error:
        say(f"benchmark: {error}")
        return 2
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
