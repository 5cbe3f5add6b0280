"""The failures that `--failed` runs again. Each is kept until a run shows that it is fixed or gone."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.agent import log
from tiercel.config.model import TASK, Project, Workspace
from tiercel.config.options import Options
from tiercel.evidence.results import SETTLED, BatchResult, Case
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.selectors import covers
from tiercel.locks import Lock
from tiercel.tasks.ties import is_ordered

FORMAT = 1
WHOLE_PROJECT = ""
"""The target of a failure that lies in no single test or file."""


class _Entry(msgspec.Struct):
    format: int
    target: str
    """A node id or a file, relative to the workspace; or `WHOLE_PROJECT`."""


class LastFailures:
    """`.tiercel/failed/`, which has a file of JSON lines for each project with failures."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._batches: tuple[Batch, ...] = ()
        self._folder = workspace.state / "failed"

    def of(self, project: Project) -> list[str]:
        """The targets that failed in this project. If they cannot be read, the whole project."""
        try:
            entries = msgspec.json.Decoder(_Entry).decode_lines(self._file(project).read_bytes())
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            log.debug("the last failures of %s cannot be read, so all of it counts as failed: %s", project.id, error)
            return [WHOLE_PROJECT]
        return list(dict.fromkeys(entry.target if entry.format == FORMAT else WHOLE_PROJECT for entry in entries))

    def to_run(self, project: Project) -> list[str]:
        """A test cannot run without those that its marks name, or without the files that it is `together` with."""
        targets = self.of(project)
        failed_files = {target.partition("::")[0] for target in targets}
        if any(is_ordered(self._root / file) for file in failed_files):
            return [WHOLE_PROJECT]
        groups = (group for group in map(project.with_companions, failed_files) if len(group) > 1)
        whole = sorted({file for group in groups for file in group if (self._root / file).is_file()})
        return [*whole, *(target for target in targets if target.partition("::")[0] not in whole)]

    def note(self, event: events.Event, options: Options) -> None:
        """Stores a failure at once, so that it survives a kill, and drops the fixed ones when a batch ends."""
        if isinstance(event, events.RunStarted):
            self._batches = event.plan.batches
        elif isinstance(event, events.TaskFinished) and event.result.status not in ("passed", "blocked", "interrupted"):
            # The run may end before these projects are found to be blocked.
            for project in (batch.project for batch in self._batches if not batch.project.skipped):
                if TASK + event.result.name in self._workspace.needed_by(project.needs):
                    self._add(project, [WHOLE_PROJECT])
        elif isinstance(event, events.CasesFinished):
            project = event.batch.project
            if failed := [_target(project, case) for case in event.cases if case.failed]:
                self._add(project, failed)
        elif isinstance(event, events.BatchFinished):
            path = self._file(event.batch.project)
            if event.result.status not in ("passed", "skipped") or path.exists():
                with Lock(self._folder / "lock"):
                    if failing := self._still_failing(event.batch, event.result, options):
                        files.write(path, _encode(failing))
                    else:
                        path.unlink(missing_ok=True)

    def _add(self, project: Project, targets: list[str]) -> None:
        with Lock(self._folder / "lock"), self._file(project).open("ab") as file:
            file.write(_encode(targets))

    def _file(self, project: Project) -> Path:
        return self._folder / f"{project.id.replace(':', '.')}.jsonl"

    def _still_failing(self, batch: Batch, result: BatchResult, options: Options) -> list[str]:
        """The batch's own failures, and the earlier ones that it did not run again."""
        project = batch.project
        new = [_target(project, case) for case in result.cases if case.failed]
        new += [problem.file if project.runs_pytest else WHOLE_PROJECT for problem in result.every_problem]
        reached = {case.id for case in result.cases if case.outcome != "unreached"}
        earlier = [target for target in self.of(project) if target not in reached]
        cut_short = result.unstarted or any(case.outcome == "unreached" for case in result.cases)
        if result.status in SETTLED and not (cut_short or options.grep or options.pytest_args):
            # Everything selected has run, so a selected test that was not reached no longer exists.
            selected = set(batch.targets_in(self._root))
            earlier = [target for target in earlier if selected and not covers(selected, target)]
        return list(dict.fromkeys([*earlier, *new]))


def _target(project: Project, case: Case) -> str:
    if not project.runs_pytest or not case.file or os.path.basename(case.file) == "conftest.py":
        return WHOLE_PROJECT
    return case.id if case.collected else case.file


def _encode(targets: Iterable[str]) -> bytes:
    return msgspec.json.Encoder().encode_lines(_Entry(FORMAT, target) for target in targets)
