"""`tasks.json` in a run's folder: how the configuration's tasks ended, for `--resume` and `tiercel merge`."""

from __future__ import annotations

from msgspec import Struct

from tiercel.evidence.results import TaskResult

TASKS = "tasks.json"
FORMAT = 1


class TaskRecord(Struct):
    format: int = FORMAT
    results: list[TaskResult] = []
    made: dict[str, str] = {}
    """By the id of each task that had passed when the tests began, a digest of its outputs at that time."""
