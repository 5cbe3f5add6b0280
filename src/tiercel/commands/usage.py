"""Turns click's usage errors into Tiercel's one message."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import click

from tiercel.errors import TiercelError


@contextmanager
def usage_explained() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError as error:
        raise TiercelError(f"Name a command.\n\n{error.format_message()}") from None
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tiercel"
        for_pytest = isinstance(error, click.NoSuchOption) and command.endswith("test")
        hint = " pytest's own options go after `--` (under nox, after a second one)." if for_pytest else ""
        raise TiercelError(f"{error.format_message()}{hint} See `{command} --help`.") from None
