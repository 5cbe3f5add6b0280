"""The store: values under keys, a file for each. Anything in it may vanish, and what is damaged is absent."""

from __future__ import annotations

import hashlib
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from tiercel import files

_LAYOUT = "store-1"
_MARK = b"Signature: 8a477f597d28d172789f06886806bc55\n# Tiercel's store. It is safe to delete.\n"
_TOUCH_AFTER = 3600


class Store:
    """Any number of threads and processes can share one. A value is found only by the Tiercel that stored it."""

    def __init__(self, home: Path, *, reads: bool = True, any_tiercel: bool = False) -> None:
        """Without `reads` it seems empty, and still takes values. `any_tiercel` is for values that prove nothing."""
        self.home = home
        self.reads = reads
        self._folder = os.path.join(home, _LAYOUT)
        self._made = False
        self._any_tiercel = any_tiercel

    def get(self, *key: str) -> bytes | None:
        if not self.reads:
            return None
        name = self._name(key)
        try:
            with open(os.path.join(self._folder, name), "rb", buffering=0) as file:
                checksum, value = file.read(4), file.readall()
                if time.time() - os.fstat(file.fileno()).st_mtime > _TOUCH_AFTER:
                    with suppress(OSError):
                        os.utime(file.name)
        except OSError:
            return None
        if checksum == _checksum(name, value):
            return value
        with suppress(OSError):
            self.delete(*key)  # or `has` would keep it from being written again
        return None

    def has(self, *key: str) -> bool:
        return os.path.exists(os.path.join(self._folder, self._name(key)))

    def put(self, *key: str, value: bytes) -> None:
        """A value that cannot be written is only a later miss."""
        name = self._name(key)
        with suppress(OSError):
            if not self._made:
                os.makedirs(self._folder, exist_ok=True)
                if not os.path.exists(tag := os.path.join(self._folder, "CACHEDIR.TAG")):
                    files.write(Path(self._folder, ".gitignore"), b"*\n")
                    files.write(Path(tag), _MARK)
                self._made = True
            with files.replacing(Path(self._folder, name)) as file:
                file.writelines((_checksum(name, value), value))

    def delete(self, *key: str) -> None:
        """Raises `OSError` if the value is there, and stays."""
        if self.has(*key):
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(os.path.join(self._folder, self._name(key)))

    def shrink(self, most: int) -> None:
        """Removes the values that went unused the longest, until at most this many bytes are left."""
        found = []
        with suppress(OSError):
            for entry in os.scandir(self._folder):
                with suppress(OSError):
                    if entry.name not in (".gitignore", "CACHEDIR.TAG"):
                        found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        for _, size, path in sorted(found, reverse=True):
            if (most := most - size) < 0:
                with suppress(OSError):
                    os.unlink(path)

    def _name(self, key: tuple[str, ...]) -> str:
        by = "" if self._any_tiercel else files.own_code()
        return hashlib.sha256("\0".join((by, *key)).encode(errors="surrogatepass")).hexdigest()[:40]


def _checksum(name: str, value: bytes) -> bytes:
    """It covers the name too, so that one value cannot pass for another."""
    return zlib.crc32(value, zlib.crc32(name.encode())).to_bytes(4, "big")
