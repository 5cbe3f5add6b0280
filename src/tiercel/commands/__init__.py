"""The `tiercel` and `build` programs. Each of their commands is in the module of its name."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from tiercel.errors import TiercelError

T = TypeVar("T")


def main(*, build: bool = False) -> NoReturn:
    # The runner makes many objects and few cycles: collecting at Python's usual rate, and at exit, finds nothing.
    gc.set_threshold(50_000)
    code = invoke(sys.argv[1:], build=build)
    gc.freeze()
    sys.exit(code)


def build_main() -> NoReturn:
    main(build=True)


def invoke(arguments: Sequence[str], *, build: bool = False) -> int:
    """Runs a command line, and returns its exit code."""
    from tiercel.commands.cli import dispatch  # here, so that `nox -l` and `doit list` do without click

    return exit_code_of(lambda: dispatch(list(arguments), build=build))


def exit_code_of(action: Callable[[], int]) -> int:
    """Calls `action` for its exit code, and shows an expected error as one message."""
    try:
        return action()
    except (TiercelError, KeyboardInterrupt) as error:
        return _report(error)


def or_exit(action: Callable[[], T]) -> T:
    """Calls `action` under nox or doit, which would show an expected error with its traceback. One ends the program."""
    try:
        return action()
    except (TiercelError, KeyboardInterrupt) as error:
        raise SystemExit(_report(error)) from None


def _report(error: TiercelError | KeyboardInterrupt) -> int:
    """Shows why the command ends, and returns its exit code."""
    from tiercel.output.terminal import plain

    message = f"error: {error}" if isinstance(error, TiercelError) else "Interrupted."
    print(*map(plain, message.split("\n")), sep="\n", file=sys.stderr)
    return getattr(error, "exit_code", 130)
