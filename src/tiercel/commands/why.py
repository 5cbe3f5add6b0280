"""`tiercel why`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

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
    """Tell what `tiercel test` would run, because of what, and what it would reuse.

    \b
      tiercel why
      tiercel why shop:unit -v
    """
    from tiercel.graph.load import load
    from tiercel.graph.plan import plan
    from tiercel.output.json_output import print_json
    from tiercel.output.terminal import Terminal
    from tiercel.output.why import show_reasons
    from tiercel.runner.why import explain

    options = flags.options_from(chosen, pytest_args=tuple(line.pytest_args))
    projects = list(explain(plan(load(), flags.selectors_from(chosen), Path.cwd()), options))
    if as_json:
        print_json({"schema": 1, "projects": projects})
    else:
        show_reasons(Terminal(sys.stdout), projects, every=every)
