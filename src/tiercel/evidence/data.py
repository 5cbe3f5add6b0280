"""Coverage data files: one from each process that a piece announced, whole, and none from anywhere else."""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection
from pathlib import Path

from tiercel.agent.observer.seen import SUFFIX
from tiercel.evidence import events
from tiercel.evidence.results import DataFile
from tiercel.tree import relative


def damage(run_folder: Path, data: DataFile) -> str | None:
    try:
        intact = zlib.crc32((run_folder / data.path).read_bytes()) == data.checksum
    except OSError as error:
        return f"The coverage data file {data.path} cannot be read: {error.strerror}."
    return None if intact else f"The coverage data file {data.path} is damaged, or is not this run's."


class Processes:
    def __init__(self, run: str) -> None:
        self._run = run
        self._announced: dict[str, events.Process] = {}
        self._data: dict[str, events.Data] = {}
        self._unsaved: dict[str, str] = {}
        self._unreached: dict[str, None] = {}
        self._terminated: set[int] = set()

    def note(self, event: events.ProcessEvent) -> None:
        match event:
            case events.Process():
                self._announced[event.name] = event
            case events.Data():
                self._data[event.name] = event  # each file of a process holds all that its earlier ones did
                self._unsaved.pop(event.name, None)
            case events.Terminated():
                self._terminated.add(max(event.pid, 0))
            case events.Unsaved():
                self._unsaved[event.name] = event.reason
            case events.Unreached():
                self._unreached[f"`{event.command}` was not measured: {event.reason}"] = None

    def overdue(self) -> set[int]:
        """Children that were sent SIGTERM, and have not handed in their data."""
        waiting = self._announced.keys() - self._data.keys() if self._terminated else ()
        pids = {self._announced[name].pid for name in waiting}
        return pids if 0 in self._terminated else pids & self._terminated

    def observations(self, folder: Path) -> list[Path] | str:
        """The file in which each process says what it depends on, or why one of them does not."""
        for name, process in self._announced.items():
            if name not in self._data:
                return f"`{process.command}` ended without saying what it read"
        if self._unreached or self._unsaved:
            return next(iter(self._unreached), "its observations could not be written")
        return [folder / (data.file + SUFFIX) for data in self._data.values()]

    def account(
        self, run_folder: Path, folder: Path, testers: Collection[int]
    ) -> tuple[list[DataFile], list[str], list[str]]:
        """The data files, the children that left none, and the errors. `testers` ran tests, so must leave one."""
        found, lost = [], list(self._unreached)
        errors = [f"Its coverage data could not be written: {reason}" for reason in self._unsaved.values()]
        for name, process in self._announced.items():
            if data := self._data.get(name):
                found.append(DataFile(relative(folder / data.file, run_folder), data.checksum))
                if data.run != self._run:
                    errors.append(f"The coverage data file {found[-1].path} is from the run {data.run}.")
                elif damaged := damage(run_folder, found[-1]):
                    errors.append(damaged)
                lost += [f"`{process.command}` was measured in part: {data.doubt}"] if data.doubt else []
            elif process.pid not in testers:
                lost.append(f"`{process.command}` (process {process.pid}) ended without handing in its data")
        handed = {self._announced[name].pid for name in self._data if name in self._announced}
        if not self._unsaved:
            errors += [f"Process {pid} ran tests, but left no coverage data." for pid in testers if pid not in handed]
        for file in sorted(os.listdir(folder)):
            if file.endswith(".data") and file.rpartition("-")[0] not in self._announced:
                path = folder / file
                errors.append(f"The coverage data file {relative(path, run_folder)} is from no process of this run.")
        return found, lost, errors
