"""A run as every front end shows it."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import show_reports, takes_stdout
from tiercel.errors import TiercelError, explained
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.output import audience, document, junit
from tiercel.output.delivering import delivering
from tiercel.output.summary import last_line, show_summary
from tiercel.output.terminal import Terminal
from tiercel.output.views import View, ViewName
from tiercel.runner.run import Run

if TYPE_CHECKING:
    from tiercel.output.github import GitHub


class ShownRun(Run):
    """With `as_json` or an agent's marker, stdout gets the one line and people read stderr."""

    def __init__(self, plan: Plan, options: Options, *, as_json: bool = False, view: ViewName | None = None) -> None:
        if view == "heatmap" and options.fail_fast:
            raise TiercelError("--view heatmap shows a whole run, and --fail-fast cuts it short. Leave out one.")
        self._as_json = audience.wants_json(as_json)
        self._terminal = audience.for_people(as_json or takes_stdout(options))
        self._showing = ExitStack()
        self._github: GitHub | None = None
        if view is None and not sys.stdout.isatty():
            view = "list"
        self._view = View(self._terminal, view, options, lambda: self._signals.count > 0)
        super().__init__(plan, options, [self._view, self._note])

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._stop_showing)
            if self._as_json or takes_stdout(self._options):
                self._showing.enter_context(audience.stdout_reserved())
            super().__enter__()
            stack.pop_all()
        self._view.resume(self._result.batches)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._stop_showing()
        finally:
            super().__exit__()

    def finish(self) -> Result:
        result = super().finish()
        self._view.close(result)
        self._showing.close()
        show_reports(audience.for_people(self._as_json), result)
        show_summary(self._terminal, result)
        if self._github:
            self._github.publish(result)
        self._terminal.write([last_line(result)])
        if self._as_json:
            Terminal(sys.stdout).write([document.line(document.document(result))])
        return result

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.RunStarted) and os.environ.get("GITHUB_ACTIONS") == "true":
            from tiercel.output.github import GitHub

            self._github = GitHub(self._terminal)
            self._github.begin()

    def _stop_showing(self) -> None:
        self._view.close()
        self._showing.close()
        if self._github:
            self._github.end()


def show_nothing(workspace: Workspace, options: Options, *, as_json: bool = False) -> None:
    """In place of a run, for a selection that rightly holds nothing."""
    if options.junit:  # or CI would publish an earlier run's, or fail for the lack of one
        with explained(), delivering(Path(options.junit)) as file:
            file.write(junit.EMPTY)
    why = "No failure is left from earlier runs" if options.failed else "Nothing is selected"
    audience.for_people(as_json).write([f"{why}, so nothing was run."])
    if audience.wants_json(as_json):
        Terminal(sys.stdout).write([document.line(document.of_nothing(workspace))])
