"""Messages between two processes, as lines of JSON over a pair of pipes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from json import loads
from typing import Generic, TypeVar

from . import log
from .record import encode, write_all

Incoming = TypeVar("Incoming")
Outgoing = TypeVar("Outgoing")


class Channel(Generic[Incoming, Outgoing]):
    """Each message is a dictionary, whose type is a `TypedDict`. See `record.encode` for what it may hold."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._buffer = bytearray()

    @classmethod
    def over_standard_streams(cls) -> Channel[Incoming, Outgoing]:
        """The channel to the parent. Whatever else this process prints then goes to stderr, and it reads nothing."""
        channel = cls(os.dup(0), os.dup(1))
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        channel._write(b"\n")  # ends a line that a `sitecustomize` may have begun
        return channel

    def fileno(self) -> int:
        return self._incoming

    @property
    def has_message(self) -> bool:
        """Whether one has been read ahead, which `select` cannot show."""
        return b"\n" in self._buffer

    def receive(self) -> Incoming | None:
        """The next message; None once the other side is gone. Lines that are not messages are skipped."""
        while (line := self._read_line()) is not None:
            if line.startswith(b"{"):
                with log.suppress(ValueError):
                    message: Incoming = loads(line)
                    return message
        return None

    def __iter__(self) -> Iterator[Incoming]:
        while (message := self.receive()) is not None:
            yield message

    def send(self, message: Outgoing) -> None:
        """A message to a side that is gone is dropped: `receive` is where that shows."""
        self._write(encode(message))

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)

    def _write(self, data: bytes) -> None:
        with log.suppress(BrokenPipeError):
            write_all(self._outgoing, data)

    def _read_line(self) -> bytearray | None:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not (chunk := os.read(self._incoming, 1 << 16)):
                return None
            self._buffer += chunk
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        return line


def serve(answer: Callable[[Incoming], object]) -> int:
    """Answers the requests of a `tiercel.processes.Helper` until it closes the channel. Returns an exit code."""
    channel: Channel[Incoming, dict[str, object]] = Channel.over_standard_streams()
    for request in channel:
        channel.send({"reply": answer(request)})
    return 0
