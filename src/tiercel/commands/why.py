"""`tiercel why`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from tiercel.commands import flags
from tiercel.commands.cli import CommandLine


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]... [-- PYTEST ARGS]")
@flags.cells
@click.option("--coverage/--no-coverage", default=True, help="Ask about a run with coverage (the default), or without.")
@flags.driver
@flags.footprint
@flags.env
@click.option("-v", "--verbose", "every", is_flag=True, help="Name every piece.")
@click.option("--json", "as_json", is_flag=True, help="Answer in one line of JSON.")
@click.pass_obj
def why(line: CommandLine, /, every: bool, as_json: bool, **chosen: Any) -> None:
    """Tell what `tiercel test` would run, because of what, and what it would reuse. Name tasks to ask of `tiercel run`.

    \b
      tiercel why
      tiercel why shop:unit -v
      tiercel why proto
    """
    from tiercel.graph.load import load
    from tiercel.graph.plan import plan, task_plan
    from tiercel.output.json_output import print_json
    from tiercel.output.terminal import Terminal
    from tiercel.output.why import show_reasons
    from tiercel.runner.why import Explainer

    options = flags.options_from(chosen, pytest_args=tuple(line.pytest_args))
    workspace, words = load(), flags.selectors_from(chosen)
    if any(name in workspace.config.tasks for word in words for name in word.split(",")):
        explainer = Explainer(task_plan(workspace, words), replace(options, coverage=False))
    else:
        explainer = Explainer(plan(workspace, words, Path.cwd()), options)
    tasks, projects = list(explainer.tasks()), list(explainer.projects())
    if as_json:
        print_json({"schema": 1, "projects": projects} | ({"tasks": tasks} if tasks else {}))
    else:
        show_reasons(Terminal(sys.stdout), tasks, projects, every=every)
