"""Keeps the manifest and `junit.xml` true while a run goes on, so that a kill leaves them valid."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import to_builtins

from tiercel.agent import log
from tiercel.files import is_stream, open_output
from tiercel.graph import events
from tiercel.graph.result import Result
from tiercel.graph.run_folder import Manifest, RunFolder
from tiercel.output.json_output import batch_row
from tiercel.output.junit import write_junit

if TYPE_CHECKING:
    from tiercel.output.allure import Allure

# Both files are written whole, so a large run writes them less often, and that stays about 1% of its time.
_MANY_BATCHES = 100
_MANIFEST_SECONDS_A_BATCH = 0.001
_JUNIT_SECONDS_A_ROW = 0.005


class Recorder:
    def __init__(self, folder: RunFolder, result: Result, footprint: str) -> None:
        self._folder = folder
        self._result = result
        self._junit_written: float | None = None
        self._junit_rows = len(result.batches)
        self._writing = threading.RLock()
        self._put_off: threading.Timer | None = None
        self.supervision_cpu = 0.0
        plan = result.plan
        self._manifest = Manifest(
            run=folder.id,
            selector=plan.selectors,
            folder=plan.folder,
            footprint=footprint,
            options=result.options,
        )
        self._places = {batch.project: place for place, batch in enumerate(result.batches)}
        self._manifest.batches = [self._row(place) for place in self._places.values()]
        self._allure: Allure | None = None
        if result.options.allure or result.options.allure_dir:
            from tiercel.output import allure

            self._allure = allure.Allure(result)

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.BatchStarted | events.BatchFinished):
            place = self._places[event.result.project]
            self._manifest.batches[place] = self._row(place)
            self._junit_rows += sum(len(piece.cases) for piece in event.result.pieces)
            self.save() if len(self._places) < _MANY_BATCHES else self._save_soon()

    def save(self) -> None:
        if self._result.options.census:  # with a manifest, what a killed listing leaves would be the run to resume
            return
        with self._writing:
            self._put_off = None
            self._manifest.merge = {"status": self._result.merge}
            self._folder.write_manifest(self._manifest)
            written = self._junit_written
            if written is None or time.monotonic() - written >= self._junit_rows * _JUNIT_SECONDS_A_ROW:
                self._write_junit(copy for copy in _paths([self._result.options.junit]) if not is_stream(copy))
                self._junit_written = time.monotonic()

    def _save_soon(self) -> None:
        def save_if_due() -> None:
            with self._writing, log.suppress(OSError):  # the next `save` or `finish` reports a full disk
                if self._put_off is threading.current_thread():
                    self.save()

        with self._writing:
            if self._put_off is None:
                self._put_off = threading.Timer(len(self._places) * _MANIFEST_SECONDS_A_BATCH, save_if_due)
                self._put_off.daemon = True
                self._put_off.start()

    def finish(self) -> None:
        with self._writing:
            self._put_off = None
        self._write_junit(_paths([self._result.options.junit]))
        for path in _paths([batch.asked.junit for batch in self._result.batches]):
            from tiercel.output.pytest_junit import write_as_pytest

            with open_output(path) as file:
                write_as_pytest(self._result, file)
        if self._allure:
            self._allure.write()
        self._manifest.result = self._result.verdict
        self._manifest.merge = {"status": self._result.merge}
        self._manifest.runner = {
            "cpu_seconds": round(time.process_time(), 3),
            "supervision_cpu_seconds": round(self.supervision_cpu, 3),
            "peak_memory_bytes": _peak_memory(),
        }
        self._folder.write_manifest(self._manifest)

    def _write_junit(self, copies: Iterable[Path]) -> None:
        write_junit(self._result, self._folder.junit)
        for copy in copies:
            with self._folder.junit.open("rb") as source, open_output(copy) as target:
                shutil.copyfileobj(source, target)

    def _row(self, place: int) -> dict[str, object]:
        batch = self._result.batches[place]
        row = {
            "batch": place + 1,
            "order": batch.order,
            **to_builtins(batch_row(batch)),
            "started": batch.started,
            "ended": batch.ended,
        }
        figures = {
            "peak_memory_bytes": batch.peak_memory_bytes,
            "cpu_seconds": batch.cpu_seconds,
            "phases": batch.phases,
        }
        return row | {name: figure for name, figure in figures.items() if figure}


def _paths(given: Iterable[str | None]) -> set[Path]:
    return set(map(Path, filter(None, given)))


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    if sys.platform == "linux":  # where the figure below starts from that of whichever process started this one
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
