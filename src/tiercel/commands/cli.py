"""Finds the command that was typed, and loads only that one: start-up time is a feature."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

import click

from tiercel.errors import TiercelError

HELP = {"help_option_names": ["-h", "--help"]}
_NAMES = (
    "audit", "baseline", "bench", "build", "client", "completion", "coverage", "init", "merge", "outbox", "package",
    "preflight", "run", "schema", "test", "tune", "why",
)  # fmt: skip


class CommandLine(NamedTuple):
    """What follows the command's name. Commands get it as click's `obj`."""

    arguments: list[str]
    pytest_args: list[str]
    """Those after `--`."""


class _Commands(Mapping[str, click.Command]):
    """Imports a command when it is looked up. `--help` looks up all, so each imports its heavy code as it runs."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in _NAMES:
            raise KeyError(name)
        command: click.Command = getattr(import_module(f"tiercel.commands.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


@click.group(context_settings=HELP, commands=_Commands())
@click.version_option(package_name="tiercel")
def tiercel() -> None:
    """Runs a monorepo's tests as a task graph, merges their coverage, and ships the reports."""


def dispatch(words: list[str], *, build: bool) -> int:
    """Runs the command that these words name, or with `build` that command. One that returns no code succeeded."""
    if "_TIERCEL_COMPLETE" in os.environ:
        import_module("tiercel.commands.completion")  # it teaches click to read bash's line
    cut = words.index("--") if "--" in words else len(words)
    arguments, pytest_args = words[:cut], words[cut + 1 :]
    name = "build" if build else next(iter(arguments), "")
    if pytest_args and name in _NAMES and name not in ("test", "why"):
        raise TiercelError(f"{name} takes no pytest arguments. Only `test` and `why` take anything after `--`.")
    program, line = tiercel.commands["build"] if build else tiercel, CommandLine(arguments[1:], pytest_args)
    try:
        with usage_explained():
            return program.main(arguments, program.name, standalone_mode=False, obj=line) or 0
    except click.Abort as abort:
        raise abort.__cause__ or KeyboardInterrupt() from None


@contextmanager
def usage_explained() -> Iterator[None]:
    """Turns click's usage errors into Tiercel's one message."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError as error:
        raise TiercelError(f"Name a command.\n\n{error.format_message()}") from None
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tiercel"
        for_pytest = isinstance(error, click.NoSuchOption) and command.endswith("test")
        hint = " pytest's own options go after `--` (under nox, after a second one)." if for_pytest else ""
        raise TiercelError(f"{error.format_message()}{hint} See `{command} --help`.") from None
