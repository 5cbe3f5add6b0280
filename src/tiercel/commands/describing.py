"""What describes Tiercel to other programs: `tiercel schema` and `tiercel completion`."""

from __future__ import annotations

import click


@click.command()
@click.argument("of", type=click.Choice(["table", "result"]))
def schema(of: str) -> int:
    """Print the JSON Schema of [tool.tiercel], or of the line that --json prints.

    \b
      tiercel schema table > tiercel.schema.json
    """
    import json

    from tiercel.output.schemas import result_schema, table_schema

    print(json.dumps(table_schema() if of == "table" else result_schema(), indent=2))
    return 0


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that completes commands, options and selectors.

    \b
      eval "$(tiercel completion bash)"    # in ~/.bashrc
      eval "$(tiercel completion zsh)"     # in ~/.zshrc, after compinit
      tiercel completion fish | source     # in ~/.config/fish/config.fish
    """
    from tiercel.commands.completing import script

    print(script(click.get_current_context().find_root().command, shell))
    return 0


COMMANDS = [schema, completion]
