"""Child processes: asking one questions, ending one with all that it started, and saying how one ended."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from tiercel.agent import log

if TYPE_CHECKING:
    from subprocess import Popen

T = TypeVar("T")

_CREATE_NEW_PROCESS_GROUP = 0x200
OWN_GROUP: dict[str, Any] = (
    {"creationflags": _CREATE_NEW_PROCESS_GROUP} if sys.platform == "win32" else {"process_group": 0}
)
"""Arguments of `Popen`. A group of its own keeps Ctrl+C away from a child, and lets one signal reach its children."""


class HelperEnded(Exception):
    """A helper gave no reply. The message says how it ended."""


class Helper:
    """A process that answers requests with `agent.channel.serve`, one at a time, as in another virtualenv."""

    def __init__(
        self, command: Sequence[str | Path], environ: Mapping[str, str] | None = None, output: Path | None = None
    ) -> None:
        """What it prints is appended to `output`, or dropped. Raises OSError if it cannot be started."""
        import subprocess
        import tempfile

        from tiercel.agent.channel import Channel

        self._turn, self._ending = threading.Lock(), threading.Lock()
        self._relay = None
        if log.enabled:
            self._log_folder = tempfile.TemporaryDirectory(prefix="tc-")
            self._relay = log.Relay(os.path.join(self._log_folder.name, "debug"))
            environ = {**(os.environ if environ is None else environ), log.FILE_VARIABLE: self._relay.path}
        with open(output or os.devnull, "ab") as errors:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environ, **OWN_GROUP
            )
        assert self._process.stdin and self._process.stdout
        self._pipes = self._process.stdout, self._process.stdin
        self._channel: Channel[dict[str, object], object] = Channel(*(pipe.fileno() for pipe in self._pipes))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, request: Mapping[str, object], reply_type: type[T]) -> T:
        """Sends a request, and returns the reply as that type. Bytes, sets and tuples come back as such."""
        with self._turn:
            message = None
            if not self._pipes[0].closed:
                self._channel.send(request)
                message = next((message for message in self._channel if "reply" in message), None)
                if self._relay:
                    self._relay.forward()
            if message is None:
                raise HelperEnded(ending(self._kill()))
        return msgspec.convert(message["reply"], reply_type)

    def close(self) -> None:
        """Kills it. Another thread that waits in `ask` gets `HelperEnded`."""
        self._kill()
        with self._turn:
            for pipe in self._pipes:
                pipe.close()
            if self._relay:
                self._log_folder.cleanup()

    def _kill(self) -> int:
        with self._ending:
            # Until the process is reaped, its id cannot have passed to a stranger.
            if self._process.returncode is None:
                kill_group(self._process)
            return self._process.wait()


def kill_group(leader: Popen[Any]) -> None:
    """Of a child that was started with `OWN_GROUP`. On Windows only the child itself is reached."""
    with log.suppress(OSError):
        if sys.platform == "win32":
            leader.kill()
        else:
            os.killpg(leader.pid, signal.SIGKILL)


def signal_name(code: int) -> str:
    """For a negative exit code."""
    return signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"


def ending(code: int) -> str:
    return f"was ended by {signal_name(code)}" if code < 0 else f"exited with code {code}"
