"""JSON messages over a pair of pipes."""

from __future__ import annotations

import json
import os
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._buffer = b""

    def fileno(self) -> int:
        return self._incoming

    @property
    def has_more(self) -> bool:
        return b"\n" in self._buffer

    def receive(self) -> Message | None:
        """The next message; None once the other side is gone."""
        while not self.has_more:
            if not (chunk := os.read(self._incoming, 1 << 16)):
                return None
            self._buffer += chunk
        line, _, self._buffer = self._buffer.partition(b"\n")
        message: Message = json.loads(line)
        return message

    def send(self, message: Message) -> None:
        """A message to a side that is gone is dropped: `receive` is where that shows."""
        data = json.dumps(message).encode() + b"\n"
        try:
            while data:
                data = data[os.write(self._outgoing, data) :]
        except BrokenPipeError:
            pass

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)
