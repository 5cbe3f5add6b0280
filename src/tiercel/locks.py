"""Locks between runs. The system drops them when their holder dies, however it dies."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

_RETRY_SECONDS = 0.05


class Lock:
    """An exclusive lock on a file, which is made if need be."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, *, wait: bool = True) -> bool:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            while not _take(descriptor, wait):
                if not wait:
                    os.close(descriptor)
                    return False
                time.sleep(_RETRY_SECONDS)
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


def is_held(path: Path) -> bool:
    lock = Lock(path)
    try:
        return path.exists() and not lock.acquire(wait=False)
    finally:
        lock.release()


def _take(descriptor: int, wait: bool) -> bool:
    # Not the filelock package: it imports asyncio, which would add a third to every run's start-up.
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)  # LK_LOCK would give up after ten seconds
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except (BlockingIOError, PermissionError):
        return False
    return True
