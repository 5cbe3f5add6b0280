"""Tells a person's saves from what runs write. The system does not say who wrote a file, so its behaviour does."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from watchfiles import Change, DefaultFilter

from tiercel import files, git
from tiercel.agent import log
from tiercel.changes.owners import Owners
from tiercel.changes.tasks import Reads
from tiercel.config.model import CommandTask, Workspace
from tiercel.config.paths import glob_matcher

_RUNS_FOR_OUTPUT = 2
_RUNS_FOR_GENERATED_CODE = 10
"""Someone may well save the same module during several long runs in a row."""
_ECHO_SECONDS = 0.5


class Saves:
    """Sorts the changes that `--watch` is told of into saves, which start a run, and outputs, which do not."""

    def __init__(self, workspace: Workspace, written: Iterable[str]) -> None:
        """`written` are files and folders that the command line asks for."""
        self.owners = Owners(workspace)
        self._written = tuple(f"{self.owners.name(Path(path).resolve())}/" for path in written)
        self._is_no_tool_file = DefaultFilter()
        self._digests: dict[str, str] = {}
        self._streaks: Counter[str] = Counter()
        self._echoing: set[str] = set()
        self._echo_ends = 0.0
        self.outputs: set[str] = set()
        """What runs were seen to write: paths, and `folder/*` for ever new files there."""
        self.added: set[str] = set()
        """Paths that appeared, or were put in the place of others. Whoever reads it clears it."""
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._patterns: set[str] = set()
        self._made: set[str] = set()

    def note_task(self, task: CommandTask, reads: Reads | None, made: Iterable[str]) -> None:
        """After each run. What a task once read still counts, since a run of it that fails leaves no list."""
        self._patterns.update(task.inputs)
        self._made.update(made)
        if reads:
            self._read |= reads.files | reads.probed
            self._listed |= reads.listed

    def expect_echo(self) -> None:
        """A line was just printed, which a `tee` may write to one of the files that changed during the last run."""
        self._echo_ends = time.monotonic() + _ECHO_SECONDS

    def while_idle(self, events: Iterable[tuple[Change, str]]) -> set[str]:
        """The saves while no run is going: every write, but of ignored files only code and tasks' inputs."""
        names = self._touched(events).keys() - (self._echoing if time.monotonic() < self._echo_ends else ())
        for name in names:
            self._differs(name)
            self._streaks.pop(name, None)
            self.outputs.discard(name)
        ignored = git.ignored(self.owners.workspace.root, names) - self._inputs_among(names)
        return {name for name in names if name not in ignored or self._is_code(name)}

    def during_run(self, events: Iterable[tuple[Change, str]]) -> set[str]:
        """The saves during a run: not tasks' outputs, nor what changes in run after run.

        Of what git ignores, and of new files outside the code, only tasks' inputs count.
        """
        touched = self._without_tasks_outputs(self._touched(events))
        inputs = self._inputs_among(touched)
        ignored, before, saved = git.ignored(self.owners.workspace.root, touched) - inputs, self._streaks, set()
        self._streaks, self._echoing = Counter(), set(ignored)
        for name, added in touched.items():
            folder, is_python = name.rpartition("/")[0], name.endswith(".py")
            is_new = added and name not in self._digests
            if name in ignored or not self._differs(name):
                continue
            self._echoing.add(name)
            if is_new and not (is_python or name in inputs or self._is_code(name) or self._is_tracked(name)):
                continue
            pattern = f"{folder}/{'*.py' if is_python else '*'}".lstrip("/")
            keys = {name, pattern} if is_new else {name}
            for key in keys:
                self._streaks[key] = before[key] + 1
                if self._streaks[key] >= (_RUNS_FOR_GENERATED_CODE if is_python else _RUNS_FOR_OUTPUT):
                    log.debug("taking %s for an output: %d runs in a row changed it", key, self._streaks[key])
                    self.outputs.add(key)
            if self.outputs.isdisjoint(keys):
                saved.add(name)
        return saved

    def _touched(self, events: Iterable[tuple[Change, str]]) -> dict[str, bool]:
        """Each path that matters, and whether it was added. One that came and went does not matter."""
        root, events = self.owners.workspace.root, list(events)
        if events:
            self.owners.find_outputs()
        kinds: dict[str, set[Change]] = defaultdict(set)
        for change, path in events:
            name = path[len(str(root)) + 1 :].replace(os.sep, "/")
            is_ours = self.owners.is_output(name) or f"{name}/".startswith(self._written)
            if name and not is_ours and self._is_no_tool_file(change, name):
                kinds[name].add(change)
        found = {}
        for name, seen in kinds.items():
            path, added = str(root / name), Change.added in seen
            fleeting = added and not os.path.lexists(path) and not self._digests.get(name)
            if not (fleeting or _is_our_stream(path) or (os.path.isdir(path) and seen == {Change.modified})):
                found[name] = added
        self.added.update(name for name, added in found.items() if added)
        return found

    def _without_tasks_outputs(self, touched: dict[str, bool]) -> dict[str, bool]:
        """A tracked file among the outputs is someone's, unless the task is known to have written all of it."""
        workspace = self.owners.workspace
        outputs = {name for name in touched if workspace.absence.generated.overlaps(workspace.root / name)}
        tracked = set(git.files(workspace.root, "--cached") or ()) if outputs - self._made else set()
        outputs -= tracked - self._made
        return {name: added for name, added in touched.items() if name not in outputs}

    def _inputs_among(self, names: Iterable[str]) -> set[str]:
        """Those that a task reads, or that came or went in a folder that it lists."""
        root, is_declared = self.owners.workspace.root, glob_matcher(self._patterns)

        def is_listed(name: str) -> bool:
            folder = name.rpartition("/")[0] or "."
            return folder in self._listed and (name in self.added or not os.path.lexists(root / name))

        return {name for name in names if name in self._read or is_declared(name) or is_listed(name)}

    def _differs(self, name: str) -> bool:
        """Whether a file differs from when it was last seen."""
        path = self.owners.workspace.root / name
        before, self._digests[name] = self._digests.get(name), files.digest(path) if path.is_file() else ""
        return before != self._digests[name]

    def _is_code(self, name: str) -> bool:
        return self.owners.of(name).kind in ("sources", "tests")

    def _is_tracked(self, name: str) -> bool:
        """Whether a file that seems new is known. Many editors save by putting a new file in the old one's place."""
        return name == "pyproject.toml" or bool(git.files(self.owners.workspace.root, "--cached", "--", name))


def _is_our_stream(path: str) -> bool:
    """Whether Tiercel prints to this file, as under `tiercel test --watch > log`."""
    with log.suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(number)) for number in (1, 2))
    return False
