"""How evenly a suite is sharded, whether the merge equals a single run, and how the merge's time grows.

`python -m tasks.benchmark.shards [balance] [growth] [equality]` runs the first two by default.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import msgspec

from tasks.benchmark import outcomes, points
from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import BenchmarkError, Timing, run, say, timed, tool
from tasks.benchmark.contenders import choose
from tasks.benchmark.prepare import compile_tiercel, prepare
from tasks.benchmark.suites import SUITES
from tiercel.evidence.results import BatchResult
from tiercel.graph.run_folder import COLLECTION, MANIFEST, SEAL
from tiercel.shards import durations, runs

SHARDS, SLACK = 4, 0.15
_MOST = 64
_SIZES = ((_MOST, 1), (16, 800), (32, 800), (_MOST, 800), (_MOST, 3200))
"""Shards, and cases in each. The first gives what any merge costs."""


def _tiercel(tree: Path, variables: dict[str, str], scratch: Path, *arguments: str) -> tuple[Path, Timing]:
    """A copy of its run folder, and its timing."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    timing = timed([tool("tiercel"), *arguments, "--json"], tree, variables, log := home / "log")
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.startswith('{"schema"')]
    if not lines or (arguments[0] == "merge" and not json.loads(lines[-1])["coverage"]):
        raise BenchmarkError(f"tiercel {' '.join(arguments)} gave no result:\n{log.read_text()[-2000:]}")
    return Path(shutil.copytree(tree / json.loads(lines[-1])["run"], home / "run")), timing


def _state(tree: Path, folder: Path) -> tuple[outcomes.Outcomes, points.Measured]:
    return outcomes.read(folder / "junit.xml"), points.read(tree / "coverage/coverage-final.json")


def _equal(name: str, single: tuple[outcomes.Outcomes, points.Measured], tree: Path, merged: Path) -> bool:
    """Lines that were run on one side only are listed, for a reader to judge whether chance explains them."""
    cases, measured = _state(tree, merged)
    compared = points.compare(single[1], measured, [])
    faults, odd = [*outcomes.differences(single[0], cases), *compared.mismatches], [*compared.lost, *compared.gained]
    print(
        f"{name}: {cases.total()} cases; {len(faults)} differences from a single run in outcomes or statements,", end=""
    )
    print(f" {len(odd)} in what was covered.", *faults[:10], *odd[:20], sep="\n  ")
    return not faults


def _piece_seconds(folder: Path) -> list[float]:
    batches = [msgspec.json.decode(path.read_bytes(), type=BatchResult) for path in folder.glob("results/*.json")]
    return [ms / 1000 for batch in batches for name, ms in durations.measured(batch, {}).items() if name != COLLECTION]


def balance(bench: Bench, scratch: Path) -> bool:
    """One run records the durations. The shards then have one worker each, and run two at a time."""
    tree, variables, recorded = bench.tree("parallel"), bench.variables, ("--durations", str(scratch / "times.json"))
    whole, _ = _tiercel(tree, variables, scratch, "test", "--fresh", "--footprint", "balanced")
    single = _state(tree, whole)
    _tiercel(tree, variables, scratch, "merge", str(whole), *recorded)

    def shard(index: int) -> tuple[Path, Timing]:
        return _tiercel(tree, variables, scratch, "test", "--fresh", "--shard", f"{index}/{SHARDS}", *recorded)

    with ThreadPoolExecutor(2) as pool:
        folders, timings = zip(*pool.map(shard, range(1, SHARDS + 1)), strict=True)
    walls = [timing.seconds for timing in timings]
    pieces = [_piece_seconds(folder) for folder in folders]
    every = [seconds for own in pieces for seconds in own]
    # No split can beat an even share, or the longest piece; and each shard pays its start-up.
    start_up = max(0.0, min(wall - sum(own) for wall, own in zip(walls, pieces, strict=True)))
    best = max(sum(every) / SHARDS, *every) + start_up
    over = max(walls) / best - 1
    merged, merge = _tiercel(tree, variables, scratch, "merge", *map(str, folders), *recorded)
    print(
        f"{bench}: {SHARDS} shards took {', '.join(f'{wall:.1f}' for wall in walls)} s, the merge"
        f" {merge.seconds:.1f} s. No split of these {len(every)} pieces (the longest {max(every):.1f} s) could take"
        f" less than {best:.1f} s, so the longest is {over:+.1%}."
        f" Within {SLACK:.0%}: {'met' if over <= SLACK else 'missed'}."
    )
    return _equal(str(bench), single, tree, merged) and over <= SLACK


