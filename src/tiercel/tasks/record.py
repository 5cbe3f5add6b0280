"""Writes a run's record of its tasks."""

from __future__ import annotations

import glob
import hashlib

import msgspec

from tiercel import files
from tiercel.evidence.task_record import TASKS, TaskRecord
from tiercel.tasks.run import Run


def record_tasks(run: Run) -> None:
    """Now that the tests are about to begin, and again when the run is over."""
    made = output_digests(run)

    def write() -> None:
        results = [msgspec.structs.replace(result, log="", outputs=[]) for result in run.result.tasks]
        files.write(run.folder.path / TASKS, msgspec.json.encode(TaskRecord(results=results, made=made)))

    write()
    run.on_finish.append(write)


def output_digests(run: Run) -> dict[str, str]:
    """For each task that has passed, one digest of all the files among its outputs, whoever wrote them."""
    cache, digests = run.command_cache, {}
    states = cache.states()
    for id, result in run.tasks.items():
        if result.status == "passed":
            found = states.matching(map(glob.escape, cache.names(run.workspace.tasks[id].outputs))).values()
            contents = sorted((name, states.digest(states.path(name))) for names in found for name in names)
            digests[id] = hashlib.sha256(ascii(contents).encode()).hexdigest()[:32]
    return digests
