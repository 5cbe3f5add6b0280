"""What `--failed` runs. A failure is kept from the moment it happens until a run shows that it is mended or gone."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.config.model import Project, Workspace
from tiercel.config.options import Options
from tiercel.evidence.results import SETTLED, BatchResult, Case
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.selectors import covers
from tiercel.locks import Lock

WHOLE = ""
"""Stands for a project whose failure lies in no one test or file."""


class _Entry(msgspec.Struct):
    format: int
    target: str
    """A node id or a file, relative to the workspace; or `WHOLE`."""


class LastFailures:
    """`.tiercel/failed/` has a file of JSON lines for each project that has any."""

    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root
        self._folder = workspace.state / "failed"

    def of(self, project: Project) -> list[str]:
        try:
            entries = msgspec.json.Decoder(_Entry).decode_lines(self._file(project).read_bytes())
        except FileNotFoundError:
            return []
        except (OSError, ValueError):
            return [WHOLE]
        return list(dict.fromkeys(entry.target if entry.format == 1 else WHOLE for entry in entries))

    def note(self, event: events.Event, options: Options) -> None:
        if isinstance(event, events.CasesFinished):
            project = event.batch.project
            if failed := [_target(project, case) for case in event.cases if case.failed]:
                with Lock(self._folder / "lock"), self._file(project).open("ab") as file:
                    file.write(_encoded(failed))
        elif isinstance(event, events.BatchFinished):
            path = self._file(event.batch.project)
            if path.exists() or event.result.status not in ("passed", "skipped"):
                with Lock(self._folder / "lock"):
                    if left := self._after(event.batch, event.result, options):
                        files.write(path, _encoded(left))
                    else:
                        with suppress(FileNotFoundError):
                            path.unlink()

    def _file(self, project: Project) -> Path:
        return self._folder / f"{project.id.replace(':', '.')}.jsonl"

    def _after(self, batch: Batch, result: BatchResult, options: Options) -> list[str]:
        project = batch.project
        now = [_target(project, case) for case in result.cases if case.failed]
        now += [WHOLE if project.delegate else problem.file for problem in result.every_problem]
        reached = {case.id for case in result.cases if case.outcome != "unreached"}
        left = [target for target in self.of(project) if target not in reached]
        cut_short = result.unstarted or any(case.outcome == "unreached" for case in result.cases)
        if result.status in SETTLED and not (cut_short or options.grep or options.pytest_args):
            asked = set(batch.targets_in(self._root))
            left = [target for target in left if asked and not covers(asked, target)]
        return list(dict.fromkeys([*left, *now]))


def _target(project: Project, case: Case) -> str:
    if project.delegate or not case.file or os.path.basename(case.file) == "conftest.py":
        return WHOLE
    return case.id if case.collected else case.file


def _encoded(targets: Iterable[str]) -> bytes:
    return msgspec.json.Encoder().encode_lines(_Entry(1, target) for target in targets)
