"""Keeps bulky values on disk."""

from __future__ import annotations

import os
from typing import BinaryIO

from tiercel.agent.analyst.wire import Refusal
from tiercel.coverage.output import cannot_write

Span = tuple[str, int, int]  # a file, an offset and a length


class Spool:
    """Each process appends to a file of its own and can read those of all, so forks may share one."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._pid = 0
        self._files: dict[str, BinaryIO] = {}

    def put(self, data: bytes) -> Span:
        path = os.path.join(self._folder, f"{os.getpid()}.spool")
        try:
            file = self._open(path)
            offset = file.seek(0, os.SEEK_END)
            file.write(data)
            file.flush()
        except OSError as error:
            raise cannot_write(path, error.strerror) from None
        return path, offset, len(data)

    def get(self, span: Span) -> bytes:
        path, offset, length = span
        file = self._open(path)
        file.seek(offset)
        data = file.read(length)
        if len(data) != length:
            raise Refusal(f"The merge's working file {path} was cut short.")
        return data

    def _open(self, path: str) -> BinaryIO:
        if self._pid != os.getpid():  # an inherited file shares its position with the parent's
            self._pid, self._files = os.getpid(), {}
        if path not in self._files:
            self._files[path] = open(path, "a+b")  # noqa: SIM115
        return self._files[path]
