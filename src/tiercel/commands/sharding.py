"""`tiercel merge`, and the options that it shares with `tiercel test` for runs on several machines."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tiercel.commands import options
from tiercel.commands.gating import gate_options
from tiercel.config.options import Options
from tiercel.errors import TiercelError

F = TypeVar("F", bound=Callable[..., Any])
MOST_SHARDS = 1_000


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count) <= MOST_SHARDS):
        raise ValueError(f"{text} is not I/N, such as 2/4: I goes from 1 to N, and N up to {MOST_SHARDS}.")
    return int(index), int(count)


def _shared(command: F) -> F:
    durations = click.option(
        "--durations",
        type=click.Path(dir_okay=False),
        help="The file that balances shards, which the merge updates (default: .tiercel/durations.json).",
    )
    allure = click.option("--allure", is_flag=True, help="Write the results for Allure, into allure-results/.")
    folder = click.option("--allure-dir", type=click.Path(file_okay=False), help="Write them into this folder.")
    return durations(allure(folder(command)))


def shard_options(command: F) -> F:
    """Those of `tiercel test`. Each is the field of `Options` with its name."""
    shard = click.option("--shard", type=_shard, metavar="I/N", help="Run share I of N, for `tiercel merge` to join.")
    return shard(_shared(command))


def check_sharding(given: Options) -> None:
    if given.durations and not (given.shard or given.resume):
        raise TiercelError("--durations balances shards. Give --shard too; `tiercel merge` is what records them.")
    if given.shard and click.get_current_context().meta.get("watched_without") is not None:
        raise TiercelError("--watch cannot go with --shard. Leave one of them out.")


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="RUN_DIR...", type=click.Path(path_type=Path))
@click.option(
    "--expect",
    multiple=True,
    metavar="SELECTOR",
    shell_complete=options.selectors,
    help="Fail unless the runs together hold just this selection.",
)
@click.option("--json", "as_json", is_flag=True, help="Put one line of JSON on stdout, and the rest on stderr.")
@click.option("--junit", type=click.Path(dir_okay=False), help="Copy the joined junit.xml here.")
@click.option("-v", "--verbose", count=True, help="Show more of each failure.")
@gate_options
@_shared
@options.footprint
@options.env
def merge(folders: tuple[Path, ...], expect: tuple[str, ...], as_json: bool, **chosen: Any) -> int:
    """Join shards or CI jobs into one verdict and one report, and apply the gates.

    Run it in a checkout of the code that they tested. A RUN_DIR is a run's folder, or a folder with some below it.
    A missing, duplicate or damaged shard fails it, and so does one made from other code, durations or options.

    \b
      tiercel test --shard 1/2           # on one machine
      tiercel test --shard 2/2           # on another
      tiercel merge downloads/           # which holds the .tiercel/runs of both
      tiercel merge unit-job/ e2e-job/ --expect all
    """
    from tiercel.graph.load import load
    from tiercel.runner.merge_shards import join

    return join(load(), folders, Options(**chosen), as_json=as_json, expect=expect).exit_code


COMMANDS: list[click.Command] = [merge]
