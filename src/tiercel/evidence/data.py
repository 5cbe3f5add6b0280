"""Coverage data files: one from each process that a pytest session announced, whole, and none from anywhere else."""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection
from pathlib import Path

from tiercel.agent.observer.seen import SUFFIX
from tiercel.agent.protocol import Data, Process, ProcessEvent
from tiercel.evidence.results import DataFile
from tiercel.tree import relative


def damage(run_folder: Path, data: DataFile) -> str | None:
    """What is wrong with a data file, if anything."""
    try:
        intact = zlib.crc32((run_folder / data.path).read_bytes()) == data.checksum
    except OSError as error:
        return f"The coverage data file {data.path} cannot be read: {error.strerror}."
    return None if intact else f"The coverage data file {data.path} is damaged, or is not this run's."


class Processes:
    """The processes that a session's record names, and the data that each has saved."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._announced: dict[str, Process] = {}
        self._data: dict[str, Data] = {}
        self._unsaved: dict[str, str] = {}
        self._unreached: dict[str, None] = {}
        self._errors: list[str] = []

    def note(self, event: ProcessEvent) -> None:
        if event["event"] == "process":
            if event["name"] in self._announced:
                self._errors.append(f"Its record names the process {event['pid']} twice.")
            self._announced[event["name"]] = event
        elif event["event"] == "data":
            if event["name"] not in self._announced or event == self._data.get(event["name"]):
                self._errors.append(f"Its record names the coverage data file {event['file']} out of turn.")
            self._data[event["name"]] = event  # each file of a process holds all that its earlier ones did
            self._unsaved.pop(event["name"], None)
        elif event["event"] == "unsaved":
            self._unsaved[event["name"]] = event["reason"]
        else:
            self._unreached[f"`{event['command']}` was not measured: {event['reason']}"] = None

    def observations(self, folder: Path) -> list[Path] | str:
        """The file in which each process says what it depends on, or why one of them does not."""
        for name, process in self._announced.items():
            if name not in self._data:
                return f"`{process['command']}` ended without saying what it read"
        if self._unreached or self._unsaved:
            return next(iter(self._unreached), "its observations could not be written")
        return [folder / (data["file"] + SUFFIX) for data in self._data.values()]

    def account(
        self, run_folder: Path, folder: Path, testers: Collection[int]
    ) -> tuple[list[DataFile], list[str], list[str]]:
        """The data files, the children that left none, and the errors. `testers` ran tests, so must leave one."""
        found, lost = [], list(self._unreached)
        errors = [f"Its coverage data could not be written: {reason}" for reason in self._unsaved.values()]
        for name, process in self._announced.items():
            if data := self._data.get(name):
                found.append(file := DataFile(relative(folder / data["file"], run_folder), data["checksum"]))
                if data["run"] != self._run:
                    errors.append(f"The coverage data file {file.path} is from the run {data['run']}.")
                elif damaged := damage(run_folder, file):
                    errors.append(damaged)
                if data["doubt"]:
                    lost.append(f"`{process['command']}` was measured in part: {data['doubt']}")
            elif process["pid"] not in testers:
                lost.append(f"`{process['command']}` (process {process['pid']}) ended without handing in its data")
        saved = {process["pid"] for name, process in self._announced.items() if name in self._data}
        if not self._unsaved:
            errors += [f"Process {pid} ran tests, but left no coverage data." for pid in testers if pid not in saved]
        for name in sorted(os.listdir(folder)):
            if name.endswith(".data") and name.rpartition("-")[0] not in self._announced:
                path = relative(folder / name, run_folder)
                errors.append(f"The coverage data file {path} is from no process of this run.")
        return found, lost, [*errors, *self._errors]
