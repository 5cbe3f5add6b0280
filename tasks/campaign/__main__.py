"""`python -m tasks.campaign`: prints a tally by kind, and exits 1 if any run went wrong."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

from tasks.campaign.faults import FAULTS
from tasks.campaign.subject import Subject
from tasks.campaign.trial import Trials

_COLUMNS = ("red", "green, a lower bound", "green, unharmed", "wrong")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tasks.campaign", description=__doc__)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", action="append", choices=list(FAULTS), help="repeatable; default: each in turn")
    options = parser.parse_args()
    kinds = options.kind or list(FAULTS)
    tally: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory(prefix="campaign-") as folder:
        trials = Trials(Subject(Path(folder).resolve()))
        for number in range(options.faults):
            kind = kinds[number % len(kinds)]
            ending, wrong = trials.run(kind, Random(f"{options.seed}-{number}"))
            tally[kind, "wrong" if wrong else ending] += 1
            for problem in wrong:
                print(f"fault {number} ({kind}): {problem}", file=sys.stderr, flush=True)
    print(f"| Fault | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
    for kind in kinds:
        print(f"| {kind} | {' | '.join(str(tally[kind, column]) for column in _COLUMNS)} |")
    return int(any(column == "wrong" for _, column in tally))


sys.exit(main())
