"""`tiercel run`."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tiercel.commands import flags
from tiercel.commands.cli import CommandLine
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.config.options import Options
    from tiercel.graph.plan import Plan

_APART = {"--graph": ["--list", "--json"], "--watch": ["--list", "--graph"]}


@click.command()
@click.argument("names", nargs=-1, metavar="TASK...")
@flags.changed("Run those of the tasks that uncommitted changes reach; with REF, all changes since the merge base.")
@flags.watch
@click.option("--list", "listing", is_flag=True, help="Print the plan, and run nothing. Without a TASK, every task.")
@click.option("--graph", is_flag=True, help="Print the plan as a Mermaid graph, and run nothing.")
@click.option("-x", "--fail-fast", is_flag=True, help="Start nothing more after the first failure.")
@click.option("--view", type=click.Choice(["list", "summary"]), help="Each task with its log, or failures alone.")
@flags.as_json
@flags.footprint
@flags.env
@click.option("--fresh", is_flag=True, help="Run every task, and take nothing from the cache.")
@click.pass_obj
def run(line: CommandLine, /, names: tuple[str, ...], listing: bool, graph: bool, as_json: bool, **chosen: Any) -> int:
    """Run tasks, and first all that they need.

    \b
      tiercel run proto
      tiercel run lint types --footprint balanced
      tiercel run lint types --changed main
      tiercel run proto --watch
      tiercel run --list
    """
    from tiercel.graph.load import load
    from tiercel.graph.plan import task_plan
    from tiercel.tasks.graphs import tasks_graph

    flags.check(flags.typed(click.get_current_context()), apart=_APART)
    workspace, options = load(), flags.options_from(chosen, coverage=False)
    ref = flags.changed_since(chosen)
    if not (names or listing or graph):
        hint = f" A task goes first: tiercel run {ref} --changed" if ref in workspace.config.tasks else ""
        raise TiercelError(f"Name a task. `tiercel run --list` shows them.{hint}")
    planned = task_plan(workspace, names or list(workspace.config.tasks))
    if chosen["watch"] and chosen["watched_without"] is None:
        from tiercel.runner.watch import watch

        return watch(["run", *line.arguments], partial(task_plan, names=names), options, as_json=as_json)
    if ref:
        planned = _narrowed(planned, ref, options)
    if listing or graph:
        from tiercel.output.listing import draw_graph, show_plan

        if graph:
            draw_graph(sys.stdout, tasks_graph(planned, options))
        else:
            show_plan(sys.stdout, planned, as_json=as_json)
        return 0
    from tiercel.output.display import Display, show_nothing
    from tiercel.runner.run import run as run_plan

    if planned.nothing:
        show_nothing(workspace, options, as_json=as_json)
        return 0
    display = Display(options, as_json=as_json, view=chosen["view"])
    return run_plan(planned, options, shape=tasks_graph, display=display).exit_code


def _narrowed(planned: Plan, ref: str, options: Options) -> Plan:
    """The plan for those of its tasks that the changes reach."""
    from tiercel.changes.selection import choose_tasks
    from tiercel.graph.plan import plan, task_plan
    from tiercel.graph.selectors import NONE
    from tiercel.output.terminal import Terminal
    from tiercel.runner.task_files import TaskFiles

    workspace = planned.workspace
    names, note = choose_tasks(planned, ref, TaskFiles(workspace, options).reads)
    Terminal(sys.stderr).say("Changed", note)
    return task_plan(workspace, names) if names else plan(workspace, [NONE])
