"""Runs a delegated project: its set-up commands, then its own runner, which hands back JUnit XML.

A check is one whose exit code is its only case.
"""

from __future__ import annotations

import os
import shlex
import sys
import time
from functools import partial

from tiercel.agent.policy import objection
from tiercel.config.checks import Check
from tiercel.config.options import Options
from tiercel.config.schema import Delegate
from tiercel.errors import EvidenceError
from tiercel.evidence.junit import read_junit
from tiercel.evidence.ledger import status_of_signal
from tiercel.evidence.results import BatchResult, Case, PieceResult, Problem
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.graph.run_folder import tail
from tiercel.process.context import Context
from tiercel.process.lane import Lane
from tiercel.process.supervisor import Supervisor
from tiercel.process.variables import secret_names
from tiercel.processes import ending

_BESIDE_TIERCEL = os.path.dirname(sys.executable)
_CHECK_LINES = 60


def run_delegate(
    context: Context, batch: Batch, delegate: Delegate, supervisor: Supervisor, result: BatchResult, slot: int
) -> None:
    if flags := _for_pytest_alone(context.options):
        result.warnings.append(f"{batch.project.id} ran as usual: {', '.join(flags)} cannot reach its runner.")
    piece = PieceResult(batch.project.id, "error")
    result.pieces.append(piece)
    supervisor.start(partial(_run, context, batch, delegate, supervisor, piece, slot))
    supervisor.watch()
    if piece.cases:
        context.emit(events.CasesFinished(batch, piece.cases))


def _for_pytest_alone(options: Options) -> list[str]:
    given = {
        "--grep": options.grep,
        "--retries": options.retries,
        "--no-capture": not options.capture,
        "pytest's arguments": options.pytest_args,
    }
    return [flag for flag, value in given.items() if value]


def _run(
    context: Context, batch: Batch, delegate: Delegate, supervisor: Supervisor, piece: PieceResult, slot: int
) -> None:
    root, log = context.workspace.root, context.folder.log(batch.name)
    cwd, junit = root / delegate.cwd, context.folder.blobs(batch.name) / "junit.xml"
    commands, began = [*delegate.setup, delegate.command], time.monotonic()
    with Lane(context, supervisor, batch.project, log) as lane:
        # Where there may be secrets, the run's folder gets only a masked copy.
        written = lane.temp / "junit.xml" if secret_names(context.workspace) else junit
        extra = {"TIERCEL_JUNIT": str(written)}
        if isinstance(delegate, Check):
            # A linter that is installed beside Tiercel is found though their virtualenv is not active.
            cwd, extra = root / delegate.folder, {"PATH": os.pathsep.join([*os.get_exec_path(), _BESIDE_TIERCEL])}
        environ = lane.for_commands(slot, cwd, extra)
        for number, command in enumerate(commands, 1):
            with log.open("a", encoding="utf-8") as file:
                print(f"$ {shlex.join(command)}", file=file)
            piece.exit_code = code = lane.run_command([word.replace("{junit}", str(written)) for word in command])
            if supervisor.stopping:
                piece.status = supervisor.stop.status if supervisor.stop else "interrupted"
                return
            if code < 0 or (code and number < len(commands)):
                piece.status = status_of_signal(code) if code < 0 else "error"
                piece.problems.append(Problem(f"`{shlex.join(command)}` {ending(code)}."))
                return
        if written != junit:
            from tiercel.process.masked_junit import copy_junit

            copy_junit(written, junit, environ)
    if isinstance(delegate, Check):
        case = Case(batch.project.id.rpartition(":")[2], "passed", time.monotonic() - began, source="")
        if code:
            case.outcome, case.message = "failed", f"`{shlex.join(delegate.command)}` {ending(code)}."
            case.output = tail(log, _CHECK_LINES)
        context.allowance.expect(1)
        piece.cases, piece.status = [context.allowance.admit(case)], "failed" if code else "passed"
        return
    try:
        piece.cases = read_junit(junit, cwd, root, context.allowance)
    except EvidenceError as error:
        piece.problems.append(Problem(f"{error} `{delegate.command[0]}` {ending(code)}."))
        return
    for case in piece.cases:
        if why := objection(case.outcome, case.message, batch.project.skips, batch.project.xfail):
            case.outcome, case.message = "failed", why
    if any(case.failed for case in piece.cases):
        piece.status = "failed"
    elif code:
        piece.problems.append(Problem(f"`{delegate.command[0]}` {ending(code)}, though no case in its JUnit failed."))
    else:
        piece.status = "passed"
