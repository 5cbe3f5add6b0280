"""`tiercel why`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from tiercel.commands import options
from tiercel.commands.changing import cell_options, take_cells
from tiercel.config.options import Options


@click.command(params=cell_options())
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]... [-- PYTEST ARGS]")
@click.option("--coverage/--no-coverage", default=True, help="Ask about a run with coverage (the default), or without.")
@options.driver
@options.footprint
@options.env
@click.option("-v", "--verbose", "every", is_flag=True, help="Name every piece.")
@click.option("--json", "as_json", is_flag=True, help="Answer in one line of JSON.")
@click.pass_obj
def why(pytest_args: list[str], /, selectors: tuple[str, ...], every: bool, as_json: bool, **chosen: Any) -> int:
    """Tell what `tiercel test` would run, because of what, and what it would reuse.

    \b
      tiercel why
      tiercel why shop:unit -v
    """
    import msgspec

    from tiercel.graph.load import load
    from tiercel.graph.plan import plan
    from tiercel.output.document import line
    from tiercel.output.reasons import show_reasons
    from tiercel.output.terminal import Terminal
    from tiercel.runner.why import explain

    selectors = (*selectors, *take_cells(chosen))
    projects = list(explain(plan(load(), selectors, Path.cwd()), Options(pytest_args=tuple(pytest_args), **chosen)))
    if as_json:
        Terminal(sys.stdout).write([line({"schema": 1, "projects": msgspec.to_builtins(projects)})])
    else:
        show_reasons(Terminal(sys.stdout), projects, every=every)
    return 0


COMMANDS = [why]
