"""`--watch`: runs tests or tasks again after each save. Each run is a new process, so it inherits nothing."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

import watchfiles

from tiercel import git
from tiercel.agent import log
from tiercel.changes.owners import Owners
from tiercel.changes.saves import Saves
from tiercel.changes.selection import Change, affected
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.errors import TiercelError, explained
from tiercel.graph.cancellation import Signals
from tiercel.graph.load import load
from tiercel.graph.plan import Plan
from tiercel.output.terminal import Terminal, for_people
from tiercel.runner.task_files import TaskFiles

_QUIET_MS, _LONGEST_BURST_MS, _POLL_MS = 25, 500, 100
Events = Iterator[set[tuple[watchfiles.Change, str]]]
PlanOf = Callable[[Workspace], Plan]


def watch(arguments: Sequence[str], plan_of: PlanOf, options: Options, *, as_json: bool) -> int:
    """Runs `tiercel` with these arguments, and again after each save that affects their plan, until a signal."""
    workspace = load()
    plan_of(workspace)  # a mistake in the command ends it now
    git.check(workspace.root)  # it tells saves from what runs write
    events = watchfiles.watch(
        workspace.root,
        watch_filter=None,
        step=_QUIET_MS,
        debounce=_LONGEST_BURST_MS,
        rust_timeout=_POLL_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    outputs = filter(None, [options.junit, *(report.partition(":")[2] for report in options.coverage_report)])
    with closing(events), explained():
        saves = Saves(workspace, outputs)
        return _Watch(arguments, plan_of, options, saves, events, for_people(as_json)).until_signalled()


class _Watch:
    def __init__(
        self,
        arguments: Sequence[str],
        plan_of: PlanOf,
        options: Options,
        saves: Saves,
        events: Events,
        terminal: Terminal,
    ) -> None:
        self._arguments, self._plan_of, self._options = arguments, plan_of, options
        self._saves, self._events = saves, events
        self._signals = Signals()
        self._terminal = terminal
        self._passed: set[str] = set()
        """Uncached projects that passed, and that no save has selected since. The next run leaves them out."""
        self._is_broken = False

    def until_signalled(self) -> int:
        with self._signals.handled():
            next(self._events)  # begins to watch
            while not self._signals.count:
                self._run()
                if self._signals.count:
                    break
                saved = self._saved_during_run()
                self._say("Watching", "for saves; Ctrl+C ends it")
                while not self._signals.count and not (saved and self._needs_run(saved)):
                    saved = self._saves.while_idle(next(self._events))
        return 128 + (self._signals.first or 0)

    def _saved_during_run(self) -> set[str]:
        known = set(self._saves.outputs)
        with log.suppress(TiercelError):  # the run has shown it
            self._note_files_of_tasks()
        saved = self._saves.during_run(next(self._events))
        for name in sorted(self._saves.outputs - known):
            self._say("Ignoring", f"{name}, which changes during each run, unless it is saved between runs")
        return saved

    def _note_files_of_tasks(self) -> None:
        workspace = self._saves.owners.workspace
        if tasks := workspace.tasks and self._plan_of(workspace).tasks:
            files = TaskFiles(workspace, self._options)
            for task in tasks:
                self._saves.note_task(task, files.reads(task), files.made(task))

    def _say(self, label: str, text: str) -> None:
        self._terminal.say(label, text)
        self._saves.expect_echo()

    def _needs_run(self, saved: set[str]) -> bool:
        subject = "test"
        try:
            workspace = load()
            self._saves.owners = Owners(workspace)
            planned, added = self._plan_of(workspace), self._saves.added
            change = Change(sorted(saved), lambda name: name not in added)
            found, why = affected(planned, change, TaskFiles(workspace, self._options).reads)
            selected = {project.id for project in workspace.projects.values() if found.holds(project)}
            self._passed -= selected
            if planned.goals:
                due, subject = not found.tasks.isdisjoint(planned.goals), "task"
            else:
                due = found.everything or not found.domains.isdisjoint(planned.domains)
                due = due or any(batch.project.id in selected for batch in planned.batches)
            due = due or self._is_broken
        except TiercelError as error:
            log.debug("running, so that the run shows this error: %s", error)
            self._passed, why, due = set(), min(saved), True
        self._saves.added.clear()
        self._say("Saved", why if due else f"{why}: no selected {subject} is affected")
        return due

    def _run(self) -> None:
        """Runs the command in a session of its own, so that each signal reaches it once: from here."""
        without = f"--watched-without={','.join(sorted(self._passed))}"
        command = [sys.executable, "-P", "-m", "tiercel", self._arguments[0], without, *self._arguments[1:]]
        with subprocess.Popen(command, start_new_session=True) as process:
            passed_on = 0
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.02)
                if self._signals.first and passed_on < self._signals.count:
                    process.send_signal(self._signals.first)
                    passed_on += 1
        self._is_broken = process.returncode not in (0, 1)
        workspace = self._saves.owners.workspace
        with log.suppress(OSError, ValueError):
            manifest = max(workspace.state.glob(f"runs/*Z-{process.pid}/manifest.json"))
            for batch in json.loads(manifest.read_bytes())["batches"]:
                project = workspace.projects.get(batch["project"])
                if project and batch["status"] == "passed" and not project.cache:
                    self._passed.add(project.id)
