"""`tiercel baseline accept` and `tiercel baseline verify`."""

from __future__ import annotations

from typing import Any

import click

from tiercel.commands import flags


@click.group()
def baseline() -> None:
    """Accept or verify the measurement that later runs must meet."""


@baseline.command()
@click.argument("selectors", nargs=-1, metavar="[DOMAIN]...")
@flags.execution
def accept(selectors: tuple[str, ...], **chosen: Any) -> int:
    """Record a fresh, whole run of a clean tree in the file that gates.baseline names.

    It is of the domains that are named; else of those of the record that it replaces; else of all.
    """
    from tiercel.graph.load import load
    from tiercel.runner.baseline import accept

    return accept(load(), selectors, flags.measuring_options_from(chosen))


@baseline.command()
@flags.execution
def verify(**chosen: Any) -> int:
    """Prove that the record is what a fresh run gives, and that only it and docs changed since its commit."""
    from tiercel.graph.load import load
    from tiercel.runner.baseline import verify

    return verify(load(), flags.measuring_options_from(chosen))
