"""Interleaved runs of the contenders: cold, or with what an earlier run kept."""

import functools
import json
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tasks.benchmark import shares
from tasks.benchmark.bench import Bench
from tasks.benchmark.commands import BenchmarkError, Timing, run, say, timed
from tasks.benchmark.contenders import JUNIT, Contender
from tasks.benchmark.prepare import TUNING, environments, write_adopted_tree
from tasks.benchmark.results import Runner, Sample
from tasks.benchmark.templates import PEER_REPORTS
from tasks.chores import CHECKOUT
from tiercel.bench.record import Host
from tiercel.bench.timing import in_turn

COVERAGE = "coverage.json"
PRIMED_COVERAGE = "primed-coverage.json"
_LEAST_RERUNS = 3
_CACHES = (".pytest_cache", ".rstest_cache", ".hypothesis")
_SAME_COMMAND = {"tuned": "rerun", "fresh": "rerun", "nox": "nox-rerun", "doit": "doit-rerun"}


def rounds(bench: Bench, contenders: Sequence[Contender], count: int, driver: str | None) -> Iterator[Sample]:
    for contender in contenders:
        contender.command(bench, driver)  # so that a refusal comes before the long wait
    cold = [contender for contender in contenders if contender.starts == "cold"]
    kept = [contender for contender in contenders if contender.starts == "kept"]
    for contender in (contender for contender in contenders if contender.starts == "prepared"):
        took = msgspec.json.decode((bench.folder / TUNING).read_bytes(), type=Timing)
        where = (str(bench.folder / TUNING), bench.suite.name, bench.python)
        yield Sample(*where, contender.name, took, str(Host.here()), _revision())
    for number in range(count):
        order = in_turn(cold, number)
        # Right after `tuned`, which fills the store for them. Reruns are quick, so one round has several.
        place = next((at + 1 for at, one in enumerate(order) if one.name == "tuned"), len(order))
        repeats = math.ceil(_LEAST_RERUNS / count)
        order[place:place] = [one for one in kept for _ in range(1 if one.name == "fresh" else repeats)]
        for contender in order:
            yield take(bench, contender, driver if contender.measures_with_tiercel else None)


def take(bench: Bench, contender: Contender, driver: str | None = None) -> Sample:
    """Time one run, and keep what is needed to verify it later."""
    tree = bench.tree(contender.side)
    if contender.side == "first":
        write_adopted_tree(bench, "first")
    if contender.starts == "cold":
        cool(tree)
    else:
        prime(bench, contender, driver)
    before, folder = environments(tree), sample_folder(bench, contender)

    timing = timed(contender.command(bench, driver), tree, contender.variables(bench), folder / "log.txt")

    if contender.side != "first" and environments(tree) != before:
        raise BenchmarkError(f"{bench}: {contender.name} made a virtualenv while timed; see {folder}.")
    if contender.name in _SAME_COMMAND:
        _mark_primed(bench, contender, driver)
    return record(bench, contender, folder, timing, driver)


def prime(bench: Bench, contender: Contender, driver: str | None = None) -> None:
    """Runs the contender's command untimed, unless this Tiercel has run it since the copy was last cold."""
    if not _stamp(bench, contender, driver).exists():
        say(f"{bench}: filling the store for {contender.name}")
        run(contender.command(bench, driver), bench.tree(contender.side), contender.variables(bench), accept=(0, 1))
        _mark_primed(bench, contender, driver)


def _stamp(bench: Bench, contender: Contender, driver: str | None) -> Path:
    name = _SAME_COMMAND.get(contender.name, contender.name)
    return bench.tree(contender.side) / ".tiercel" / f"primed-{name}-{driver}-{_revision()}"


def _mark_primed(bench: Bench, contender: Contender, driver: str | None) -> None:
    if (report := bench.coverage_json(contender.side)).exists():
        shutil.copy(report, bench.folder / PRIMED_COVERAGE)
        _stamp(bench, contender, driver).touch()


def sample_folder(bench: Bench, contender: Contender) -> Path:
    (bench.folder / "samples").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{contender.name}-", dir=bench.folder / "samples"))
    (folder / "began").touch()
    return folder


def record(bench: Bench, contender: Contender, folder: Path, timing: Timing, driver: str | None = None) -> Sample:
    """The sample of the run that has just ended. Its evidence is copied to `folder`."""
    tree, runner, reuse = bench.tree(contender.side), None, None
    evidence = {JUNIT: tree / JUNIT, COVERAGE: tree / "coverage.json"}
    last = max(tree.glob(".tiercel/runs/*/manifest.json"), default=None)
    # If this run never started, an earlier one must not stand for it.
    if last and last.stat().st_mtime >= (folder / "began").stat().st_mtime:
        evidence = {JUNIT: last.with_name(JUNIT), COVERAGE: bench.coverage_json(contender.side)}
        runner = msgspec.convert(json.loads(last.read_bytes()).get("runner") or None, Runner | None)
        if contender.starts != "cold":
            reuse = shares.of_run(last.parent, shares.reasons(bench, contender) if contender.name == "rerun" else {})
    for name, path in evidence.items():
        if path.exists():
            shutil.copy(path, folder / name)
    say(f"{bench}: {contender.name} took {timing.seconds:.2f} s, exit {timing.exit_code}")
    where = (str(folder), bench.suite.name, bench.python)
    return Sample(*where, contender.name, timing, str(Host.here()), _revision(), driver, runner, reuse=reuse)


def cool(tree: Path) -> None:
    """Remove all that an earlier run kept, the store too, but for virtualenvs and bytecode."""
    outputs = [tree / name for name in (*PEER_REPORTS, JUNIT, "coverage", "coverage-reports", "dist", *_CACHES)]
    for path in outputs + [path for path in tree.glob(".tiercel/*") if path.name != "envs"]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


@functools.cache
def _revision() -> str:
    described = run(["git", "describe", "--always", "--dirty"], CHECKOUT, accept=(0, 128))
    return described.strip() or "unknown"
