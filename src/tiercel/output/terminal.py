"""Writes text for people, on stdout or stderr. Text from a test is escaped, so it cannot move the cursor or colour."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tiercel.agent import log

LABEL_WIDTH = 11
Span = tuple[str, str]
"""Text and its colour, which may be empty."""

# Wide ranges take a millisecond each to compile, so these are compiled only for a text that needs them.
_CONTROL = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_MAYBE_WIDE = "[^\x00-\u02ff\u2026\u2500-\u25fc\u2716\u2800-\u28ff]"
_COLOURS = {
    "green": "32", "red": "1;31", "yellow": "33", "blue": "94", "magenta": "35", "cyan": "36", "dim": "2", "bold": "1",
    "lime": "38;5;148", "orange": "38;5;208", "error": "31",
}  # fmt: skip
_TO_ASCII = str.maketrans("╭╮╰╯│─━■□○▲✖·…↑↓⠋⠙⠹⠸⠼⠴⠦⠧", "++++|-=#os!X.~^v" + "|/-\\" * 2)
_CODING_AGENTS = {"CLAUDECODE": "claude", "CODEX_THREAD_ID": "codex", "GEMINI_CLI": "gemini"}
_FIRST_FRAME_SECONDS = 0.3  # so that a run that ends at once draws nothing
_FRAME_SECONDS = 0.125


def coding_agent() -> str | None:
    """The name of the coding agent that started this process, going by the variable that it sets."""
    named = (name for variable, name in _CODING_AGENTS.items() if os.environ.get(variable))
    return os.environ.get("AI_AGENT") or next(named, None)


def wants_json(asked: bool = False) -> bool:
    return asked or coding_agent() is not None


def for_people(as_json: bool = False) -> Terminal:
    """The terminal for messages: stderr if stdout is kept for JSON, else stdout."""
    return Terminal(sys.stderr if wants_json(as_json) else sys.stdout)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Redirects to stderr whatever this process and its children write to stdout."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        with log.suppress(OSError):
            sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def plain(text: str) -> str:
    """The text on one line, with its control characters escaped."""
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def width_of(text: str) -> int:
    """How many of a terminal's cells the text takes."""
    if text.isascii() or not re.search(_MAYBE_WIDE, text):
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text if not combining(letter))


