"""The commands of a release."""

from __future__ import annotations

from typing import Any

import click

from tiercel.commands import options
from tiercel.config.options import Options
from tiercel.errors import TiercelError


@click.command(context_settings=options.HELP)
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
@options.driver
@options.footprint
@options.env
@options.batch_timeout
def build(deploys: tuple[str, ...], coverage: bool | None, **chosen: Any) -> int:
    """Assemble dist/DEPLOY/: the files that git tracks, less other products', with the deploy's coverage reports."""
    from tiercel.graph.load import load
    from tiercel.release.build import build

    flags = {name: chosen.pop(name) for name in ("publish", "update_private", "overwrite", "dry_run")}
    publishes = flags["publish"] or flags["update_private"]
    if flags["overwrite"] and not publishes:
        raise TiercelError("--overwrite is for a target, and this build has none. Add --publish or --update-private.")
    asked = Options(coverage=publishes if coverage is None else coverage, **chosen)
    if not asked.coverage and (idle := [name for name in chosen if chosen[name] != getattr(Options(), name)]):
        raise TiercelError(f"--{idle[0].replace('_', '-')} is for the tests, and this build runs none. Add --coverage.")
    if asked.coverage and not asked.measures:
        raise TiercelError("build --coverage needs a driver that measures. Leave out --coverage-driver nothing.")
    build(load(), deploys, asked, **flags)
    return 0


@click.command(context_settings=options.HELP)
@click.argument("product", metavar="ID")
@click.option("--install", is_flag=True, help="Write its pins into pyproject.toml, and update uv.lock.")
def package(product: str, install: bool) -> int:
    """Show whether a product is active, or make it so."""
    from tiercel.graph.load import load
    from tiercel.release import package as packaging

    (packaging.install if install else packaging.show)(load(), product)
    return 0


@click.command(context_settings=options.HELP)
@click.argument("name", metavar="ID")
@click.option("--serve", is_flag=True, help="Then serve it on 127.0.0.1, until Ctrl+C.")
@click.option("--port", type=click.IntRange(0, 65535), help="The port for --serve; by default a free one.")
@options.env
def client(name: str, serve: bool, port: int | None, env: str) -> int:
    """Build a client's docs site in public/ID/docs/. It runs no test."""
    from tiercel.graph.load import load
    from tiercel.site.build import document

    if port is not None and not serve:
        raise TiercelError("--port is for --serve. Add that, or leave it out.")
    document(load(), name, current=env == "current", port=(port or 0) if serve else None)
    return 0


COMMANDS = [build, package, client]
