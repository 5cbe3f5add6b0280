"""What a Job and a deployment's pods share: showing a pod's output, and fetching its results."""

from __future__ import annotations

import threading
from collections import deque
from pathlib import Path
from subprocess import TimeoutExpired
from typing import IO

import msgspec
from msgspec import Struct

from tiercel.agent import log
from tiercel.errors import EvidenceError
from tiercel.graph.run_folder import MANIFEST, Manifest
from tiercel.kubernetes.kubectl import Kubectl, KubectlError, Unreachable, exec_arguments
from tiercel.kubernetes.outbox import unpack
from tiercel.output.terminal import Terminal

_ATTEMPTS = 3
_LONGEST_LINE = 1 << 16


class Console(Struct, frozen=True):
    """Where the progress of a run in a cluster is shown."""

    terminal: Terminal
    quiet: bool
    """Whether to leave out what the pods print."""


class PodResult(Struct):
    """What came of one pod, or of a shard that got none."""

    name: str
    folder: Path | None = None
    """Its run folder, if that arrived."""
    exit_code: int | None = None
    started: bool = False
    """Whether tests may have run."""
    problem: str = ""
    """Why there is no folder."""
    tail: str = ""

    @property
    def fault(self) -> str:
        """What went wrong, unless the merge will report it from the run folder."""
        if not self.folder:
            return self.problem
        if self.exit_code == 0 or (self.exit_code == 1 and _has_failed_batch(self.folder)):
            return ""
        return f"Its run ended with exit code {self.exit_code}"


def _has_failed_batch(folder: Path) -> bool:
    try:
        rows = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest).batches
    except (OSError, msgspec.DecodeError) as error:
        log.debug("cannot read the manifest in %s: %s", folder, error)
        return False
    return any(row.get("status") not in ("passed", "skipped") for row in rows)


class OutputStream:
    """A `kubectl` whose output is passed on line by line. It is only ever shown: nothing is read out of it."""

    def __init__(self, kubectl: Kubectl, arguments: list[str], name: str, console: Console) -> None:
        self.process = kubectl.start(*arguments)
        self._last: deque[str] = deque(maxlen=20)
        self._reader = threading.Thread(target=self._read, args=(self.process.stdout, name, console), daemon=True)
        self._reader.start()

    @property
    def tail(self) -> str:
        return "\n".join(self._last)

    def close_input(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    def close(self, seconds: float = 0) -> None:
        """Ends the process, after giving it `seconds` to end by itself."""
        try:
            with log.suppress(TimeoutExpired):
                self.process.wait(seconds)
        finally:
            self.process.kill()
            self.process.wait()
            self.close_input()
        self._reader.join(2)

    def _read(self, output: IO[bytes], name: str, console: Console) -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                self._last.append(text := line.decode(errors="replace").rstrip())
                if text and not console.quiet:
                    console.terminal.say(name, f"| {text}", "dim")


def fetch(kubectl: Kubectl, pod: str, container: str, outbox: str, folder: Path) -> Path:
    """Unpacks the pod's archive as `folder`. An `EvidenceError` completes "The pod ended, ..."."""
    send = exec_arguments(pod, container, ["tiercel", "outbox", "send", outbox])
    received = folder.with_name(f"{folder.name}.archive")
    failure = "and left no results"
    for _ in range(_ATTEMPTS):
        try:
            kubectl.download("fetch them", send, received)
            if received.stat().st_size:
                unpack(received, folder)
                return folder
        except Unreachable:
            raise
        except KubectlError as error:
            failure = f"but its results are out of reach. {str(error).rstrip('.')}"
        except EvidenceError as error:
            failure = f"but its results {error}"
        finally:
            received.unlink(missing_ok=True)
    raise EvidenceError(failure)