def truncate(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    if width <= 0:
        return ""
    text = text[: width - 1]
    while width_of(text) >= width:
        text = text[:-1]
    return f"{text}…"


def colour_of(status: str) -> str:
    if status == "passed":
        return "green"
    return "yellow" if status in ("skipped", "pending", "interrupted", "blocked") else "red"


class Terminal:
    """Formats rows and tables for a stream, and writes them. It colours them only if the stream is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._encoding = stream.encoding or "utf-8"
        self.redraws = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.coloured = self.redraws and not os.environ.get("NO_COLOR")

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        try:
            columns, rows = os.get_terminal_size(self._stream.fileno())
        except OSError:
            columns = rows = 0
        return columns or 80, rows or 24

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if self.coloured and colour and text else text

    def line(self, spans: Iterable[Span], width: int) -> str:
        """Coloured spans as one line, truncated to `width`."""
        parts = []
        for whole, colour in spans:
            text = truncate(whole, width)
            width -= width_of(text)
            parts.append(self.paint(text, colour))
        line = "".join(parts)
        return line if self._encoding.lower().startswith("utf") else line.translate(_TO_ASCII)

    def row(self, label: str, text: str, colour: str = "cyan") -> str:
        """A right-aligned, coloured label and its text, on one line."""
        return f"{self.paint(label.rjust(LABEL_WIDTH), colour)} {plain(text)}".rstrip()

    def prose(self, label: str, text: str, colour: str = "cyan") -> str:
        """A row, wrapped if the terminal is narrow. Use `row` for text that may be pasted."""
        room = self.size[0] - LABEL_WIDTH - 1 if self.redraws else len(text)
        if len(text) <= room or room < 20:
            return self.row(label, text, colour)
        from textwrap import wrap

        first, *rest = wrap(plain(text), room, break_long_words=False, break_on_hyphens=False) or [""]
        return "\n".join([self.row(label, first, colour), *(self.row("", line) for line in rest)])

    def table(
        self,
        rows: Sequence[Sequence[str]],
        right: Container[int],
        status: int | None = None,
        optional: Sequence[int] = (),
    ) -> list[str]:
        """The lines of a table, whose first row is the heading.

        The columns in `right` are right-aligned, the column `status` is coloured, and a narrow terminal loses the
        `optional` columns, in that order.
        """
        widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
        shown = list(range(len(widths)))
        for dropped in optional if self.redraws else ():
            if sum(widths[column] + 2 for column in shown) - 2 > self.size[0]:
                shown.remove(dropped)
        lines: list[str] = []
        for row in rows:
            cells = []
            for column in shown:
                padding = " " * (widths[column] - width_of(row[column]))
                cell = padding + row[column] if column in right else row[column] + padding
                cells.append(self.paint(cell, colour_of(row[column])) if lines and column == status else cell)
            lines.append("  ".join(cells).rstrip())
        return [self.paint(lines[0], "bold"), *lines[1:]]

    def say(self, label: str, text: str, colour: str = "cyan") -> None:
        self.write([self.prose(label, text, colour)])

    def write(self, lines: Iterable[str]) -> None:
        self.send("".join(f"{line}\n" for line in lines))

    def send(self, text: str) -> None:
        try:
            self._stream.write(text.encode(self._encoding, "backslashreplace").decode(self._encoding))
            self._stream.flush()
        except OSError:
            # A reader that has left, or a terminal that has closed, must change neither the run nor its exit code.
            with log.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


class LiveRegion:
    """A few lines that are redrawn in place, below the lines that stay.

    The cursor rests above the region, so that it can be erased however a resize has rewrapped it. No mode of the
    terminal outlasts a write, so that even SIGKILL leaves nothing to restore.
    """

    def __init__(self, terminal: Terminal, render: Callable[[int, int], list[str]]) -> None:
        """`render` takes the columns and rows that it may fill, and returns the lines. It is called under `lock`."""
        self.lock = threading.RLock()
        self._terminal = terminal
        self._render = render
        self._shown: list[str] = []
        self._size = (0, 0)
        self._closed = threading.Event()

    def animate(self) -> None:
        threading.Thread(target=self._draw_until_closed, daemon=True).start()

    def write(self, lines: Iterable[str]) -> None:
        """Writes lines that stay, above the region."""
        with self.lock:
            if text := "".join(f"{line}\n" for line in lines):
                self._terminal.send(f"\r\x1b[J{text}{_frame(self._shown)}" if self._shown else text)

    def draw(self) -> None:
        with self.lock:
            if self._closed.is_set():
                return
            columns, rows = size = self._terminal.size
            # The last column is left free: terminals differ in where the cursor is once it is filled.
            lines = self._render(columns - 1, rows - 1)[: rows - 1]
            if lines != self._shown or size != self._size:
                self._shown, self._size = lines, size
                self._terminal.send(_frame(lines))

    def close(self) -> None:
        with self.lock:
            self._closed.set()
            if self._shown:
                self._shown = []
                self._terminal.send("\r\x1b[J")

    def _draw_until_closed(self) -> None:
        pause = _FIRST_FRAME_SECONDS
        while not self._closed.wait(pause):
            self.draw()
            pause = _FRAME_SECONDS


def _frame(lines: list[str]) -> str:
    """The escape sequences that draw the lines below the cursor, unwrapped, and then move it back."""
    body = "".join(f"\n{line}\x1b[K" for line in lines)
    back_up = f"\x1b[{len(lines)}A" if lines else ""
    return f"\x1b[?7l\r\x1b[K{body}\x1b[J\x1b[?7h\r{back_up}"
