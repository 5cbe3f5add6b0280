"""Writes files and folders whole or not at all, and takes digests of files."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from tiercel.agent import log
from tiercel.locks import Lock, is_held

STAGING = ".tiercel-staging-"
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        with draft.open("wb") as file:
            yield file
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or a descriptor. These can be written once, and must not be replaced."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def open_output(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Opens a path that the user chose for a report.

    A file is replaced whole, at the end of any link to it. A stream is appended to.
    """
    if is_stream(path):
        return path.open("ab")
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    return replacing(real)


def digest(path: Path | str) -> str:
    """The SHA-256 of a file's content; empty if it cannot be read."""
    try:
        # Not `open` or `hashlib.file_digest`: most files are small, and setting those up takes much of the time.
        descriptor, found = os.open(path, _READ), hashlib.sha256()
        try:
            while chunk := os.read(descriptor, 1 << 16):
                found.update(chunk)
        finally:
            os.close(descriptor)
        return found.hexdigest()
    except OSError:
        return ""


@cache
def own_code() -> str:
    """Stands for Tiercel's version and every file of it, so that what it stored lapses when any of them changes."""
    package = os.path.dirname(__file__)
    found = hashlib.sha256(_own_version())
    for folder, folders, names in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for path in (os.path.join(folder, name) for name in sorted(names)):
            found.update(os.fsencode(f"{path[len(package) :]}\0{digest(path)}\0"))
    return found.hexdigest()[:24]


def _own_version() -> bytes:
    """As installed. Importing `importlib.metadata` would take four times as long as reading all of the code."""
    for folder in sys.path:
        with log.suppress(OSError):
            for name in sorted(os.listdir(folder or ".")):
                if name.startswith("tiercel-") and name.endswith(".dist-info"):
                    lines = Path(folder, name, "METADATA").read_bytes().splitlines()
                    return next((line for line in lines if line.startswith(b"Version:")), b"")
    return b""


@contextmanager
def staging(parent: Path, guard: Path) -> Iterator[Path]:
    """An empty folder in `parent`, so on its file system, in which to prepare what goes there.

    It is removed afterwards, as are those that killed runs left. `guard` is a lock that all callers share.
    """
    folder = parent / f"{STAGING}{os.getpid()}-{threading.get_ident()}"
    lock = Lock(folder / "lock")
    try:
        with Lock(guard):
            for left in parent.glob(f"{STAGING}*"):
                if not is_held(left / "lock"):
                    shutil.rmtree(left, ignore_errors=True)
            lock.acquire()
        (folder / ".gitignore").write_text("*\n")
        (folder / "new").mkdir()
        yield folder / "new"
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def is_foreign(folder: Path, marker: str) -> bool:
    """Whether something is at `folder` that Tiercel did not make. Its own hold a JSON file that says so."""
    if not os.path.lexists(folder):
        return False
    if folder.is_symlink() or not folder.is_dir():
        return True
    try:
        with (folder / marker).open("rb") as file:
            return b'"generator":"tiercel"' not in b"".join(file.read(256).split())
    except OSError:
        return any(folder.iterdir())


def swap_in(new: Path, target: Path) -> None:
    """Puts a staged folder at `target`. What was there ends up in the staging folder."""
    if not target.exists():
        new.rename(target)
    elif not _exchange(new, target):
        old = target.rename(new.with_name(f"{new.name}.old"))
        try:
            new.rename(target)
        except OSError:
            old.rename(target)
            raise


def _exchange(first: Path, second: Path) -> bool:
    """Linux can swap two folders in one step, so that not even a kill finds neither in place."""
    if sys.platform != "linux":
        return False
    import ctypes

    at_cwd, exchange = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), exchange) == 0)
