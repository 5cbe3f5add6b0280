"""Writes lines for people. Whatever came from a test stays text: it can neither move the cursor nor colour."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import TextIO

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAYBE_WIDE = re.compile("[^\x00-\u02ff\u2026\u2500-\u25fc\u2716\u2800-\u28ff]")
_COLOURS = {
    "green": "32", "red": "1;31", "yellow": "33", "blue": "94", "magenta": "35", "cyan": "36", "dim": "2", "bold": "1",
    "lime": "38;5;148", "orange": "38;5;208", "error": "31",
}  # fmt: skip
_IN_ASCII = str.maketrans("╭╮╰╯│─━■□○▲✖·…↑↓⠋⠙⠹⠸⠼⠴⠦⠧", "++++|-=#os!X.~^v" + "|/-\\" * 2)
LABEL_WIDTH = 11
Span = tuple[str, str]
"""Text and its colour, which may be empty."""


def plain(text: str) -> str:
    """On one line, with control characters spelt out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def width_of(text: str) -> int:
    """In a terminal's cells."""
    if not _MAYBE_WIDE.search(text):
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def fit(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[: max(0, width - 1)]
    while text and width_of(text) >= width:
        text = text[:-1]
    return text + "…" * (width > 0)


def colour_of(status: str) -> str:
    quiet = ("skipped", "pending", "interrupted")
    return "green" if status == "passed" else "yellow" if status in quiet else "red"


class Terminal:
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
        """A line of a picture, cut to a width."""
        parts = []
        for whole, colour in spans:
            text = fit(whole, width)
            width -= width_of(text)
            parts.append(self.paint(text, colour))
        line = "".join(parts)
        return line if self._encoding.lower().startswith("utf") else line.translate(_IN_ASCII)

    def row(self, label: str, text: str, colour: str = "cyan") -> str:
        return f"{self.paint(label.rjust(LABEL_WIDTH), colour)} {plain(text)}".rstrip()

    def prose(self, label: str, text: str, colour: str = "cyan") -> str:
        """A row that a narrow terminal gets broken between words. Not for what may be pasted."""
        room = self.size[0] - LABEL_WIDTH - 1 if self.redraws else len(text)
        if len(text) <= room or room < 20:
            return self.row(label, text, colour)
        from textwrap import wrap

        first, *rest = wrap(plain(text), room, break_long_words=False, break_on_hyphens=False) or [""]
        return "\n".join([self.row(label, first, colour), *(self.row("", line) for line in rest)])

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
            with suppress(OSError), open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._stream.fileno())

    def table(
        self, rows: Sequence[Sequence[str]], right: Container[int], status: int | None = None, spare: Sequence[int] = ()
    ) -> list[str]:
        """The first row is the heading. `right` holds the columns of numbers, `spare` those that may be left out."""
        widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
        shown = list(range(len(widths)))
        for column in spare if self.redraws else ():
            if sum(widths[at] + 2 for at in shown) - 2 > self.size[0]:
                shown.remove(column)
        lines: list[str] = []
        for row in rows:
            gaps = (" " * (width - width_of(cell)) for width, cell in zip(widths, row, strict=True))
            cells = [gap + row[at] if at in right else row[at] + gap for at, gap in enumerate(gaps)]
            if lines and status is not None:
                cells[status] = self.paint(cells[status], colour_of(row[status]))
            lines.append("  ".join(cells[at] for at in shown).rstrip())
        return [self.paint(lines[0], "bold"), *lines[1:]]
