"""`tiercel run`."""

from __future__ import annotations

import sys
from typing import Any

import click

from tiercel.commands import flags
from tiercel.errors import TiercelError


@click.command()
@click.argument("names", nargs=-1, metavar="TASK...")
@click.option("--list", "listing", is_flag=True, help="Print the plan, and run nothing. Without a TASK, every task.")
@click.option("--graph", is_flag=True, help="Print the plan as a Mermaid graph, and run nothing.")
@click.option("-x", "--fail-fast", is_flag=True, help="Start nothing more after the first failure.")
@click.option("--view", type=click.Choice(["list", "summary"]), help="Each task with its log, or failures alone.")
@flags.as_json
@flags.footprint
@flags.env
@click.option("--fresh", is_flag=True, help="Run every task, and take nothing from the cache.")
def run(names: tuple[str, ...], listing: bool, graph: bool, as_json: bool, **chosen: Any) -> int:
    """Run tasks, and first all that they need.

    \b
      tiercel run proto
      tiercel run lint types --footprint balanced
      tiercel run --list
    """
    from tiercel.graph.load import load
    from tiercel.graph.plan import task_plan
    from tiercel.tasks.graphs import tasks_graph

    flags.check(flags.typed(click.get_current_context()), apart={"--graph": ["--list", "--json"]})
    workspace, options = load(), flags.options_from(chosen, coverage=False)
    if not (names or listing or graph):
        raise TiercelError("Name a task. `tiercel run --list` shows them.")
    planned = task_plan(workspace, names or list(workspace.config.tasks))
    if listing or graph:
        from tiercel.output.listing import draw_graph, show_plan

        if graph:
            draw_graph(sys.stdout, tasks_graph(planned, options))
        else:
            show_plan(sys.stdout, planned, as_json=as_json)
        return 0
    from tiercel.output.display import Display
    from tiercel.runner.run import run as run_plan

    display = Display(options, as_json=as_json, view=chosen["view"])
    return run_plan(planned, options, shape=tasks_graph, display=display).exit_code
