"""The task that runs a project's route sweep, in Tiercel's own interpreter, which has the extra."""

from __future__ import annotations

import os
import sys

import msgspec

from tiercel.config.model import Project
from tiercel.config.options import flag
from tiercel.config.schema import Sweep
from tiercel.environments import extras
from tiercel.evidence.ledger import Expectation
from tiercel.evidence.results import Case
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Outcome
from tiercel.services.settings import SweepJob
from tiercel.tasks.run import Kind, Run

SWEEP = "(sweep)"
_HTTP_ONLY = 'sweeps HTTP only, as it has no "events" file. If that is all there is, say transport = "http".'


class RunSweep(Kind, frozen=True):
    project: Project
    sweep: Sweep

    def validate(self, run: Run) -> None:
        extras.require("sweep", ("schemathesis", "socketio", "websocket"), "The route sweep")

    def run(self, run: Run, job: Job) -> Outcome:
        state, sweep, options, folder = run.projects[self.project.id], self.sweep, run.options, run.folder
        if sweep.events is None and sweep.transport is None:
            state.result.warnings.append(f"{self.project.id} {_HTTP_ONLY}")
        if flags := ", ".join(map(flag, options.given(misses="sweep"))):
            state.result.warnings.append(f"The sweep of {self.project.id} ran as usual: {flags} cannot reach it.")
        number, request = job.slots[0].number, folder.scratch / f"{state.batch.name}-sweep.json"
        with state.new_worker() as worker:
            # Neither the workspace's modules nor a proxy may come between the sweep and its service.
            own = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "no_proxy": "*", "PYTHONHASHSEED": "0"}
            worker.start_for_commands(number, worker.temp, own)
            sweep_job = SweepJob(
                run=folder.id,
                piece=SWEEP,
                inbox=str(worker.inbox),
                origin=run.services.origin(sweep.service),
                logs=run.services.logs(sweep.service),
                sweep=sweep,
                events=sweep.events and str(run.workspace.root / sweep.events),
                skips=self.project.skips,
                grep=(options.grep or "").strip(),
                fail_fast=options.fail_fast,
            )
            request.write_bytes(msgspec.json.encode(sweep_job))
            piece, _ = worker.run_session(
                {
                    "kind": "command",
                    "command": [sys.executable, "-m", "tiercel.sweep", str(request)],
                    "user": None,
                    "observe": None,
                },
                Expectation(folder.id, folder.path, SWEEP, lambda _: True, measured=False),
                folder.blobs(state.batch.name) / "sweep",
                lambda cases: state.report_cases(_without_files(cases)),
                state.report_count,
            )
        _without_files(piece.cases)
        state.pieces[max(state.pieces, default=0) + 1] = piece
        return PASSED if piece.status == "passed" else FAILED


def _without_files(cases: list[Case]) -> list[Case]:
    for case in cases:
        case.source = ""
    return cases
