"""A run as every front end shows it: the view while it goes on, and the summary at its end."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import takes_stdout
from tiercel.errors import TiercelError, explained
from tiercel.files import open_output
from tiercel.graph import events
from tiercel.graph.cancellation import Signals
from tiercel.graph.result import Result
from tiercel.output import json_output, junit, terminal
from tiercel.output.summary import Summary, last_line
from tiercel.output.views import View, ViewName


class Display:
    """The listener that shows a run. With `as_json` or an agent's marker, people read stderr: stdout is for JSON."""

    def __init__(self, options: Options, *, as_json: bool = False, view: ViewName | None = None) -> None:
        if view == "heatmap" and options.fail_fast:
            raise TiercelError("--view heatmap shows a whole run, and --fail-fast cuts it short. Leave out one.")
        prints_report = takes_stdout(options)
        self._options = options
        self._as_json = terminal.wants_json(as_json)
        self._reserves_stdout = self._as_json or prints_report
        self._terminal = terminal.for_people(as_json or prints_report)
        self._view_name = view or (None if sys.stdout.isatty() else "list")
        self._stdout = ExitStack()
        self._on_github = os.environ.get("GITHUB_ACTIONS") == "true"
        self._commands_stopped = ExitStack()

    @contextmanager
    def showing(self, signals: Signals) -> Iterator[None]:
        self._view = View(self._terminal, self._view_name, self._options, lambda: signals.count > 0)
        with self._commands_stopped, self._stdout, closing(self._view):
            if self._reserves_stdout:
                self._stdout.enter_context(terminal.stdout_reserved())
            yield

    def __call__(self, event: events.Event) -> None:
        self._view(event)
        if isinstance(event, events.RunStarted) and self._on_github:
            from tiercel.output import github

            self._commands_stopped.enter_context(github.commands_stopped(self._terminal))

    def finish(self, result: Result) -> None:
        self._view.close(result)
        self._stdout.close()
        terminal.for_people(self._as_json).write(report.removesuffix("\n") for report in result.printed if report)
        self._terminal.write(Summary(self._terminal, result).lines())
        if self._on_github:
            from tiercel.output import github

            github.write_job_summary(self._terminal, result)
            self._commands_stopped.close()
            self._terminal.write(github.annotation_commands(result))
        self._terminal.write([last_line(result)])
        if self._as_json:
            json_output.print_json(json_output.result_document(result))


def show_nothing(workspace: Workspace, options: Options, *, as_json: bool = False) -> None:
    """Shows and stores an empty result, in place of a run, for a selection that rightly holds nothing."""
    if options.junit:  # or CI would publish an earlier run's, or fail for the lack of one
        with explained(), open_output(Path(options.junit)) as file:
            file.write(junit.EMPTY)
    why = "No failure is left from earlier runs" if options.failed else "Nothing is selected"
    terminal.for_people(as_json).write([f"{why}, so nothing was run."])
    if terminal.wants_json(as_json):
        json_output.print_json(json_output.empty_document(workspace))
