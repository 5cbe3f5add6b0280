"""`tiercel client`."""

from __future__ import annotations

import click

from tiercel.commands import flags
from tiercel.errors import TiercelError


@click.command()
@click.argument("name", metavar="ID")
@click.option("--serve", is_flag=True, help="Then serve it on 127.0.0.1, until Ctrl+C.")
@click.option("--port", type=click.IntRange(0, 65535), help="The port for --serve; by default a free one.")
@flags.env
def client(name: str, serve: bool, port: int | None, env: str) -> None:
    """Build a client's docs site in public/ID/docs/. It runs no test."""
    from tiercel.graph.load import load
    from tiercel.site.build import document

    if port is not None and not serve:
        raise TiercelError("--port is for --serve. Add that, or leave it out.")
    document(load(), name, current=env == "current", port=(port or 0) if serve else None)
