"""What the service wrote while it handled one request."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping

Mark = dict[str, int]
"""How long each service's log was."""
_PATIENCE = 2.0
_QUIET = 0.25
_MOST_BYTES = 10_000
_STACK = re.compile(r'^\W*(File ".+", line \d|at \S.*:\d|goroutine \d)|Traceback \(most recent', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Output:
    def __init__(self, logs: Mapping[str, str]) -> None:
        """The runner masks secrets before they reach these logs."""
        self._logs = logs

    def mark(self) -> Mark:
        return {name: os.path.getsize(log) for name, log in self._logs.items()}

    def since(self, mark: Mark) -> str:
        """Call it before the next request. It waits, since many servers answer first and log afterwards."""
        if not self._logs:
            return "The service is external: its traceback is in its own log."
        deadline = time.monotonic() + _PATIENCE
        before, text = None, self._read(mark)
        while time.monotonic() < deadline and not (text == before and _STACK.search(text)):
            time.sleep(_QUIET)
            before, text = text, self._read(mark)
        return text or "The service wrote nothing. Have it log errors to its standard error, unbuffered."

    def _read(self, mark: Mark) -> str:
        """The swept service's own comes last, since the end of a long text is what a summary shows."""
        parts = []
        for name, log in reversed([*self._logs.items()]):
            with open(log, "rb") as file:
                file.seek(max(mark[name], os.path.getsize(log) - _MOST_BYTES))
                if text := _COLOUR.sub("", file.read(_MOST_BYTES).decode(errors="replace")).strip():
                    parts.append(f"--- what the service {name} wrote meanwhile ---\n{text}")
        return "\n".join(parts)
