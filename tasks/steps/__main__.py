"""The command line. README.md in this folder gives the method."""

import argparse
import sys
from pathlib import Path

from tasks.benchmark.commands import BenchmarkError, say
from tasks.benchmark.options import WORK
from tasks.benchmark.prepare import compile_tiercel
from tasks.steps import edits, timing
from tasks.steps.projects import PROJECTS, install_tools


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tasks.steps")
    add = parser.add_argument
    add("step", choices=["edits", "observing", "scale"])
    add("--work", type=Path, default=WORK / "steps", help="outside the checkout (%(default)s)")
    add("--tool", action="append", choices=list(PROJECTS), help="repeatable; default: all")
    add("--edits", type=int, default=200, help="for each tool (%(default)s)")
    add("--seed", type=int, default=1, help="chooses the edits (%(default)s)")
    add("--samples", type=int, default=9, help="timed rounds (%(default)s)")
    add("--tasks", type=int, default=1000, help=f"for scale, each of {timing.FILES_PER_TASK} files (%(default)s)")
    options = parser.parse_args()
    work, projects = options.work.resolve(), [PROJECTS[name] for name in options.tool or PROJECTS]
    try:
        variables = install_tools(work)
        compile_tiercel()
        if options.step == "edits":
            passed = [edits.check(project, work, variables, options.edits, options.seed) for project in projects]
        elif options.step == "observing":
            print("| Tool | Bare | Not cached | Observed | Reused | Cost | |\n|---|--:|--:|--:|--:|--:|---|")
            passed = [timing.observing(project, work, variables, options.samples) for project in projects]
        else:
            passed = [timing.scale(work, variables, options.tasks, options.samples)]
    except BenchmarkError as error:
        say(f"steps: {error}")
        return 2
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
