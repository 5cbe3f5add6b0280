"""`tiercel test`."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from msgspec.structs import replace

from tiercel.commands import cluster_flags, flags
from tiercel.commands.cli import CommandLine, usage_explained
from tiercel.config.options import Options, check_combination, flag, names
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.config.model import Workspace
    from tiercel.graph.plan import Plan
    from tiercel.output.views import ViewName

NEED_A_RUN = frozenset({*map(flag, names(needs_run=True)), "--deploy-list", "--job", "--view"})
"""The flags that ask for something which only a run can give."""
_NO_DRIVER = "--coverage-driver nothing"
_SHAPE_A_SELECTOR = {"--changed", "--print", "--python", "--variant"}
_APART = {
    "--watch": {"--list", "--graph", "--resume", "--pick", "--shard", "--job", "--deploy-list", "--dashboard"},
    "--changed": {"--resume", "--pick"},
    "--list": NEED_A_RUN,
    "--graph": {*NEED_A_RUN, "--list", "--grep", "--verbose", flags.PYTEST_ARGS},
    "--resume": {"--pick"},
    # `check_combination` cannot see these when the second has its default value.
    "--no-coverage": {"--coverage-driver"},
    _NO_DRIVER: {"--coverage"},
}


class Request(NamedTuple):
    """A run that has not started, and how to show it."""

    plan: Plan
    options: Options
    as_json: bool
    view: ViewName | None


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise ValueError(f"{text} is not I/N, such as 2/4.")
    return int(index), int(count)


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]... [-- PYTEST ARGS]", shell_complete=flags.complete_selector)
@flags.changed("Run what uncommitted changes select; with REF, all since the merge base, for the patch gate too.")
@click.option("--print", is_flag=True, help="With --changed: write the selector, and run nothing.")
@flags.watch
@flags.cells
@click.option("--pick", is_flag=True, help="Choose what to run from a list.")
@click.option("--failed", is_flag=True, help="Run the tests that failed when they last ran.")
@click.option("-k", "--grep", metavar="EXPR", help="Run the tests whose names match, as with pytest's -k.")
@click.option("--list", "listing", is_flag=True, help="Print the plan, and run nothing. With -v or -k, its cases too.")
@click.option("--graph", is_flag=True, help="Print the plan as a Mermaid graph, and run nothing.")
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--retries", type=int, default=0, metavar="N", help="Try a failed test N more times.")
@click.option(
    "-s", "--no-capture", "capture", flag_value=False, default=True, help="Show output live; breakpoint() works."
)
@click.option("-v", "--verbose", count=True, help="Show more of the compared values, up to -vvv.")
@click.option(
    "--view",
    type=click.Choice(["list", "heatmap", "summary"]),
    help="A line for each case, a card for each project (for full runs on a terminal), or failures alone.",
)
@flags.as_json
@flags.junit
@click.option("--coverage/--no-coverage", default=True, help="Measure, report and gate coverage (the default).")
@flags.gates_and_reports
@click.option("--shard", type=_shard, metavar="I/N", help="Run share I of N, for `tiercel merge` to join.")
@flags.durations
@flags.allure
@flags.execution
@click.option("--fresh", is_flag=True, help="Run every test, and take nothing from the cache.")
@click.option("--resume", is_flag=True, help="Continue the last run with the batches that did not finish.")
@click.option("--diagnose", is_flag=True, help="Show each batch's peak memory, CPU time and phases.")
@cluster_flags.add
@click.pass_obj
def test(line: CommandLine, /, **chosen: Any) -> int:
    """Run tests, merge their coverage, and apply the gates.

    A selector is all, none, a level, a domain, domain:level, domain:level:area, an index from --list, a test path or
    a node id. Several can be joined by commas. The default is the domain that the current folder is in, or else all.

    \b
      tiercel test unit                  # that level of every domain
      tiercel test shop,billing          # two domains
      tiercel test 16 1                  # the first case of project 16
      tiercel test --changed main        # what this branch can break
      tiercel test --failed -x -s        # debug the last failures
      tiercel test tests/shop/unit/test_cart.py::test_total --no-coverage
      tiercel test shop:unit -- -m "not slow"
    """
    from tiercel.graph.load import load

    typed = flags.typed(click.get_current_context())
    options = _options(chosen, typed, line.pytest_args)
    selectors = flags.selectors_from(chosen)
    if cluster_flags.is_dashboard_alone(typed):
        return cluster_flags.set_up_dashboard(chosen)
    if chosen["watch"] and chosen["watched_without"] is None:
        from tiercel.changes.selection import scope
        from tiercel.runner.watch import watch

        words, plan_of = [*line.arguments, "--", *line.pytest_args], partial(scope, selectors=selectors, cwd=Path.cwd())
        return watch(["test", *words], plan_of, options, as_json=chosen["as_json"])
    if chosen["changed"] or chosen["watched_without"]:
        selectors, options = _narrow_to_changes(selectors, options, chosen)
    if chosen["print"]:
        print(*selectors, sep="\n")
        return 0
    planned = _plan(load(), selectors, options, typed)
    if chosen["graph"] or chosen["listing"]:
        _note_idle_flags(typed, options)
        _show_plan(planned, options, chosen)
        return 0
    if (exit_code := cluster_flags.run(planned, options, chosen)) is not None:
        return exit_code
    return _run_here(planned, options, as_json=chosen["as_json"], view=chosen["view"])


def parse(workspace: Workspace, arguments: list[str]) -> Request:
    """What `tiercel test` would run here, given these arguments and none for pytest. It starts nothing."""
    with usage_explained():
        context = test.make_context("tiercel test", arguments)
    chosen, typed = context.params, flags.typed(context)
    options = _options(chosen, typed, [])
    planned = _plan(workspace, flags.selectors_from(chosen), options, typed)
    return Request(planned, options, chosen["as_json"], chosen["view"])


def _options(chosen: Mapping[str, Any], typed: set[str], pytest_args: Sequence[str]) -> Options:
    """Checks the command line, and returns its `Options`."""
    flags.changed_since(chosen)
    if chosen["graph"] and chosen["as_json"]:
        raise TiercelError("--graph prints Mermaid. For the plan as JSON, use --list --json.")
    if pytest_args:
        typed = typed | {flags.PYTEST_ARGS}
    if chosen["coverage_driver"] == "nothing":
        typed = typed - {"--coverage-driver"} | {_NO_DRIVER}
    flags.check(typed, needs={"--print": ["--changed"]}, apart={"--print": typed - _SHAPE_A_SELECTOR, **_APART})
    options = flags.options_from(
        chosen,
        pytest_args=tuple(pytest_args),
        grep=chosen["grep"] or None,
        capture=chosen["capture"] and not _needs_terminal(pytest_args),
    )
    check_combination(replace(options, durations=None) if chosen["shards"] else options)  # a Job's pods are shards
    cluster_flags.check(typed, options, chosen)
    return options


def _needs_terminal(pytest_args: Sequence[str]) -> bool:
    words = [*pytest_args, *map("=".join, pairwise(pytest_args))]
    return any(re.fullmatch(r"-[lqvx]*s[lqvx]*|--capture=(no|tee-sys)|--pdb|--trace", word) for word in words)


def _narrow_to_changes(
    selectors: Sequence[str], options: Options, chosen: Mapping[str, Any]
) -> tuple[tuple[str, ...], Options]:
    """Selects what the changes affect. The REF of `--changed` is also the patch gate's base, unless one is given."""
    from tiercel.changes.selection import choose
    from tiercel.graph.load import load
    from tiercel.output.terminal import Terminal
    from tiercel.runner.task_files import TaskFiles

    workspace, ref = load(), flags.changed_since(chosen)
    if ref and chosen["changed"] != flags.NO_REF and not options.base:
        options = replace(options, base=ref)
    left_out = (chosen["watched_without"] or "").split(",")
    reads_of = TaskFiles(workspace, options).reads
    narrowed, note = choose(workspace, selectors, Path.cwd(), ref, reads_of, left_out, gated=options.coverage)
    if note:
        Terminal(sys.stderr).say("Changed", note)
    return narrowed, options


