"""`tiercel preflight`."""

from __future__ import annotations

from typing import Any

import click

from tiercel.commands import flags


@click.command()
@flags.gates_and_reports
@flags.execution
@flags.junit
@flags.as_json
def preflight(as_json: bool, **chosen: Any) -> int:
    """Run the checks, the audit, every test without the cache, and the gates. No variable can weaken it."""
    from tiercel.graph.load import load
    from tiercel.runner.preflight import preflight

    return preflight(load(), flags.measuring_options_from(chosen), as_json=as_json).exit_code
