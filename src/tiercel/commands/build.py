"""`tiercel build`, which is also the program `build`."""

from __future__ import annotations

from typing import Any

import click

from tiercel.commands import flags
from tiercel.commands.cli import HELP
from tiercel.errors import TiercelError


@click.command(context_settings=HELP)
@click.argument("deploys", nargs=-1, required=True, metavar="DEPLOY[,DEPLOY]...")
@click.option(
    "--coverage/--no-coverage",
    default=None,
    help="Run the suites that the deploy's clients name, and when publishing, where it is the default, also the "
    "checks and all that ships; or bundle the reports that there are.",
)
@click.option("--publish", is_flag=True, help="Commit the artifact to the deploy's `publish` target.")
@click.option("--update-private", is_flag=True, help="Commit the artifact to the deploy's `publish-private` target.")
@click.option("--overwrite", is_flag=True, help="Publish even over a newer release, or files edited in the target.")
@click.option("--dry-run", is_flag=True, help="Show what would be tested, built and committed, and do none of it.")
@flags.execution
def build(deploys: tuple[str, ...], coverage: bool | None, **chosen: Any) -> None:
    """Assemble dist/DEPLOY/: the files that git tracks, less other products', with its tasks' outputs and reports."""
    from tiercel.graph.load import load
    from tiercel.release.build import build

    publishes = chosen["publish"] or chosen["update_private"]
    if chosen["overwrite"] and not publishes:
        raise TiercelError("--overwrite is for a target, and this build has none. Add --publish or --update-private.")
    options = flags.options_from(chosen, coverage=publishes if coverage is None else coverage)
    if not options.coverage and options.coverage_driver != "auto":
        raise TiercelError("--coverage-driver is for the tests, and this build runs none. Add --coverage.")
    if options.coverage and not options.measures:
        raise TiercelError("build --coverage needs a driver that measures. Leave out --coverage-driver nothing.")
    targets = {name: chosen[name] for name in ("publish", "update_private", "overwrite", "dry_run")}
    build(load(), deploys, options, **targets)
