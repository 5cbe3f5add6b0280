"""The merge's background processes, as the runner sees them."""

from __future__ import annotations

import contextlib
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tiercel.agent.analyst import wire
from tiercel.errors import EvidenceError, TiercelError
from tiercel.processes import OWN_GROUP, ending, kill_group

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
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    # These would make coverage.py measure the process, into the user's tree.
                    env={k: v for k, v in environ.items() if not k.startswith("COVERAGE_PROCESS_")},
                    **OWN_GROUP,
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
                how = ending(self._kill())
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
                kill_group(self._process)
            return self._process.wait()
