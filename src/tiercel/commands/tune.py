"""`tiercel tune`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command()
@click.argument("selectors", nargs=-1, metavar="[SELECTOR]...")
@click.option("--dry-run", is_flag=True, help="Run the trials and show the plan, but do not write it.")
def tune(selectors: tuple[str, ...], dry_run: bool) -> int:
    """Find which test files can run apart and in parallel, and write that into pyproject.toml.

    It runs the tests as plain pytest does, then divided, and compares every outcome. Without a selector it tries
    the unit and contract projects.

    \b
      tiercel tune
      tiercel tune shop:integration
    """
    from tiercel.tune.command import tune

    return tune(Path.cwd(), selectors, dry_run=dry_run)