def equality(bench: Bench, scratch: Path, counts: list[int]) -> bool:
    """Shard I of each count runs in checkout I, and the merge in yet another."""
    origin, variables = bench.tree("parallel"), bench.variables
    trees = [scratch / f"checkout-{index}" / ("x" * index) for index in range(max(counts) + 1)]
    for tree in trees:
        run(["git", "clone", "--quiet", origin, tree], scratch)
        shutil.copy(origin / ".git/info/exclude", tree / ".git/info/exclude")
    home, recorded, equal = trees[0], ("--durations", str(scratch / "equality.json")), []
    single = _state(home, _tiercel(home, variables, scratch, "test")[0])
    for count in counts:
        shards = ((trees[index], f"{index}/{count}") for index in range(1, count + 1))
        folders = [_tiercel(tree, variables, scratch, "test", "--shard", one, *recorded)[0] for tree, one in shards]
        merged, _ = _tiercel(home, variables, scratch, "merge", *map(str, folders), *recorded)
        equal.append(_equal(f"{bench} in {count} shards", single, home, merged))
    return all(equal)


def _dealt(whole: Path, to: Path, count: int, cases: int) -> None:
    """Makes `count` shards of a real one that held everything: each gets one file, with its case repeated."""
    for index in range(1, count + 1):
        folder = Path(shutil.copytree(whole, to / str(index), ignore=shutil.ignore_patterns("piece-*")))
        manifest = json.loads((folder / MANIFEST).read_bytes())
        manifest["options"]["shard"] = [index, count]
        result = json.loads((path := folder / "results/batch-001.json").read_bytes())
        survey, *pieces = result["pieces"]
        own = pieces[index - 1]
        own["cases"] = [own["cases"][0] | {"id": f"{own['name']}::test[{number}]"} for number in range(cases)]
        path.write_text(json.dumps(result | {"pieces": [survey, own]}))
        (folder / MANIFEST).write_text(json.dumps(manifest))
        (folder / "blobs/batch-001/listed.json").write_text(json.dumps([piece["name"] for piece in pieces[:count]]))
        runs.write_seal(folder, msgspec.json.decode((folder / SEAL).read_bytes(), type=runs.Seal))


def growth(scratch: Path) -> bool:
    tree = scratch / "generated"
    texts = {
        "pyproject.toml": '[tool.tiercel.env]\npythonpath = ["src"]\n[tool.tiercel.domains.a]\nsources = ["src"]\n'
    }
    for number in range(_MOST):
        texts[f"src/m{number}.py"] = "".join(f"def f{one}(x):\n    return x or {one}\n" for one in range(100))
        texts[f"tests/a/unit/test_{number}.py"] = f"import m{number}\ndef test():\n    assert m{number}.f1(0)\n"
    for name, text in texts.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    whole, _ = _tiercel(tree, {}, scratch, "test", "--shard", "1/1", "--env", "current")
    costs = []
    for count, cases in _SIZES:
        _dealt(whole, folder := scratch / f"{count}x{cases}", count, cases)
        merge = "merge", str(folder), "--env", "current"
        costs.append(median(_tiercel(tree, {}, scratch, *merge)[1].cpu_seconds for _ in range(3)))
        print(f"Merging {count} shards of {cases} cases each: {costs[-1]:.2f} s of CPU.")
    factor, grew = _SIZES[-1][1] / _SIZES[-2][1], (costs[-1] - costs[0]) / (costs[-2] - costs[0])
    met = grew <= factor * 1.5  # a square would give 16
    print(f"{factor:g} times the cases add {grew:.1f} times the time. Linear: {'met' if met else 'missed'}.")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tasks.benchmark.shards", description=__doc__)
    parser.add_argument("parts", nargs="*", default=["balance", "growth"])
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/tiercel-benchmark")
    parser.add_argument("--suite", choices=list(SUITES), default="networkx")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--counts", type=int, nargs="+", default=[*range(1, 17)], help="of shards, for equality")
    options, met = parser.parse_args(), []
    if unknown := set(options.parts) - {"balance", "growth", "equality"}:
        parser.error(f"there is no part {min(unknown)}")
    try:
        compile_tiercel()
        bench = Bench(options.work.resolve(), SUITES[options.suite], Python.find(options.python))
        if set(options.parts) != {"growth"}:
            prepare(bench, choose(["safe", "balanced"]))
        with tempfile.TemporaryDirectory() as folder:
            parts = {
                "balance": lambda: balance(bench, Path(folder)),
                "growth": lambda: growth(Path(folder)),
                "equality": lambda: equality(bench, Path(folder), options.counts),
            }
            met = [parts[name]() for name in options.parts]
    except BenchmarkError as error:
        say(f"benchmark: {error}")
        return 2
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
