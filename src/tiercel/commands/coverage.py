"""`tiercel coverage gaps`."""

from __future__ import annotations

import click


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
