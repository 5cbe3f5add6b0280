"""Cold, interleaved runs of the contenders."""

import functools
import json
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import psutil

from tasks.benchmark.bench import Bench
from tasks.benchmark.commands import BenchmarkError, run, say, timed
from tasks.benchmark.contenders import JUNIT, Contender
from tasks.benchmark.prepare import environments, write_tiercel_tree
from tasks.benchmark.results import Runner, Sample
from tasks.benchmark.templates import PEER_REPORTS
from tasks.chores import CHECKOUT

COVERAGE = "coverage.json"


def rounds(bench: Bench, contenders: Sequence[Contender], count: int, driver: str | None) -> Iterator[Sample]:
    for contender in contenders:
        contender.command(bench, driver)  # so that a refusal comes before the long wait
    for number in range(count):
        # Alternating the direction keeps a drift in the host's speed from favouring the last contender.
        for contender in reversed(contenders) if number % 2 else contenders:
            yield take(bench, contender, driver if contender.measures_with_tiercel else None)


def take(bench: Bench, contender: Contender, driver: str | None = None) -> Sample:
    """Time one cold run, and keep what is needed to verify it later."""
    tree = bench.tree(contender.side)
    (bench.folder / "samples").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{contender.name}-", dir=bench.folder / "samples"))
    if contender.side == "first":
        write_tiercel_tree(bench, "first")
    _cool(tree)
    before = environments(tree)
    variables = {**bench.variables, "TIERCEL_FOOTPRINT": contender.footprint}

    timing = timed(contender.command(bench, driver), tree, variables, folder / "log.txt")

    if contender.side != "first" and environments(tree) != before:
        raise BenchmarkError(f"{bench}: {contender.name} made a virtualenv while timed; see {folder}.")
    runner = _keep_evidence(tree, folder)
    say(f"{bench}: {contender.name} took {timing.seconds:.2f} s, exit {timing.exit_code}")
    name = bench.suite.name
    return Sample(str(folder), name, bench.python, contender.name, timing, _host(), _revision(), driver, runner)


def _cool(tree: Path) -> None:
    """Remove all that an earlier run kept, but for virtualenvs and bytecode."""
    outputs = [tree / name for name in (*PEER_REPORTS, JUNIT, "coverage", "dist", ".pytest_cache")]
    for path in outputs + [path for path in tree.glob(".tiercel/*") if path.name != "envs"]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _keep_evidence(tree: Path, folder: Path) -> Runner | None:
    # The run was cold, so whatever matches is its own, whichever contender and front end it was.
    places = {
        JUNIT: (JUNIT, f".tiercel/runs/*/{JUNIT}"),
        COVERAGE: ("coverage.json", "coverage/coverage-final.json"),
    }
    for name, globs in places.items():
        for path in (path for glob in globs for path in tree.glob(glob)):
            shutil.copy(path, folder / name)
    manifest = next(tree.glob(".tiercel/runs/*/manifest.json"), None)
    runner = json.loads(manifest.read_bytes()).get("runner") if manifest else None
    return msgspec.convert(runner, Runner) if runner else None


@functools.cache
def _host() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    return f"{platform.system()}, {model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GiB"


def _revision() -> str:
    described = run(["git", "describe", "--always", "--dirty"], CHECKOUT, accept=(0, 128))
    return described.strip() or "unknown"
