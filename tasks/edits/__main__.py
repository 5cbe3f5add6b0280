"""`python -m tasks.edits`: prints a tally by kind, and exits 1 if reuse ever differed from a fresh run."""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import BenchmarkError, say
from tasks.benchmark.suites import SUITES
from tasks.chores import CHECKOUT
from tasks.edits.kinds import KINDS
from tasks.edits.trials import Trial, Trials

_SUITES = ("marshmallow", "jinja2", "boltons")
_COLUMNS = ("edits", "cumulative", "green", "red", "hung", "wrong")
_SHOWN = 10


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tasks.edits", description=__doc__)
    add = parser.add_argument
    add("--edits", type=int, default=300, help="in all, shared among the suites (%(default)s)")
    add("--seed", type=int, default=1)
    add("--suite", action="append", choices=_SUITES, help="repeatable; default: all three")
    add("--kind", action="append", choices=list(KINDS), metavar="KIND", help=f"repeatable: {', '.join(KINDS)}")
    add("--python", default=sys.executable, help="a version or a path; default: this interpreter")
    add("--timeout", type=float, default=60, help="seconds after which tests are taken to hang (%(default)s)")
    add("--reruns", type=int, default=3, help="most further fresh runs to show that a difference is chance")
    add("--evidence", type=Path, default=CHECKOUT / ".cache/edits", help="for what went wrong (%(default)s)")
    return parser.parse_args()


def _count(tally: Counter[str], trial: Trial) -> str:
    ending = "wrong" if trial.differences else "hung" if trial.fresh.hung else "green" if trial.fresh.green else "red"
    tally.update({"edits": 1, "cumulative": int(trial.cumulative), ending: 1})
    tally.update(cases=trial.reused.cases, cached=trial.reused.cached)
    return ending


def _campaign(options: argparse.Namespace, work: Path, tallies: dict[str, Counter[str]]) -> None:
    kinds, suites, python = list(options.kind or KINDS), options.suite or _SUITES, Python.find(options.python)
    Random(options.seed).shuffle(kinds)
    for place, suite in enumerate(suites):
        if numbers := range(options.edits * place // len(suites), options.edits * (place + 1) // len(suites)):
            trials = Trials(Bench(work, SUITES[suite], python), options.timeout, options.reruns)
            for number in numbers:
                trial = trials.run(kinds[number % len(kinds)], Random(f"{options.seed}-{number}"))
                ending = _count(tallies[trial.kind], trial)
                reused = f"{trial.reused.cached} of {trial.reused.cases} cases reused"
                say(f"edit {number}, {suite}, {trial.kind} in {', '.join(trial.files)}: {ending}, {reused}")
                if trial.differences:
                    trials.keep_evidence(folder := options.evidence / f"seed-{options.seed}-edit-{number}")
                    say("\n".join(f"  {line}" for line in [*trial.differences[:_SHOWN], f"See {folder}"]))
            for line in sorted(trials.judge.chance):
                print(f"Depends on chance: {line}")


def main() -> int:
    options, tallies = _parse(), defaultdict[str, Counter[str]](Counter)
    exit_code = 0
    try:
        with tempfile.TemporaryDirectory(prefix="edits-") as work:
            _campaign(options, Path(work).resolve(), tallies)
    except BenchmarkError as error:
        say(f"edits: {error}")
        exit_code = 2
    except KeyboardInterrupt:
        exit_code = 130
    total = sum(tallies.values(), Counter[str]())
    print(f"\n| Edit | {' | '.join(_COLUMNS)} | cases reused |\n|---|{'--:|' * (len(_COLUMNS) + 1)}")
    for kind, tally in [*((kind, tallies[kind]) for kind in KINDS if kind in tallies), ("all", total)]:
        reused = f"{tally['cached'] / (tally['cases'] or 1):.0%}"
        print(f"| {kind} | {' | '.join(str(tally[column]) for column in _COLUMNS)} | {reused} |")
    if not exit_code and not total["cached"]:
        say("Nothing was reused, so nothing was shown.")
    return exit_code or int(bool(total["wrong"]) or not total["cached"])


sys.exit(main())
