"""The commands that gate a change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from tiercel.commands import options
from tiercel.config.options import Options
from tiercel.coverage.formats import FORMATS
from tiercel.errors import TiercelError

F = TypeVar("F", bound=Callable[..., Any])

_base = click.option("--base", metavar="REF", help="Judge the lines changed since the merge base with REF.")
_report = click.option(
    "--coverage-report",
    multiple=True,
    metavar="FORMAT[:PATH]",
    help=f"Also write one of {', '.join(FORMATS)}; without PATH, to stdout. Repeatable.",
)
_diff = click.option(
    "--coverage-diff",
    is_flag=False,
    flag_value="",
    metavar="[REF]",
    help="Narrow those reports to the lines changed since REF (default: the base, else HEAD).",
)


def gate_options(command: F) -> F:
    """Those of `tiercel test`. Each is the field of `Options` with its name."""
    return _base(_report(_diff(command)))


def _whole_run_options(command: F) -> F:
    return options.driver(options.footprint(options.env(options.batch_timeout(command))))


def _whole_run(chosen: dict[str, Any]) -> Options:
    if chosen["coverage_driver"] == "nothing":
        name = click.get_current_context().command_path.partition(" ")[2]
        raise TiercelError(f"{name} needs a driver that measures. Leave out --coverage-driver nothing.")
    return Options(**chosen)


@click.group()
def baseline() -> None:
    """Accept or verify the measurement that later runs must meet."""


@baseline.command()
@click.argument("selectors", nargs=-1, metavar="[DOMAIN]...")
@_whole_run_options
def accept(selectors: tuple[str, ...], **chosen: Any) -> int:
    """Record a fresh, whole run of a clean tree in the file that gates.baseline names.

    It is of the domains that are named; else of those of the record that it replaces; else of all.
    """
    from tiercel.graph.load import load
    from tiercel.runner.baseline import accept

    return accept(load(), selectors, _whole_run(chosen))


@baseline.command()
@_whole_run_options
def verify(**chosen: Any) -> int:
    """Prove that the record is what a fresh run gives, and that only it and docs changed since its commit."""
    from tiercel.graph.load import load
    from tiercel.runner.baseline import verify

    return verify(load(), _whole_run(chosen))


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def audit(as_json: bool) -> int:
    """Check the tree without running it: uncollected tests, imports across domains, and mirrors."""
    from tiercel.graph.load import load
    from tiercel.runner.preflight import show_audit

    return show_audit(load(), as_json=as_json)


@click.command()
@gate_options
@_whole_run_options
@click.option("--junit", type=click.Path(dir_okay=False), help="Copy the run's junit.xml here.")
@click.option("--json", "as_json", is_flag=True, help="Put one line of JSON on stdout, and the rest on stderr.")
def preflight(as_json: bool, **chosen: Any) -> int:
    """Run the checks, the audit, every test afresh, and the gates. No variable can weaken it."""
    from tiercel.graph.load import load
    from tiercel.runner.preflight import preflight

    return preflight(load(), _whole_run(chosen), as_json=as_json).exit_code


@click.group()
def coverage() -> None:
    """Read the last coverage report."""


@coverage.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--base", metavar="REF", help="Start from what changed since the merge base with REF (default: HEAD).")
@click.option("--limit", type=click.IntRange(0), default=30, help="How many places to list (30); 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def gaps(paths: tuple[str, ...], base: str | None, limit: int, as_json: bool) -> int:
    """List untested code: changed lines, their functions, their files, their package, then each parent package."""
    from tiercel.graph.load import load
    from tiercel.runner.gaps import show_gaps

    return show_gaps(load(), paths, base, limit, as_json=as_json)


COMMANDS: list[click.Command] = [baseline, audit, preflight, coverage]
