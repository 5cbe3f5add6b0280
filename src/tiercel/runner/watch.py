"""`--watch`: runs the tests again after each save. Each run is a new process, so it inherits nothing from the last."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import watchfiles

from tiercel import git
from tiercel.agent import log
from tiercel.changes.owners import Owners
from tiercel.changes.saves import Saves
from tiercel.changes.selection import affected, scope
from tiercel.config.options import Options
from tiercel.errors import TiercelError, explained
from tiercel.graph.cancellation import Signals
from tiercel.graph.load import load
from tiercel.output.terminal import Terminal, for_people
from tiercel.store import Store

_QUIET_MS, _LONGEST_BURST_MS, _POLL_MS = 25, 500, 100
Events = Iterator[set[tuple[watchfiles.Change, str]]]


def watch(arguments: Sequence[str], selectors: Sequence[str], options: Options, *, as_json: bool) -> int:
    """Runs `tiercel test` with these arguments, and again after each save that affects it, until a signal."""
    workspace = load()
    scope(workspace, selectors, Path.cwd())  # a mistake in the command ends it now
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
        return _Watch(arguments, selectors, Saves(workspace, outputs), events, for_people(as_json)).until_signalled()


class _Watch:
    def __init__(
        self, arguments: Sequence[str], selectors: Sequence[str], saves: Saves, events: Events, terminal: Terminal
    ) -> None:
        self._arguments, self._selectors, self._saves, self._events = arguments, selectors, saves, events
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
        saved = self._saves.during_run(next(self._events))
        for name in sorted(self._saves.outputs - known):
            self._say("Ignoring", f"{name}, which changes during each run, unless it is saved between runs")
        return saved

    def _say(self, label: str, text: str) -> None:
        self._terminal.say(label, text)
        self._saves.expect_echo()

    def _needs_run(self, saved: set[str]) -> bool:
        try:
            workspace = load()
            self._saves.owners = Owners(workspace)
            found, why = affected(workspace, sorted(saved), Store(workspace.store_dir))
            selected = {project.id for project in workspace.projects.values() if found.holds(project)}
            self._passed -= selected
            planned = scope(workspace, self._selectors, Path.cwd())
            due = self._is_broken or found.everything or not found.domains.isdisjoint(planned.domains)
            due = due or any(batch.project.id in selected for batch in planned.batches)
        except TiercelError as error:
            log.debug("running, so that the run shows this error: %s", error)
            self._passed, why, due = set(), min(saved), True
        self._say("Saved", why if due else f"{why}: no selected test is affected")
        return due

    def _run(self) -> None:
        """Runs `tiercel test` in a session of its own, so that each signal reaches it once: from here."""
        without = f"--watched-without={','.join(sorted(self._passed))}"
        command = [sys.executable, "-P", "-m", "tiercel", "test", without, *self._arguments]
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
