"""`tiercel merge`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tiercel.commands import flags


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="RUN_DIR...", type=click.Path(path_type=Path))
@click.option(
    "--expect",
    multiple=True,
    metavar="SELECTOR",
    shell_complete=flags.complete_selector,
    help="Fail unless the runs together hold just this selection.",
)
@flags.as_json
@click.option("--junit", type=click.Path(dir_okay=False), help="Copy the joined junit.xml here.")
@click.option("-v", "--verbose", count=True, help="Show more of each failure.")
@flags.gates_and_reports
@flags.durations
@flags.allure
@flags.footprint
@flags.env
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

    return join(load(), folders, flags.options_from(chosen), as_json=as_json, expect=expect).exit_code
