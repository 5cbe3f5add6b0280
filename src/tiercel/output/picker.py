"""`--pick`: lets the user choose selectors from a list, with the keyboard."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tiercel.errors import TiercelError
from tiercel.graph.cancellation import Signals
from tiercel.graph.plan import Plan
from tiercel.graph.selectors import named
from tiercel.output.terminal import LiveRegion, Terminal
from tiercel.words import plural

_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)
_MOVES = {"\x1b[A": -1, "\x1bOA": -1, "\x10": -1, "\x1b[B": 1, "\x1bOB": 1, "\x0e": 1, "\x1b[5~": -10, "\x1b[6~": 10}
_BACKSPACE, _CLEAR_LINE, _QUIT = ("\x7f", "\x08"), "\x15", ("\x1b", "\x04")
_HELP = "type to filter, ↑↓ move, Space marks, Enter runs, Esc quits"


def choices(plan: Plan) -> dict[str, str]:
    """The named selectors that lie inside a plan, each with the number of its projects."""
    inside = {batch.project.id for batch in plan.batches}
    counts = {
        name: "" if len(projects) == 1 else plural(len(projects), "project")
        for name, projects in named(plan.workspace).items()
        if projects and all(project.id in inside for project in projects)
    }
    if not counts:
        raise TiercelError(f'"{plan.label}" has no project to pick from.')
    return counts


def pick(choices: dict[str, str]) -> list[str]:
    """Returns the selectors that the user chose. It draws on stderr, so that stdout may be piped."""
    terminal = Terminal(sys.stderr)
    if not (terminal.redraws and sys.stdin.isatty()):
        listed = terminal.table([("selector", ""), *choices.items()], set())
        raise TiercelError("\n".join(["--pick needs a terminal. Name one of these instead:", *listed]))
    picker, signals = _Picker(terminal, choices), Signals()
    live = LiveRegion(terminal, picker.render)
    try:
        with signals.handled(), signals.raising(), _keyboard() as keys:
            live.draw()
            live.animate()  # so that it is redrawn after a resize
            for key in keys:
                with live.lock:
                    if chosen := picker.press(key):
                        return chosen
                live.draw()
    finally:
        live.close()
    raise KeyboardInterrupt


class _Picker:
    def __init__(self, terminal: Terminal, choices: dict[str, str]) -> None:
        self._terminal = terminal
        self._choices = choices
        self._matches = list(choices)
        self._marked: list[str] = []
        self._filter = ""
        self._cursor = 0

    def press(self, key: str) -> list[str]:
        """Handles a key. Returns the chosen selectors once the choice is made, and none before."""
        current = self._matches[self._cursor : self._cursor + 1]
        if key in ("\r", "\n"):
            return self._marked or current
        if key in _QUIT:
            raise KeyboardInterrupt
        if key in _MOVES:
            self._cursor = max(0, min(len(self._matches) - 1, self._cursor + _MOVES[key]))
        elif key in (" ", "\t"):
            self._marked = [name for name in self._choices if (name in self._marked) != (name in current)]
        elif key in _BACKSPACE:
            self._set_filter(self._filter[:-1])
        elif key == _CLEAR_LINE:
            self._set_filter("")
        elif key.isprintable():
            self._set_filter(self._filter + key)
        return []

    def _set_filter(self, text: str) -> None:
        self._filter, self._cursor = text, 0
        self._matches = [name for name in self._choices if text.lower() in name.lower()]
        self._matches.sort(key=lambda name: name != text)  # an exact match comes first

    def render(self, columns: int, rows: int) -> list[str]:
        room = max(1, min(15, rows - 2))
        first = max(0, min(self._cursor - room // 2, len(self._matches) - room))
        widest = max(map(len, self._choices))
        marked = f", {len(self._marked)} marked" if self._marked else ""
        count = f"  {len(self._matches)} of {len(self._choices)}{marked}"
        lines = [[("Test: ", "cyan"), (self._filter, "bold"), (count, "dim")]]
        for index, name in enumerate(self._matches[first : first + room], first):
            pointer, box = "> " if index == self._cursor else "  ", "■ " if name in self._marked else "□ "
            label = (name.ljust(widest), "bold" if index == self._cursor else "")
            lines.append([(pointer, "cyan"), (box, "green"), label, (f"  {self._choices[name]}", "dim")])
        return [self._terminal.line(spans, columns) for spans in (*lines, [(_HELP, "dim")])]


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    if sys.platform == "win32":
        import click

        arrows = {"\xe0H": "\x1b[A", "\xe0P": "\x1b[B"}
        yield (arrows.get(key, key) for key in iter(click.getchar, ""))
    else:
        # Not click.getchar, which drops whatever is typed between two calls.
        import termios
        import tty

        before = termios.tcgetattr(0)
        try:
            tty.setcbreak(0, termios.TCSANOW)
            reads = iter(lambda: os.read(0, 1024).decode(errors="ignore"), "")
            yield (key for typed in reads for key in _KEY.findall(typed))
        finally:
            termios.tcsetattr(0, termios.TCSANOW, before)
