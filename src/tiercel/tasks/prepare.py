"""The task that opens the run's folder, and notes the state of the code that is about to be tested."""

from __future__ import annotations

import shutil
from functools import partial

import msgspec

from tiercel import files, snapshot
from tiercel.git import GitError
from tiercel.graph import events
from tiercel.graph.result import Result
from tiercel.graph.run_folder import CODE, RunFolder
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Outcome
from tiercel.output.recorder import Recorder
from tiercel.process.context import Context
from tiercel.process.spares import Spares
from tiercel.tasks.run import Kind, Run


class Prepare(Kind, frozen=True):
    def run(self, run: Run, job: Job) -> Outcome:
        if not run.options.resume:
            run.folder = RunFolder.create(run.workspace.state)
            if run.options.census:  # a listing leaves no run in the history
                run.cleanup.callback(shutil.rmtree, run.folder.path, ignore_errors=True)
            run.cleanup.callback(run.folder.close)
            run.code = _remember_code(run)
        batches = [state.result for state in run.projects.values()]
        run.result = Result(run.plan, run.options, run.folder.path, batches, run.problems)
        run.recorder = Recorder(run.folder, run.result, run.budget.footprint)
        run.listeners.insert(0, run.recorder)
        run.file_time = run.folder.scratch.stat().st_ctime_ns
        run.context = Context(
            workspace=run.workspace,
            options=run.options,
            budget=run.budget,
            folder=run.folder,
            host=run.host,
            spares=Spares(),
            cancellation=run.cancellation,
            allowance=run.allowance,
            services=run.services if any(batch.project.requires for batch in run.plan.batches) else None,
        )
        run.cleanup.callback(run.context.spares.close)
        run.recorder.save()
        run.emit(events.RunPrepared(run.result.batches))
        return PASSED


def _remember_code(run: Run) -> dict[str, str]:
    warn = partial(run.note, "warning")
    try:
        state = snapshot.snapshot(run.workspace)
    except GitError as error:
        warn(f"this run names no commit, and cannot be resumed while this lasts: {' '.join(str(error).split())}")
        state = snapshot.snapshot(run.workspace, asks_git=False)
    files.write(run.folder.path / CODE, msgspec.json.encode(state))
    return state
