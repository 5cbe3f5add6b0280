"""`tiercel audit`."""

from __future__ import annotations

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
def audit(as_json: bool) -> int:
    """Check the tree without running it: uncollected tests, imports across domains, and mirrors."""
    from tiercel.graph.load import load
    from tiercel.runner.preflight import show_audit

    return show_audit(load(), as_json=as_json)
