"""A picture that is redrawn below the lines which stay."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from tiercel.output.terminal import Terminal

_FIRST_FRAME = 0.3
"""Seconds. A run that ends at once draws nothing."""
_FRAME = 0.125


class Live:
    """The cursor rests above the picture, and no mode of the terminal outlasts a write.

    So the picture can be erased however a resize has rewrapped it, and not even SIGKILL leaves a mode to restore.
    """

    def __init__(self, terminal: Terminal, picture: Callable[[int, int], list[str]]) -> None:
        """`picture` is given the columns and the rows that it may fill."""
        self.lock = threading.RLock()
        self._terminal = terminal
        self._picture = picture
        self._shown: list[str] = []
        self._size = (0, 0)
        self._closed = threading.Event()

    def animate(self) -> None:
        threading.Thread(target=self._tick, daemon=True).start()

    def write(self, lines: Iterable[str]) -> None:
        with self.lock:
            if text := "".join(f"{line}\n" for line in lines):
                self._terminal.send(f"\r\x1b[J{text}{_drawn(self._shown)}" if self._shown else text)

    def draw(self) -> None:
        with self.lock:
            if self._closed.is_set():
                return
            columns, rows = size = self._terminal.size
            # The last column is left free: terminals differ in where the cursor is once it is filled.
            lines = self._picture(columns - 1, rows - 1)[: rows - 1]
            if lines != self._shown or size != self._size:
                self._shown, self._size = lines, size
                self._terminal.send(_drawn(lines))

    def close(self) -> None:
        with self.lock:
            self._closed.set()
            if self._shown:
                self._shown = []
                self._terminal.send("\r\x1b[J")

    def _tick(self) -> None:
        pause = _FIRST_FRAME
        while not self._closed.wait(pause):
            self.draw()
            pause = _FRAME


def _drawn(lines: list[str]) -> str:
    body = "".join(f"\n{line}\x1b[K" for line in lines)
    return f"\x1b[?7l\r\x1b[K{body}\x1b[J\x1b[?7h\r" + f"\x1b[{len(lines)}A" * bool(lines)
