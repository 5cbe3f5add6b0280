"""The merge's background processes, as the runner sees them."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiercel.errors import EvidenceError, TiercelError
from tiercel.probe.analyst import wire

STOPPED = "The coverage merge was stopped."


class Child:
    """A process that answers calls, one at a time."""

    def __init__(self, role: str, command: Sequence[str], environ: Mapping[str, str], log: Path) -> None:
        self._role = role
        self._log = log
        self._turn = threading.Lock()
        self._ending = threading.Lock()
        try:
            with log.open("ab") as errors:
                # A group of its own keeps Ctrl+C away, and lets one signal reach its forks too.
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    # These would make coverage.py measure the process, into the user's tree.
                    env={k: v for k, v in environ.items() if not k.startswith("COVERAGE_PROCESS_")},
                    process_group=None if sys.platform == "win32" else 0,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
        except OSError as error:
            raise EvidenceError(f"Cannot start {role}: {error}") from None

    def call(self, method: str, *args: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with self._turn:
            try:
                wire.send(requests, (method, args))
                kind, value = wire.receive(replies)
            except (EOFError, OSError, ValueError):
                code = self._kill()
                how = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
                raise EvidenceError(f"The coverage merge failed: {self._role} {how}. See {self._log}") from None
        if kind == wire.DONE:
            return value
        raise (TiercelError if kind == wire.UNUSABLE else EvidenceError)(value)

    def close(self) -> None:
        self._kill()
        with self._turn:
            for pipe in self._process.stdin, self._process.stdout:
                assert pipe
                with contextlib.suppress(OSError):
                    pipe.close()

    def _kill(self) -> int:
        with self._ending:
            # Until the process is reaped, its id cannot have passed to a stranger.
            if self._process.returncode is None:
                with contextlib.suppress(OSError):
                    if sys.platform == "win32":
                        self._process.kill()
                    else:
                        os.killpg(self._process.pid, signal.SIGKILL)
            return self._process.wait()
