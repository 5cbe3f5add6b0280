"""`tiercel completion`, and the completions that its scripts ask for."""

from __future__ import annotations

import os

import click
from click.shell_completion import (
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
    split_arg_string,
)

from tiercel.errors import TiercelError


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, options and selectors.

    \b
      eval "$(tiercel completion bash)"    # in ~/.bashrc
      eval "$(tiercel completion zsh)"     # in ~/.zshrc, after compinit
      tiercel completion fish | source     # in ~/.config/fish/config.fish
    """
    kind = {"bash": _Bash, "zsh": ZshComplete, "fish": FishComplete}[shell]
    print(kind(click.get_current_context().find_root().command, {}, "tiercel", "_TIERCEL_COMPLETE").source())


def selector_completions(typed: str) -> list[CompletionItem]:
    """The names that complete a selector, also after a comma. Where none fits, the shell offers paths."""
    from tiercel.graph.load import load
    from tiercel.graph.selectors import named

    try:
        names = list(named(load()))
    except TiercelError:
        names = []
    before, comma, last = typed.rpartition(",")
    fitting = [name for name in names if name.startswith(last) and name not in before.split(",")]
    return [CompletionItem(before + comma + name) for name in fitting] or [CompletionItem(typed, type="file")]


@add_completion_class
class _Bash(ShellComplete):
    """bash cuts a word at each colon, and click's own script goes by those cuts. This one reads the line."""

    name = "bash-line"
    source_template = """\
%(complete_func)s() {
    local IFS=$'\\n'
    COMPREPLY=($(COMP_TYPED="${COMP_LINE:0:COMP_POINT}" COMP_PART="$2" %(complete_var)s=bash-line_complete "$1"))
}
complete -o default -F %(complete_func)s %(prog_name)s"""

    def get_completion_args(self) -> tuple[list[str], str]:
        *before, last = split_arg_string(os.environ["COMP_TYPED"] + "_")
        return before[1:], last[:-1]

    def complete(self) -> str:
        before, typed = self.get_completion_args()
        settled = typed.removesuffix(os.environ["COMP_PART"])
        found = (item.value for item in self.get_completions(before, typed) if item.type == "plain")
        return "\n".join(value.removeprefix(settled) for value in found)
