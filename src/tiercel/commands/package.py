"""`tiercel package`."""

from __future__ import annotations

import click


@click.command()
@click.argument("product", metavar="ID")
@click.option("--install", is_flag=True, help="Write its pins into pyproject.toml, and update uv.lock.")
def package(product: str, install: bool) -> None:
    """Show whether a product is active, or make it so."""
    from tiercel.graph.load import load
    from tiercel.release import package as packaging

    (packaging.install if install else packaging.show)(load(), product)
