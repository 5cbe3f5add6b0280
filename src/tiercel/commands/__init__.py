"""The `tiercel` and `build` programs. Each of their commands is in the module of its name."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from tiercel.errors import TiercelError


def main() -> NoReturn:
    _run(build=False)


def build_main() -> NoReturn:
    _run(build=True)


def _run(*, build: bool) -> NoReturn:
    # The runner makes many objects and few cycles: collecting at Python's usual rate, and at exit, finds nothing.
    gc.set_threshold(50_000)
    code = invoke(sys.argv[1:], build=build)
    gc.freeze()
    sys.exit(code)


def invoke(arguments: Sequence[str], *, build: bool = False) -> int:
    """Runs a command line, and returns its exit code."""
    from tiercel.commands.cli import dispatch  # here, so that `nox -l` and `doit list` do without click

    return exit_code_of(lambda: dispatch(list(arguments), build=build))


def exit_code_of(action: Callable[[], int]) -> int:
    """Calls `action` for its exit code, and shows an expected error as one message."""
    try:
        return action()
    except TiercelError as error:
        complain(error)
        return error.exit_code
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        return getattr(interruption, "exit_code", 130)


def complain(error: TiercelError) -> None:
    from tiercel.output.terminal import plain

    print("error:", "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
