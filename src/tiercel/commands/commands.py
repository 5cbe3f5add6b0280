"""The commands, each in a module of its own that imports what it needs when it runs: start-up time is a feature."""

from __future__ import annotations

import click

from tiercel.commands import adopting, benching, clustering, gating, releasing, reusing, sharding, testing
from tiercel.commands.options import HELP
from tiercel.commands.usage import usage_explained
from tiercel.errors import TiercelError


@click.group(
    context_settings=HELP,
    commands=[
        *testing.COMMANDS,
        *sharding.COMMANDS,
        *reusing.COMMANDS,
        *gating.COMMANDS,
        *releasing.COMMANDS,
        *adopting.COMMANDS,
        *clustering.COMMANDS,
        *benching.COMMANDS,
    ],
)
@click.version_option(package_name="tiercel")
def tiercel() -> None:
    """Runs a monorepo's tests as a task graph, merges their coverage, and ships the reports."""


def dispatch(arguments: list[str], *, build: bool) -> int:
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    command = tiercel.commands["build"] if build else tiercel
    name = "build" if build else arguments[0] if cut else ""
    if arguments[cut + 1 :] and name in tiercel.commands.keys() - {"test", "why"}:
        raise TiercelError(f"{name} takes no pytest arguments. Only `test` and `why` take anything after `--`.")
    try:
        with usage_explained():
            return int(command.main(arguments[:cut], command.name, standalone_mode=False, obj=arguments[cut + 1 :]))
    except click.Abort as abort:
        raise abort.__cause__ or KeyboardInterrupt() from None
