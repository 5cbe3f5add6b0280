"""`tiercel test`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tiercel.commands import clustering, combining, describing, options
from tiercel.commands.changing import Changing
from tiercel.commands.gating import gate_options
from tiercel.commands.sharding import check_sharding, shard_options
from tiercel.commands.usage import usage_explained
from tiercel.config.options import Options
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    from tiercel.config.model import Workspace
    from tiercel.graph.plan import Plan
    from tiercel.runner.run import Run

_NEEDS_TERMINAL = re.compile(r"\0(-[lqvx]*s[lqvx]*|--capture[=\0](no|tee-sys)|--pdb|--trace)\0")
_PYTESTS, _NO_DRIVER = "pytest's arguments", "--coverage-driver nothing"
_OF_COVERAGE = {"--base", "--coverage", "--coverage-driver"}
_APART: combining.Rules = {
    "--list": combining.OF_A_RUN,
    "--graph": {*combining.OF_A_RUN, "--list", "--grep", "--verbose", _PYTESTS},
    "--resume": {"--failed", "--pick"},
    "--no-coverage": _OF_COVERAGE,
    _NO_DRIVER: _OF_COVERAGE,
}


@click.command(cls=Changing)
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]... [-- PYTEST ARGS]", shell_complete=options.selectors)
@click.option("--pick", is_flag=True, help="Choose what to run from a list.")
@click.option("--failed", is_flag=True, help="Run the tests that failed when they last ran.")
@click.option("-k", "--grep", metavar="EXPR", help="Run the tests whose names match, as with pytest's -k.")
@click.option("--list", "listing", is_flag=True, help="Print the plan, and run nothing. With -v or -k, its cases too.")
@click.option("--graph", is_flag=True, help="Print the plan as a Mermaid graph, and run nothing.")
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--retries", type=click.IntRange(0), default=0, metavar="N", help="Try a failed test N more times.")
@click.option(
    "-s", "--no-capture", "capture", flag_value=False, default=True, help="Show output live; breakpoint() works."
)
@click.option("-v", "--verbose", count=True, help="Show more of the compared values, up to -vvv.")
@click.option(
    "--view",
    type=click.Choice(["list", "heatmap", "summary"]),
    help="A line for each case, a card for each project (for full runs on a terminal), or failures alone.",
)
@click.option("--json", "as_json", is_flag=True, help="Put one line of JSON on stdout, and the rest on stderr.")
@click.option("--junit", type=click.Path(dir_okay=False), help="Copy the run's junit.xml here.")
@click.option("--coverage/--no-coverage", default=True, help="Measure, report and gate coverage (the default).")
@gate_options
@shard_options
@options.driver
@options.footprint
@options.env
@options.batch_timeout
@click.option("--fresh", is_flag=True, help="Run every test, and take nothing from the store.")
@click.option("--resume", is_flag=True, help="Continue the last run with the batches that did not finish.")
@click.option("--diagnose", is_flag=True, help="Show each batch's peak memory, CPU time and phases.")
@clustering.cluster_options
@click.pass_obj
def test(pytest_args: list[str], /, **chosen: Any) -> int:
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

    context = click.get_current_context()
    given = _options(context, pytest_args)
    if not chosen["shards"]:
        check_sharding(given)
    if clustering.prepare(given, chosen):
        return 0
    planned = _plan(load(), context, given)
    if chosen["graph"] or chosen["listing"]:
        _note_idle_flags(context, given)
        _show_plan(planned, chosen, given)
        return 0
    if (code := clustering.run(planned, given, chosen)) is not None:
        return code

    from tiercel.output.display import ShownRun, show_nothing

    if planned.nothing and not (given.resume or given.shard or given.allure or given.allure_dir):  # these need a run
        show_nothing(planned.workspace, given, as_json=chosen["as_json"])
        return 0
    with ShownRun(planned, given, as_json=chosen["as_json"], view=chosen["view"]) as run:
        return run.finish().exit_code


def run_of(workspace: Workspace, arguments: list[str]) -> Run:
    """The run that `tiercel test` would make of these arguments, not yet started."""
    from tiercel.output.display import ShownRun

    with usage_explained():
        context = test.make_context("tiercel test", arguments)
    clustering.check_absent(chosen := context.params)
    given = _options(context, [])
    return ShownRun(_plan(workspace, context, given), given, as_json=chosen["as_json"], view=chosen["view"])


def _options(context: click.Context, pytest_args: list[str]) -> Options:
    chosen, typed = context.params, combining.typed(context)
    if chosen["graph"] and chosen["as_json"]:
        raise TiercelError("--graph prints Mermaid. For the plan as JSON, use --list --json.")
    if empty := [name for name in ("junit", "footprint") if chosen[name] == ""]:
        raise TiercelError(f"--{empty[0]} was given an empty value. Give it one, or leave it out.")
    if chosen["coverage_driver"] == "nothing":
        typed = typed - {"--coverage-driver"} | {_NO_DRIVER}
    combining.check(typed | {_PYTESTS} if pytest_args else typed, apart=_APART)
    fields = {name: value for name, value in chosen.items() if name in Options.__struct_fields__}
    if _NEEDS_TERMINAL.search("\0".join(["", *pytest_args, ""])):
        fields["capture"] = False
    return Options(pytest_args=tuple(pytest_args), **fields)


def _plan(workspace: Workspace, context: click.Context, given: Options) -> Plan:
    from tiercel.config.footprint import choose_footprint
    from tiercel.graph.plan import plan
    from tiercel.graph.selectors import numbered

    selectors = context.params["selectors"]
    if given.footprint:  # also where nothing will run
        choose_footprint(workspace, given.footprint)
    if given.resume:
        from tiercel.runner.resume import check_typed

        check_typed(workspace, given, combining.typed(context))
    if context.params["pick"]:
        from tiercel.output.picker import choices, pick

        selectors = pick(choices(plan(workspace, selectors or ["all"], Path.cwd())))
    elif cases := numbered(workspace, selectors):
        from tiercel.runner.case_numbers import numbered_plan

        if given.failed:
            raise TiercelError("--failed cannot go with the number of a case. Leave one of them out.")
        return numbered_plan(workspace, *cases, given)
    planned = plan(workspace, selectors, Path.cwd())
    if given.failed:
        from tiercel.runner.case_numbers import failed_plan

        return failed_plan(planned)
    return planned


def _lists_cases(given: Options) -> bool:
    return bool(given.verbose or given.grep or given.pytest_args)


def _note_idle_flags(context: click.Context, given: Options) -> None:
    """These are not refused, as people keep them in an alias or a script, and add `--list` to that."""
    typed = combining.typed(context)
    idle = set() if _lists_cases(given) else {"--batch-timeout", "--env", "--footprint"}
    if typed.isdisjoint({"--graph", "--changed"}):
        idle |= {"--coverage", "--no-coverage"}
    if flags := ", ".join(sorted(typed & idle)):
        from tiercel.output.terminal import Terminal

        Terminal(sys.stderr).say("Note", f"the plan is the same without {flags}")


def _show_plan(planned: Plan, chosen: dict[str, Any], given: Options) -> None:
    from tiercel.output.listing import show_graph, show_plan

    shares = {}
    if given.shard:
        from tiercel.tasks.shard import Sharding

        sharding = Sharding(planned, given)
        planned, shares = sharding.plan, sharding.shares
    if chosen["graph"]:
        show_graph(sys.stdout, planned, merges=given.measures and not given.shard)
    elif _lists_cases(given):
        from tiercel.runner.case_numbers import numbered_cases

        show_plan(sys.stdout, planned, as_json=chosen["as_json"], cases=numbered_cases(planned, given, shares))
    else:
        show_plan(sys.stdout, planned, as_json=chosen["as_json"])


COMMANDS = [test, *describing.COMMANDS]
