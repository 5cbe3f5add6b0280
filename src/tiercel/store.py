"""A key-value store on disk, with a file for each value. A value may vanish, and a damaged one is absent."""

from __future__ import annotations

import hashlib
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from tiercel import files
from tiercel.agent import log

_LAYOUT = "store-1"
_MARK = b"Signature: 8a477f597d28d172789f06886806bc55\n# Tiercel's store. It is safe to delete.\n"
_TOTAL = "total-size"
_TOUCH_AFTER = 3600


class Store:
    """Values by key. Threads and processes can share a store. A value is found only by the Tiercel that stored it."""

    def __init__(self, home: Path, *, reads: bool = True, any_tiercel: bool = False) -> None:
        """Without `reads` it seems empty, and still takes values. `any_tiercel` is for values that prove nothing."""
        self.home = home
        self.reads = reads
        self._folder = os.path.join(home, _LAYOUT)
        self._prefix = os.path.join(self._folder, "")
        self._made = False
        self._bytes_added = 0
        self._any_tiercel = any_tiercel

    def get(self, *key: str) -> bytes | None:
        if not self.reads:
            return None
        name = self._name(key)
        try:
            content = _read_and_mark_used(self._prefix + name)
        except OSError:  # mostly it is absent
            return None
        checksum, value = content[:4], content[4:]
        if checksum == _checksum(name, value):
            return value
        log.debug("removing the damaged %s %s", key[0], name)
        with log.suppress(OSError):
            self.delete(*key)  # or `has` would keep it from being written again
        return None

    def has(self, *key: str) -> bool:
        return os.path.exists(self._prefix + self._name(key))

    def put(self, *key: str, value: bytes) -> None:
        """Stores a value. If it cannot be written, that is only a later miss."""
        name = self._name(key)
        with log.suppress(OSError):
            if not self._made:
                os.makedirs(self._folder, exist_ok=True)
                if not os.path.exists(tag := os.path.join(self._folder, "CACHEDIR.TAG")):
                    files.write(Path(self._folder, ".gitignore"), b"*\n")
                    files.write(Path(tag), _MARK)
                self._made = True
            with files.replacing(Path(self._folder, name)) as file:
                file.writelines((_checksum(name, value), value))
                self._bytes_added += file.tell()

    def delete(self, *key: str) -> None:
        """Removes a value. Raises `OSError` if it is there, and stays."""
        if self.has(*key):
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(self._prefix + self._name(key))

    def keep_within(self, most: int) -> None:
        """Shrinks the store if what this object added may have taken it past this many bytes.

        Adding up a large store's files takes longer than a small run, so a file keeps the total. Runs at the same time
        can lose each other's additions, so it is counted again each day.
        """
        if not self._bytes_added:
            return
        path, today, total = Path(self._folder, _TOTAL), time.strftime("%Y-%m-%d"), most + 1
        with log.suppress(OSError, ValueError):
            day, counted = path.read_bytes().decode().split()
            total = int(counted) + self._bytes_added if day == today else total
        self._bytes_added = 0
        with log.suppress(OSError):
            files.write(path, f"{today} {self.shrink(most) if total > most else total}\n".encode())

    def shrink(self, most: int) -> int:
        """Removes the values that went unused the longest, until at most `most` bytes are left. Returns the rest."""
        found = []
        with log.suppress(OSError):
            for entry in os.scandir(self._folder):
                with log.suppress(OSError):
                    if entry.name not in (".gitignore", "CACHEDIR.TAG", _TOTAL):
                        found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        seen = left = 0
        for _, size, path in sorted(found, reverse=True):
            seen += size
            if seen <= most:
                left = seen
            else:
                log.debug("evicting %s: the cache is over its size, and this went unused the longest", path)
                with log.suppress(OSError):
                    os.unlink(path)
        return left

    def _name(self, key: tuple[str, ...]) -> str:
        by = "" if self._any_tiercel else files.own_code()
        return hashlib.sha256("\0".join((by, *key)).encode(errors="surrogatepass")).hexdigest()[:40]


def _read_and_mark_used(path: str) -> bytes:
    """One read is enough, since a file is complete before it gets its name. A short one fails the checksum."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        status = os.fstat(descriptor)
        content = os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)
    if time.time() - status.st_mtime > _TOUCH_AFTER:
        with log.suppress(OSError):
            os.utime(path)
    return content


def _checksum(name: str, value: bytes) -> bytes:
    """It covers the name too, so that one value cannot pass for another."""
    return zlib.crc32(value, zlib.crc32(name.encode())).to_bytes(4, "big")
