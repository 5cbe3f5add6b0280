"""The tasks that open the run's folder, and note the state of the code that is about to be tested."""

from __future__ import annotations

import shutil

import msgspec

from tiercel import files
from tiercel.git import GitError
from tiercel.graph import events
from tiercel.graph.result import Result
from tiercel.graph.run_folder import CODE, RunFolder
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Outcome
from tiercel.process.context import Context
from tiercel.snapshot import Snapshot
from tiercel.tasks.run import Kind, Run


class OpenRun(Kind, frozen=True):
    """Makes the run's folder. Without a manifest, that is no run to resume yet."""

    def run(self, run: Run, job: Job) -> Outcome:
        if not run.options.resume:
            # Trials, and runs of tasks alone, have histories of their own, so that they push no run of tests out.
            is_tasks_alone = run.plan.goals and not run.plan.batches
            history = "trials" if run.options.trial else "tasks" if is_tasks_alone else ""
            run.folder = RunFolder.create(run.workspace.state / history)
            if run.options.census:  # a listing leaves no run in the history
                run.cleanup.callback(shutil.rmtree, run.folder.path, ignore_errors=True)
            run.cleanup.callback(run.folder.close)
        batches = [state.result for state in run.projects.values()]
        run.result = Result(run.plan, run.options, run.folder.path, batches, run.problems)
        run.result.tasks = list(run.tasks.values())
        run.context = Context(
            run.workspace, run.options, run.budget, run.folder, run.host, run.cancellation, run.allowance
        )
        run.cleanup.callback(run.context.idle_keepers.close)
        if run.tasks or any(batch.project.commands for batch in run.plan.batches):
            run.command_cache.states()
        return PASSED


class Prepare(Kind, frozen=True):
    """Takes the snapshot, and writes the first manifest."""

    def run(self, run: Run, job: Job) -> Outcome:
        from tiercel.output.recorder import Recorder

        if not run.options.resume:
            if run.tasks:  # what they wrote is a part of the code under test, and no change during the run
                run.folder.reopen()
            run.snapshot = _take_snapshot(run)
            files.write(run.folder.path / CODE, msgspec.json.encode(run.snapshot.files))
        if run.tasks:
            from tiercel.tasks.record import record_tasks

            record_tasks(run)
        run.recorder = Recorder(run.folder, run.result, run.budget.footprint)
        run.listeners.insert(0, run.recorder)
        run.recorder.save()
        run.emit(events.RunPrepared(run.result.batches))
        return PASSED


def _take_snapshot(run: Run) -> Snapshot:
    try:
        return Snapshot.take(run.workspace, run.folder.opened_ns)
    except GitError as error:
        said = " ".join(str(error).split())
        run.note("warning", f"this run names no commit, and cannot be resumed while this lasts: {said}")
        return Snapshot.take(run.workspace, run.folder.opened_ns, asks_git=False)
