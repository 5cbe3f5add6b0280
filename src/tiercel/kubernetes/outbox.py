"""How a pod's run folder reaches the caller: packed as one archive, it waits in the pod's outbox until it is fetched.

An archive is a line with the size and the SHA-256 of a gzipped tar file, then that file.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import signal
import tarfile
import tempfile
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tiercel import files
from tiercel.agent import log
from tiercel.errors import EvidenceError, TiercelError
from tiercel.locks import Lock, is_held

HOLD_SECONDS = 900
FORMAT = 1
MOST_BYTES = 16 << 30
MOST_FILES = 1_000_000
_HEADER = re.compile(rb"\ntiercel-parcel (\d+) (\d+) ([0-9a-f]{64})\n")
_NOISE = 1 << 16
"""How much an image's Python may print as it starts, before the archive."""


class Outbox:
    """The folder in a pod where a run leaves its archive."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.archive = folder / "tiercel.parcel"
        self._running = folder / "tiercel.running"
        self._released = folder / "tiercel.released"

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Marks the run as going, so that `hold` waits for it."""
        try:
            with Lock(self._running):
                yield
        finally:
            self._running.unlink(missing_ok=True)

    def hold(self, seconds: float = HOLD_SECONDS) -> None:
        """Keeps a container alive until `release`; or, if nobody comes, for `seconds` after the tests have ended."""
        # The first process of a container ignores a signal for which it has no handler.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        deadline = time.monotonic() + seconds
        while not self._released.exists() and time.monotonic() < deadline:
            if is_held(self._running):
                deadline = time.monotonic() + seconds
            time.sleep(0.25)
        # The end of this process kills the container's others, and one of them has just asked for it.
        time.sleep(0.5)

    def send(self, stream: IO[bytes]) -> None:
        """Writes the archive to `stream`, or nothing if the run left none."""
        with log.suppress(FileNotFoundError), self.archive.open("rb") as file:
            shutil.copyfileobj(file, stream)
        stream.flush()

    def release(self) -> None:
        self._released.touch()

    def remove(self) -> None:
        self.archive.unlink(missing_ok=True)
        with log.suppress(FileNotFoundError):
            self._folder.rmdir()


def end_with_input() -> None:
    """Terminates this process when its input closes. Ending `kubectl exec` does only that to its command."""
    try:
        tether = os.dup(0)
    except OSError:
        raise TiercelError("--tethered needs an open standard input.") from None
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        with log.suppress(OSError):
            while os.read(tether, 4096):
                pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def write_tar(folder: Path, paths: Iterable[Path], target: IO[bytes]) -> None:
    """Writes a gzipped tar file of those paths that are plain files."""
    with tarfile.open(fileobj=target, mode="w:gz", compresslevel=3, dereference=True) as tar:
        for path in sorted(paths):
            if path.is_file() and not path.is_symlink():
                tar.add(path, path.relative_to(folder).as_posix())


def pack(folder: Path, names: Iterable[str], archive: Path) -> None:
    with tempfile.TemporaryFile(dir=archive.parent) as body, files.replacing(archive) as target:
        write_tar(folder, (folder / name for name in names), body)
        size = body.tell()
        body.seek(0)
        target.write(f"\ntiercel-parcel {FORMAT} {size} {hashlib.file_digest(body, 'sha256').hexdigest()}\n".encode())
        body.seek(0)
        shutil.copyfileobj(body, target)


def unpack(archive: Path, folder: Path) -> None:
    """Makes `folder`, whole or not at all. An `EvidenceError` completes "Its results ..."."""
    with archive.open("rb") as file:
        if not (header := _HEADER.search(file.read(_NOISE))):
            raise EvidenceError("are not in a form that Tiercel sends")
        if int(header[1]) != FORMAT:
            raise EvidenceError(f"have format {int(header[1])}, not {FORMAT}: the image has another version of Tiercel")
        if (arrived := archive.stat().st_size - header.end()) != int(header[2]):
            raise EvidenceError(f"did not arrive whole: {arrived:,} bytes came, of {int(header[2]):,}")
        file.seek(header.end())
        if hashlib.file_digest(file, "sha256").hexdigest() != header[3].decode():
            raise EvidenceError("were damaged on the way: the checksum differs")
        file.seek(header.end())
        folder.mkdir(parents=True)
        try:
            _extract(file, folder)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, tarfile.TarError | zlib.error | EOFError | OSError | ValueError):
                raise EvidenceError(f"cannot be unpacked: {error}") from None
            raise


def _extract(file: IO[bytes], folder: Path) -> None:
    """Makes no link and takes over no mode or owner, so a name alone decides where a file goes."""
    total = 0
    with tarfile.open(fileobj=file, mode="r|gz") as tar:
        for count, member in enumerate(tar, 1):
            path = Path(os.path.normpath(folder / member.name))
            if not member.isfile() or folder not in path.parents or not (content := tar.extractfile(member)):
                raise EvidenceError(f"hold {member.name!r}, which is not a plain file inside the run's folder")
            total += member.size
            if total > MOST_BYTES or count > MOST_FILES:
                raise EvidenceError(f"are over the limit of {MOST_BYTES >> 30} GiB or {MOST_FILES:,} files")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as target:
                shutil.copyfileobj(content, target)
