"""Commands and their options. Each imports what it needs when it runs, since start-up time is a feature."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from tiercel.errors import TiercelError
from tiercel.run.options import Driver, Options

if TYPE_CHECKING:
    from tiercel.table.model import Workspace
    from tiercel.workflow.testing import Run


def _minutes(text: str) -> float:
    if not 0 < (minutes := click.FLOAT(text) or 0) <= 1e6:
        raise ValueError(f"{text} is not a number of minutes above 0.")
    return float(minutes)


_HELP = {"help_option_names": ["-h", "--help"]}
_footprint = click.option(
    "--footprint", metavar="NAME", help="safe (the default), balanced, ci, or one from the table."
)
_env = click.option(
    "--env",
    type=click.Choice(["isolated", "current"]),
    default="isolated",
    help="Test in virtualenvs that Tiercel makes, or in the active interpreter as it is.",
)
_batch_timeout = click.option(
    "--batch-timeout",
    type=_minutes,
    metavar="MINUTES",
    help="Stop a batch that takes longer, and show where it was.",
)
_driver = click.option(
    "--coverage-driver",
    type=click.Choice(get_args(Driver)),
    default="auto",
    help="What measures coverage. auto takes the fastest that is exact here.",
)


@click.group(context_settings=_HELP)
@click.version_option(package_name="tiercel")
def tiercel() -> None:
    """Runs a monorepo's tests as a task graph, merges their coverage, and ships the reports."""


@tiercel.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]... [-- PYTEST ARGS]")
@click.option("--list", "listing", is_flag=True, help="Print the plan, and run nothing.")
@click.option("--coverage/--no-coverage", default=True, help="Measure, report and gate coverage (the default).")
@_driver
@_footprint
@_env
@_batch_timeout
@click.option("--resume", is_flag=True, help="Continue the last run with the batches that did not finish.")
@click.option("--diagnose", is_flag=True, help="Show each batch's peak memory, CPU time and phases.")
@click.option("--junit", type=click.Path(dir_okay=False), help="Copy the run's junit.xml here.")
@click.option("--json", "as_json", is_flag=True, help="Put one line of JSON on stdout, and the rest on stderr.")
@click.pass_obj
def test(pytest_args: list[str], /, selectors: tuple[str, ...], listing: bool, as_json: bool, **chosen: Any) -> int:
    """Run tests, merge their coverage, and apply the gates.

    A selector is all (the default), a level, a domain, domain:level, domain:level:area, an index from --list,
    a test path or a node id. Several can be joined by commas.

    \b
      tiercel test unit
      tiercel test shop,billing --footprint balanced
      tiercel test tests/shop/unit/test_cart.py::test_total --no-coverage
      tiercel test shop:unit -- -k "not slow"
    """
    from tiercel.plan.graph import plan
    from tiercel.workflow.loading import load

    planned = plan(load(), selectors, Path.cwd())
    if listing:
        from tiercel.report.listing import show_plan

        show_plan(sys.stdout, planned, as_json=as_json)
        return 0

    from tiercel.workflow.showing import ShownRun

    with ShownRun(planned, Options(pytest_args=tuple(pytest_args), **chosen), as_json=as_json) as run:
        return run.finish().exit_code


@tiercel.command(context_settings=_HELP)
@click.argument("deploys", nargs=-1, required=True, metavar="DEPLOY[,DEPLOY]...")
@click.option(
    "--coverage/--no-coverage",
    default=False,
    help="Run the suites that the deploy's clients name, or bundle the reports that there are (the default).",
)
@_driver
@_footprint
@_env
@_batch_timeout
@click.pass_obj
def build(pytest_args: list[str], /, deploys: tuple[str, ...], **chosen: Any) -> int:
    """Assemble dist/DEPLOY/: the files that git tracks, with the deploy's coverage reports."""
    from tiercel.workflow.building import build
    from tiercel.workflow.loading import load

    if pytest_args:
        raise TiercelError("build takes no pytest arguments: it runs each suite whole.")
    if chosen["coverage"] and chosen["coverage_driver"] == "nothing":
        raise TiercelError("build --coverage needs a driver that measures. Leave out --coverage-driver nothing.")
    build(load(), deploys, Options(**chosen))
    return 0


def dispatch(arguments: list[str], *, build: bool) -> int:
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    command = tiercel.commands["build"] if build else tiercel
    try:
        with _usage_explained():
            return int(command.main(arguments[:cut], command.name, standalone_mode=False, obj=arguments[cut + 1 :]))
    except click.Abort as abort:
        raise abort.__cause__ or KeyboardInterrupt() from None


def run_of(workspace: Workspace, arguments: list[str]) -> Run:
    """The run that `tiercel test` would make of these arguments, not yet started."""
    from tiercel.plan.graph import plan
    from tiercel.workflow.showing import ShownRun

    with _usage_explained():
        chosen = test.make_context("tiercel test", arguments).params
    options = Options(**{name: value for name, value in chosen.items() if name in Options.__struct_fields__})
    return ShownRun(plan(workspace, chosen["selectors"], Path.cwd()), options)


@contextmanager
def _usage_explained() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError as error:
        raise TiercelError(f"Name a command.\n\n{error.format_message()}") from None
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tiercel"
        for_pytest = isinstance(error, click.NoSuchOption) and command.endswith("test")
        hint = " pytest's own options go after `--` (under nox, after a second one)." if for_pytest else ""
        raise TiercelError(f"{error.format_message()}{hint} See `{command} --help`.") from None
