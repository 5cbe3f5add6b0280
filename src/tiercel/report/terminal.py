"""Writes lines for people. Whatever came from a test stays text: it can neither move the cursor nor colour."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"green": "32", "red": "1;31", "yellow": "33", "cyan": "36", "dim": "2", "bold": "1"}
_LABEL_WIDTH = 11


def plain(text: str) -> str:
    """On one line, with control characters spelt out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith(("ch", "ss")) else "s")


def colour_of(status: str) -> str:
    quiet = ("skipped", "pending", "interrupted")
    return "green" if status == "passed" else "yellow" if status in quiet else "red"


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if self._coloured else text

    def row(self, label: str, text: str, colour: str = "cyan") -> str:
        return f"{self.paint(label.rjust(_LABEL_WIDTH), colour)} {plain(text)}".rstrip()

    def say(self, label: str, text: str, colour: str = "cyan") -> None:
        self.write([self.row(label, text, colour)])

    def write(self, lines: Iterable[str]) -> None:
        encoding = self._stream.encoding or "utf-8"
        text = "".join(f"{line}\n" for line in lines).encode(encoding, "backslashreplace").decode(encoding)
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            # A reader that has left, or a terminal that has closed, must change neither the run nor its exit code.
            with suppress(OSError), open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._stream.fileno())

    def table(self, rows: Sequence[Sequence[str]], right: set[int], status: int | None = None) -> list[str]:
        """The first row is the heading. `right` holds the columns of numbers."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines: list[str] = []
        for row in rows:
            cells = [cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)]
            if lines and status is not None:
                cells[status] = self.paint(cells[status], colour_of(row[status]))
            lines.append("  ".join(cells).rstrip())
        return [self.paint(lines[0], "bold"), *lines[1:]]
