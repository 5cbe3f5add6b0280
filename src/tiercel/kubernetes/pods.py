"""What a Job and a deployment's pods share: showing a pod's output, and fetching its results."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import IO

import msgspec
from msgspec import Struct

from tiercel.errors import EvidenceError
from tiercel.graph.run_folder import MANIFEST, Manifest
from tiercel.kubernetes import parcel
from tiercel.kubernetes.kubectl import Kubectl, Refused, Unreachable, inside

_ATTEMPTS = 3
_LONGEST_LINE = 1 << 16


class Voice(Struct, frozen=True):
    note: Callable[[str, str], None]
    """Takes a label and a text."""
    output: Callable[[str, str], None] | None
    """Takes who wrote a line, and the line. None if nobody wants to read along."""


class Returned(Struct):
    """What came of one pod, or of a shard that got none."""

    name: str
    folder: Path | None = None
    """Its run folder, if that arrived."""
    exit_code: int | None = None
    started: bool = False
    """Whether tests may have run."""
    trouble: str = ""
    """Why there is no folder."""
    tail: str = ""

    @property
    def fault(self) -> str:
        """What is wrong that the merge would not tell."""
        if not self.folder:
            return self.trouble
        if self.exit_code == 0 or (self.exit_code == 1 and _has_failed_batch(self.folder)):
            return ""
        return f"Its run ended with exit code {self.exit_code}"


def _has_failed_batch(folder: Path) -> bool:
    try:
        rows = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest).batches
    except (OSError, msgspec.DecodeError):
        return False
    return any(row.get("status") not in ("passed", "skipped") for row in rows)


class Stream:
    """A `kubectl` whose output is passed on line by line. It is only ever shown: nothing is read out of it."""

    def __init__(self, kubectl: Kubectl, arguments: list[str], name: str, voice: Voice) -> None:
        self.process = kubectl.start(*arguments)
        self._last: deque[str] = deque(maxlen=20)
        self._reader = threading.Thread(target=self._read, args=(self.process.stdout, name, voice), daemon=True)
        self._reader.start()

    @property
    def tail(self) -> str:
        return "\n".join(self._last)

    def let_go(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    def close(self, seconds: float = 0) -> None:
        """Gives it `seconds` to end by itself."""
        try:
            with suppress(TimeoutExpired):
                self.process.wait(seconds)
        finally:
            self.process.kill()
            self.process.wait()
            self.let_go()
        self._reader.join(2)

    def _read(self, output: IO[bytes], name: str, voice: Voice) -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                self._last.append(text := line.decode(errors="replace").rstrip())
                if voice.output and text:
                    voice.output(name, text)


def fetch(kubectl: Kubectl, pod: str, container: str, outbox: str, folder: Path) -> Path | None:
    """Unpacks the pod's parcel as `folder`; None if it has none. An `EvidenceError` completes "Its results ..."."""
    received = folder.with_name(f"{folder.name}.parcel")
    folder.parent.mkdir(parents=True, exist_ok=True)
    failure: EvidenceError | None = None
    for _ in range(_ATTEMPTS):
        try:
            kubectl.download("fetch them", inside(pod, container, ["tiercel", "outbox", "send", outbox]), received)
            if received.stat().st_size:
                parcel.unpack(received, folder)
                return folder
        except Unreachable:
            raise
        except Refused as error:
            failure = EvidenceError(f"are out of reach. {str(error).rstrip('.')}")
        except EvidenceError as error:
            failure = error
        finally:
            received.unlink(missing_ok=True)
    if failure:
        raise failure
    return None
