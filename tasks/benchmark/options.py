"""The benchmark's command line."""

import argparse
import os
import sys
from pathlib import Path

from tasks.benchmark.contenders import CONTENDERS, GROUPS
from tasks.benchmark.suites import SUITES
from tasks.chores import CHECKOUT

WORK = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tiercel-benchmark"
_STEPS = """\
steps:
  all        run, verify and report (the default)
  prepare    fetch the suites, and make their virtualenvs and bytecode
  reference  make the untimed coverage.py runs ahead of time
  run        time the contenders, adding to the results
  verify     check outcomes and coverage of the samples that do not count yet
  report     print the results as Markdown
  check      compare outcomes and coverage on the --sdist, without figures
  many       the runner's memory on 200,000 generated tests
  sleepers   16 workers on tests that sleep, against the ideal
"""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tasks.benchmark", epilog=_STEPS, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    steps = [line.split()[0] for line in _STEPS.splitlines()[1:]]
    add("step", nargs="?", default="all", choices=steps)
    add("--work", type=Path, default=WORK, help="outside the checkout (%(default)s)")
    add("--results", type=Path, help="default: results.jsonl in the work folder")
    add("--suite", action="append", choices=list(SUITES), help="repeatable; default: all")
    add("--python", action="append", help="a version or a path; repeatable; default: this interpreter")
    names = [*CONTENDERS, *GROUPS]
    add("--contender", action="append", choices=names, metavar="NAME", help=f"repeatable: {', '.join(names)}")
    add("--samples", type=int, default=3, help="rounds to add (%(default)s)")
    add("--long-samples", type=int, help="rounds to add for the long suites; default: --samples")
    add("--edits", type=int, default=20, help="one-function edits for edit, watch and testmon (%(default)s)")
    add("--long-edits", type=int, help="the same for sqlglot and networkx; default: --edits")
    add("--seed", type=int, default=1, help="chooses the functions to edit (%(default)s)")
    add("--no-reference", action="store_true", help="verify against the peer and single test files only")
    add("--suspect", action="append", default=[], help="a test file to run alone first, to explain a difference")
    add("--coverage-driver", help="passed on to Tiercel")
    add("--reruns", type=int, default=20, help="most test files run alone to explain a suite (%(default)s)")
    add = parser.add_argument_group("check").add_argument
    add("--sdist", metavar="NAME==VERSION")
    add("--source", action="append", help="a folder to measure; repeatable")
    add("--tests", action="append", help="a folder of tests, or a glob; repeatable; default: tests")
    add("--requirement", action="append", default=[], help="what the tests need; repeatable")

    options = parser.parse_args()
    options.work = options.work.resolve()
    if options.work.is_relative_to(CHECKOUT.resolve()):
        parser.error("--work must be outside the checkout, or the suites would inherit its settings")
    if options.step == "check" and not (options.source and "==" in (options.sdist or "")):
        parser.error("check needs --sdist NAME==VERSION and --source FOLDER")
    if options.step != "check" and options.sdist:
        parser.error("--sdist belongs to the step `check`")
    options.results = options.results or options.work / "results.jsonl"
    if options.long_samples is None:
        options.long_samples = options.samples
    if options.long_edits is None:
        options.long_edits = options.edits
    options.interpreters = options.python or [sys.executable]
    return options
