"""`tiercel init`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from tiercel.errors import TiercelError


@click.command()
@click.option("--nox/--no-nox", default=None, help="Write a noxfile.py, unless there is one.")
@click.option("--doit/--no-doit", default=None, help="Write a dodo.py, unless there is one.")
@click.option("--github", is_flag=True, help="Write GitHub workflows for pull requests, the main branch and releases.")
@click.option("--tune/--no-tune", default=None, help="Then run the tests, to find which can run apart and in parallel.")
@click.option("--dry-run", is_flag=True, help="Show what would be added, and change nothing.")
def init(dry_run: bool, github: bool, **extras: bool | None) -> int:
    """Write the table for this repository into pyproject.toml.

    It finds the sources, the tests and what they need. What is in your files stays as it is, and a second init
    changes nothing. On a terminal it offers a noxfile.py, a dodo.py and `tiercel tune`. Unless it tunes, it runs
    none of your code.

    \b
      tiercel init
      tiercel init --tune
      tiercel init --dry-run
      tiercel init --nox --no-doit
      tiercel init --github
    """
    from tiercel.init.apply import adopt

    if extras["tune"] and dry_run:
        raise TiercelError("--tune cannot go with --dry-run, since it needs the table. Leave one of them out.")
    ask = click.confirm if sys.stdin.isatty() and sys.stdout.isatty() and not dry_run else None
    return adopt(Path.cwd(), extras, ask, _tune, dry_run=dry_run, github=github)


def _tune(root: Path) -> int:
    from tiercel.tune.command import tune

    return tune(root)
