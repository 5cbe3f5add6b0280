"""`python -m tasks.mutations`: prints the survivors and a tally, and exits 1 if a survivor has no explanation."""

import argparse
import hashlib
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, chain, zip_longest
from pathlib import Path

import tomllib

from tasks.mutations.mutants import Mutant, mutants
from tasks.mutations.survey import Surveyed, survey
from tasks.mutations.tree import Copy

# Sources under src/tiercel/, and the tests under tests/engine/<level>/ that answer for them.
# agent/process/ is in no area: it decides which processes are killed, so a mutant of it could kill strangers.
_AREAS = {
    "planner": (["graph/**/*.py"], ["graph/*", "matrix/test_cells", "output/test_scope*"]),
    "gates": (["coverage/gates/**/*.py", "coverage/formats/*.py", "audit/*.py", "ratio.py"], ["gates/*"]),
    "cache": (["cache/**/*.py", "store.py", "snapshot.py"], ["cache/*"]),
    "tracer": (["agent/tracer/**/*.py", "agent/cov_config.py"], ["tracer/*", "runner/test_no_cover"]),
    "observer": (["agent/observer/*.py"], ["cache/*", "observer/*"]),
    "plugin": (
        ["agent/plugin/*.py"],
        ["plugin/*", "control/*", "runner/test_false_green", "runner/test_users_settings"],
    ),
}
# Each has its levels' folders and a marker expression. A mutant meets the next only if it survives the one before.
_TIERS = {
    "unit": (["unit"], ""),
    "integration": (["integration", "contract"], "not slow"),
    "slow": (["integration", "contract"], "slow"),
}
_COLUMNS = ("caught", "hung", "explained", "survived")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tasks.mutations", description=__doc__)
    parser.add_argument("sources", nargs="*", help="files or folders under src/tiercel/; default: every area")
    parser.add_argument("--mutants", type=int, default=90, help="drawn from each area in turn")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--up-to", choices=list(_TIERS), default="slow", help="the costliest tests to use")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="the most that a mutant gets of each tier")
    parser.add_argument("--named", action="append", metavar="TEXT", help="repeatable: try only those with this text")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the tests and the copy go too
    reasons = tomllib.loads(Path(__file__).with_name("explained.toml").read_text(encoding="utf-8"))
    tally: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory(prefix="mutations-") as folder:
        copy = Copy(Path(folder).resolve())
        sources = {file: area for area, (globs, _) in _AREAS.items() for file in _found(copy.package, globs)}
        _check_names(copy, reasons)
        wanted = {file: area for file, area in sources.items() if file.startswith(tuple(options.sources) or "")}
        drawn = _drawn(copy, wanted, options.seed)[: options.mutants]
        drawn = [mutant for mutant in drawn if any(text in mutant.name for text in options.named or [""])]
        if not drawn:
            parser.error("that leaves no mutant to try")

        @cache
        def tests_of(area: str, tier: str) -> list[Surveyed]:
            (globs, tests), (levels, marks) = _AREAS[area], _TIERS[tier]
            files = _found(copy.root, [f"tests/engine/{level}/{test}.py" for level in levels for test in tests])
            return survey(copy, _found(copy.package, globs), files, marks)

        tiers = list(_TIERS)[: list(_TIERS).index(options.up_to) + 1]
        for mutant in drawn:
            ending, how = _try(copy, mutant, (tests_of(sources[mutant.file], tier) for tier in tiers), options.seconds)
            if ending == "survived" and mutant.name in reasons:
                ending, how = "explained", reasons[mutant.name]
            tally[sources[mutant.file], ending] += 1
            stream = sys.stdout if ending == "survived" else sys.stderr
            print(f"src/tiercel/{mutant.file}:{mutant.line}: {ending}: {how}\n  {mutant.name}", file=stream, flush=True)
    print(f"\n| Area | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
    for area in dict.fromkeys(wanted.values()):
        print(f"| {area} | {' | '.join(str(tally[area, column]) for column in _COLUMNS)} |")
    return int(any(ending == "survived" for _, ending in tally))


def _check_names(copy: Copy, explained: Iterable[str]) -> None:
    """Exits if an area or an explanation names what has been moved or changed since."""
    stale = [glob for globs, _ in _AREAS.values() for glob in globs if not _found(copy.package, [glob])]
    tests = (glob for _, globs in _AREAS.values() for glob in globs)
    stale += [glob for glob in tests if not _found(copy.root, [f"tests/engine/*/{glob}.py"])]
    for name in explained:
        files = _found(copy.package, [name.partition(" ")[0]])
        if not any(mutant.name == name for file in files for mutant in mutants(file, copy.source(file))):
            stale.append(name)
    if stale:
        sys.exit("\n  ".join(["These name nothing any more. Update the areas or explained.toml:", *stale]))


def _found(top: Path, globs: list[str]) -> list[str]:
    return sorted({path.relative_to(top).as_posix() for glob in globs for path in top.glob(glob)})


def _drawn(copy: Copy, sources: dict[str, str], seed: int) -> list[Mutant]:
    """All mutants, from each area in turn. Their order follows from names and the seed, so an edit keeps most of it."""
    piles: dict[str, list[Mutant]] = {}
    for file, area in sources.items():
        piles.setdefault(area, []).extend(mutants(file, copy.source(file)))
    for pile in piles.values():
        pile.sort(key=lambda mutant: hashlib.sha256(f"{seed} {mutant.name}".encode()).digest())
    return [mutant for mutant in chain.from_iterable(zip_longest(*piles.values())) if mutant]


def _try(copy: Copy, mutant: Mutant, tiers: Iterable[list[Surveyed]], most: float) -> tuple[str, str]:
    passed = reached = 0
    for tests in tiers:
        reaching = [test for test in tests if f"{mutant.file}:{mutant.statement}" in test.reached]
        costs = accumulate(test.seconds for test in reaching)
        chosen = [test for test, cost in zip(reaching, costs, strict=True) if cost <= most] or reaching[:1]
        if chosen and (ending := _against(copy, mutant, chosen)):
            return ending
        passed, reached = passed + len(chosen), reached + len(reaching)
    return "survived", f"passed {passed} of the {reached} tests that reach it" if reached else "no test reaches it"


def _against(copy: Copy, mutant: Mutant, tests: list[Surveyed]) -> tuple[str, str] | None:
    timeout = 30 + 5 * sum(test.seconds for test in tests)
    with copy.changed({mutant.file: mutant.applied_to(copy.source(mutant.file))}):
        outcome = copy.pytest({test.file: None for test in tests}, [test.id for test in tests], timeout)
    if failed := next((phase.test for phase in outcome.phases if phase.failed), None):
        return "caught", failed
    if outcome.exit_code is None:
        return "hung", f"ended after {timeout:.0f} s"
    if outcome.exit_code or not outcome.phases:
        sys.exit(f"{outcome.output}\npytest exited {outcome.exit_code} without a failed test, on {mutant.name}")
    return None


sys.exit(main())