def _plan(workspace: Workspace, selectors: Sequence[str], options: Options, typed: set[str]) -> Plan:
    from tiercel.config.footprints import choose_footprint
    from tiercel.graph.plan import plan
    from tiercel.graph.selectors import numbered

    if options.footprint:  # also where nothing will run
        choose_footprint(workspace, options.footprint)
    if options.resume:
        from tiercel.runner.resume import check_typed

        check_typed(workspace, options, typed)
    if "--pick" in typed:
        from tiercel.output.picker import choices, pick

        selectors = pick(choices(plan(workspace, selectors or ["all"], Path.cwd())))
    elif cases := numbered(workspace, selectors):
        from tiercel.runner.case_numbers import numbered_plan

        if options.failed:
            raise TiercelError("--failed cannot go with the number of a case. Leave one of them out.")
        return numbered_plan(workspace, *cases, options)
    planned = plan(workspace, selectors, Path.cwd())
    if options.failed:
        from tiercel.runner.case_numbers import failed_plan

        return failed_plan(planned)
    return planned


def _lists_cases(options: Options) -> bool:
    return bool(options.verbose or options.grep or options.pytest_args)


def _note_idle_flags(typed: set[str], options: Options) -> None:
    """Names the flags that a listing ignores. They are not refused, since people add `--list` to a standing command."""
    idle = set() if _lists_cases(options) else {"--batch-timeout", "--env", "--footprint"}
    if typed.isdisjoint({"--graph", "--changed"}):
        idle |= {"--coverage", "--no-coverage"}
    if unused := ", ".join(sorted(typed & idle)):
        from tiercel.output.terminal import Terminal

        Terminal(sys.stderr).say("Note", f"the plan is the same without {unused}")


def _show_plan(planned: Plan, options: Options, chosen: Mapping[str, Any]) -> None:
    from tiercel.output.listing import draw_graph, show_plan

    shares = {}
    if options.shard:
        from tiercel.shards.shard import Shard

        shard = Shard(planned, options)
        planned, shares = shard.plan, shard.shares
    if chosen["graph"]:
        from tiercel.tasks.graphs import test_graph

        draw_graph(sys.stdout, test_graph(planned, options))
    elif _lists_cases(options):
        from tiercel.runner.case_numbers import numbered_cases

        show_plan(sys.stdout, planned, as_json=chosen["as_json"], cases=numbered_cases(planned, options, shares))
    else:
        show_plan(sys.stdout, planned, as_json=chosen["as_json"])


def _run_here(planned: Plan, options: Options, *, as_json: bool, view: ViewName | None) -> int:
    from tiercel.output.display import Display, show_nothing
    from tiercel.runner.run import run

    needs_run_folder = options.resume or options.shard or options.allure or options.allure_dir
    if planned.nothing and not needs_run_folder:
        show_nothing(planned.workspace, options, as_json=as_json)
        return 0
    return run(planned, options, display=Display(options, as_json=as_json, view=view)).exit_code
