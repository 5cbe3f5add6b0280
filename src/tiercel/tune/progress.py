"""Shows each trial while it runs: on a terminal with its counts, and elsewhere as a line when it begins."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tiercel.graph import events
from tiercel.output.terminal import LABEL_WIDTH, LiveRegion, Terminal, plain

_QUIET_SECONDS = 30
"""Off a terminal, a trial gives its counts this often."""


class Steps:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._warnings: set[str] = set()

    def say(self, label: str, text: str, colour: str = "cyan") -> None:
        self._terminal.say(label, text, colour)

    @contextmanager
    def step(self, title: str, *, is_brief: bool) -> Iterator[events.Listener]:
        """One that `is_brief` leaves no line behind."""
        if not is_brief:
            self.say("Trying", title)
        step = _Step(self._terminal, title, self._warnings)
        with closing(step.live):
            if self._terminal.redraws:
                step.live.animate()
            yield step


class _Step:
    def __init__(self, terminal: Terminal, title: str, warnings: set[str]) -> None:
        """`warnings` are those that were shown already."""
        self._terminal = terminal
        self._title = title
        self._warnings = warnings
        self._began = self._last_said = time.monotonic()
        self._ended = self._found = 0
        self.live = LiveRegion(terminal, self._render)

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Note("build", text):
                self.live.write([self._terminal.prose("Building", text)])
            case events.Note("warning", text) if text not in self._warnings:
                self._warnings.add(text)
                self.live.write([self._terminal.prose("Warning", text, "yellow")])
            case events.CasesCollected(_, count, _):
                self._found += count
            case events.CasesFinished(_, cases):
                self._ended += len(cases)
        if not self._terminal.redraws and time.monotonic() - self._last_said > _QUIET_SECONDS:
            self._last_said = time.monotonic()
            self._terminal.say("", self._counts)

    @property
    def _counts(self) -> str:
        seconds = int(time.monotonic() - self._began)
        return f"{seconds // 60}:{seconds % 60:02}  {self._ended} of {max(self._ended, self._found)} tests found so far"

    def _render(self, columns: int, rows: int) -> list[str]:
        spans = [("Running".rjust(LABEL_WIDTH), "cyan"), (f" {self._counts}  ", ""), (plain(self._title), "dim")]
        return [self._terminal.line(spans, columns)]
