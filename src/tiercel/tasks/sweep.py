"""Runs a project's route sweep as its last piece, in Tiercel's own interpreter, which has the extra."""

from __future__ import annotations

import os
import sys

import msgspec

from tiercel.environments import extras
from tiercel.evidence.ledger import Expectation
from tiercel.evidence.results import BatchResult, Case
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.process.context import Context
from tiercel.process.lane import Lane
from tiercel.process.supervisor import Supervisor
from tiercel.services.job import SweepJob

SWEEP = "(sweep)"
_HTTP_ONLY = 'sweeps HTTP only, as it has no "events" file. If that is all there is, say transport = "http".'


def check_installed() -> None:
    extras.require("sweep", ("schemathesis", "socketio", "websocket"), "The route sweep")


def run_sweep(context: Context, batch: Batch, supervisor: Supervisor, result: BatchResult, slot: int) -> None:
    sweep, options = batch.project.sweep, context.options
    if sweep is None or batch.targets or options.census:
        return  # paths and node ids select pytest's cases alone
    if supervisor.starts_nothing:
        result.unstarted += 1
        return
    if sweep.events is None and sweep.transport is None:
        result.warnings.append(f"{batch.project.id} {_HTTP_ONLY}")
    given = {"--retries": options.retries, "pytest's arguments": options.pytest_args}
    if flags := ", ".join(flag for flag, value in given.items() if value):
        result.warnings.append(f"The sweep of {batch.project.id} ran as usual: {flags} cannot reach it.")

    def tell(cases: list[Case]) -> None:
        if cases:
            context.emit(events.CasesFinished(batch, _fileless(cases)))

    def run() -> None:
        assert context.services
        folder, file = context.folder, context.folder.scratch / f"{batch.name}-sweep.json"
        with Lane(context, supervisor, batch.project, folder.log(batch.name)) as lane:
            # Neither the workspace's modules nor a proxy may come between the sweep and its service.
            own = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "no_proxy": "*", "PYTHONHASHSEED": "0"}
            lane.for_commands(slot, lane.temp, own)
            job = SweepJob(
                run=folder.id,
                piece=SWEEP,
                inbox=str(lane.inbox),
                origin=context.services.origin(sweep.service),
                logs=context.services.logs(sweep.service),
                sweep=sweep,
                events=sweep.events and str(context.workspace.root / sweep.events),
                skips=batch.project.skips,
                grep=(options.grep or "").strip(),
                fail_fast=options.fail_fast,
            )
            file.write_bytes(msgspec.json.encode(job))
            piece, _ = lane.run_piece(
                {"command": [sys.executable, "-m", "tiercel.sweep", str(file)]},
                Expectation(folder.id, folder.path, SWEEP, lambda _: True, measured=False),
                folder.blobs(batch.name) / "sweep",
                tell,
                lambda count: context.emit(events.CasesCollected(batch, count)),
            )
        _fileless(piece.cases)
        result.pieces.append(piece)

    supervisor.start(run)
    supervisor.watch()


def _fileless(cases: list[Case]) -> list[Case]:
    for case in cases:
        case.source = ""
    return cases
