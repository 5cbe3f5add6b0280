"""Options that several commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING, get_args

import click

from tiercel.config.options import Driver

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

HELP = {"help_option_names": ["-h", "--help"]}


def selectors(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """The `shell_complete` of an argument that takes selectors."""
    from tiercel.commands import completing

    return completing.selectors(typed)


def some_minutes(text: str) -> float:
    if not 0 < (minutes := click.FLOAT(text) or 0) <= 1e6:
        raise ValueError(f"{text} is not a number of minutes above 0.")
    return float(minutes)


footprint = click.option("--footprint", metavar="NAME", help="safe (the default), balanced, ci, or one from the table.")
env = click.option(
    "--env",
    type=click.Choice(["isolated", "current"]),
    default="isolated",
    help="Test in virtualenvs that Tiercel makes, or in the active interpreter as it is.",
)
batch_timeout = click.option(
    "--batch-timeout",
    type=some_minutes,
    metavar="MINUTES",
    help="Stop a batch that takes longer, and show where it was.",
)
driver = click.option(
    "--coverage-driver",
    type=click.Choice(get_args(Driver)),
    default="auto",
    help="What measures coverage. auto takes the fastest that is exact here.",
)
