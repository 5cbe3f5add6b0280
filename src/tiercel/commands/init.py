"""`tiercel init`."""

from __future__ import annotations

import sys
from pathlib import Path

import click


@click.command()
@click.option("--nox/--no-nox", default=None, help="Write a noxfile.py, unless there is one.")
@click.option("--doit/--no-doit", default=None, help="Write a dodo.py, unless there is one.")
@click.option("--github", is_flag=True, help="Write GitHub workflows for pull requests, the main branch and releases.")
@click.option("--dry-run", is_flag=True, help="Show what would be added, and change nothing.")
def init(dry_run: bool, github: bool, **front_ends: bool | None) -> None:
    """Write the table for this repository into pyproject.toml.

    It finds the sources, the tests and what they need, and runs none of your code. What is in your files stays
    as it is, and a second init changes nothing. On a terminal it offers a noxfile.py and a dodo.py.

    \b
      tiercel init
      tiercel init --dry-run
      tiercel init --nox --no-doit
      tiercel init --github
    """
    from tiercel.init.apply import adopt

    asks = sys.stdin.isatty() and sys.stdout.isatty() and not dry_run
    adopt(Path.cwd(), front_ends, click.confirm if asks else None, dry_run=dry_run, github=github)
