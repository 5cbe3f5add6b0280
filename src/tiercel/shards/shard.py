"""The part of a plan that one shard runs."""

from __future__ import annotations

import os

from tiercel.config.options import Options
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.shards import durations
from tiercel.shards.split import split

EMPTY = "This shard holds no test. The merge needs its run folder all the same."


class Shard:
    def __init__(self, whole: Plan, options: Options) -> None:
        assert options.shard
        index, count = options.shard
        self.whole = whole
        self._durations_file = durations.path_of(whole.workspace, options)
        self.durations = durations.read(self._durations_file)
        shared = split(whole, count, self.durations)
        self.plan = shared.narrowed(whole, index)
        self.shares = {batch.project.id: shared.share(batch.project.id, index) for batch in self.plan.batches}
        """By project, which of its test files run here."""

    def note(self) -> events.Note:
        """How the shards were balanced, or why this one is empty."""
        if self.plan.batches:
            is_timed = self.durations.digest
            basis = os.path.relpath(self._durations_file) if is_timed else "file size, with no recorded durations"
            return events.Note("shard", f"balanced by {basis}; `tiercel merge` will report and gate the coverage")
        projects = (batch.project for batch in self.whole.batches if batch.project.runs_pytest)
        if unsplit := next((project.id for project in projects if project.isolation == "project"), None):
            hint = f'{unsplit} is one piece, as its isolation is not "file" (see parallel in the table).'
            return events.Note("warning", f"{EMPTY} {hint}")
        return events.Note("warning", EMPTY)
