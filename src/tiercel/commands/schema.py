"""`tiercel schema`."""

from __future__ import annotations

import click


@click.command()
@click.argument("of", type=click.Choice(["table", "result"]))
def schema(of: str) -> None:
    """Print the JSON Schema of [tool.tiercel], or of the line that --json prints.

    \b
      tiercel schema table > tiercel.schema.json
    """
    import json

    from tiercel.output.json_output import configuration_schema, result_schema

    print(json.dumps(configuration_schema() if of == "table" else result_schema(), indent=2))
