"""Lends the runner's standard streams to a worker, for `--no-capture`."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from tiercel.errors import TiercelError


class Lent:
    """Output goes wherever `sys.stdout` does, which is stderr while stdout is kept for JSON."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise TiercelError("--no-capture is not available on Windows.")
        import termios

        sys.stdout.flush()
        self.descriptors = [os.dup(one) for one in (0, sys.stdout.fileno(), sys.stderr.fileno())]
        self._modes = termios.tcgetattr(0) if os.isatty(0) else None

    def take_back(self) -> None:
        """A debugger that is killed at its prompt leaves the terminal without echo."""
        import termios

        for descriptor in self.descriptors:
            os.close(descriptor)
        with suppress(termios.error):
            if self._modes and self._modes != termios.tcgetattr(0):
                termios.tcsetattr(0, termios.TCSANOW, self._modes)
