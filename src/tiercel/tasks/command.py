"""Tasks that run a command: a delegate's own test runner, which hands back JUnit XML, and a check."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections.abc import Sequence

from tiercel.agent.policy import objection
from tiercel.config.model import Project
from tiercel.config.options import flag
from tiercel.config.schema import Check, Delegate
from tiercel.errors import EvidenceError
from tiercel.evidence.junit import read_junit
from tiercel.evidence.ledger import status_of_signal
from tiercel.evidence.results import Case, PieceResult, Problem
from tiercel.graph.run_folder import tail
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Outcome
from tiercel.process.secrets import secret_names
from tiercel.process.worker import Worker
from tiercel.processes import ending
from tiercel.tasks.run import Kind, ProjectRun, Run

_CHECK_OUTPUT_LINES = 60


class RunCheck(Kind, frozen=True):
    """Runs a command whose exit code is its only case."""

    project: Project
    check: Check

    def run(self, run: Run, job: Job) -> Outcome:
        state, command, began = run.projects[self.project.id], self.check.command, time.monotonic()
        piece, number = _new_piece(run, state), job.slots[0].number
        # A linter that is installed beside Tiercel is found though their virtualenv is not active.
        path = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
        with state.new_worker() as worker:
            worker.start_for_commands(number, run.workspace.root / self.check.cwd, {"PATH": path})
            if not _run_commands(run, state, worker, [command]):
                return FAILED
        case = Case(self.project.id.rpartition(":")[2], "passed", time.monotonic() - began, source="")
        if piece.exit_code:
            case.outcome, case.message = "failed", f"`{shlex.join(command)}` {ending(piece.exit_code)}."
            case.output = tail(run.folder.log(state.batch.name), _CHECK_OUTPUT_LINES)
        state.context.allowance.expect(1)
        piece.cases, piece.status = [state.context.allowance.admit(case)], "failed" if case.failed else "passed"
        state.report_cases(piece.cases)
        return FAILED if case.failed else PASSED


class RunDelegate(Kind, frozen=True):
    """Runs a delegate's set-up commands and then its test runner, and reads the JUnit XML that this writes."""

    project: Project
    delegate: Delegate

    def run(self, run: Run, job: Job) -> Outcome:
        state, root = run.projects[self.project.id], run.workspace.root
        piece, number = _new_piece(run, state), job.slots[0].number
        cwd, junit = root / self.delegate.cwd, run.folder.blobs(state.batch.name) / "junit.xml"
        with state.new_worker() as worker:
            # Where there may be secrets, the run's folder gets only a masked copy.
            written = worker.temp / "junit.xml" if secret_names(run.workspace) else junit
            environ = worker.start_for_commands(number, cwd, {"TIERCEL_JUNIT": str(written)})
            if not _run_commands(run, state, worker, [*self.delegate.setup, self.delegate.command], str(written)):
                return FAILED
            if written != junit:
                from tiercel.process.secrets import copy_junit

                copy_junit(written, junit, environ)
        ended = f"`{self.delegate.command[0]}` {ending(piece.exit_code or 0)}"
        try:
            piece.cases = read_junit(junit, cwd, root, state.context.allowance)
        except EvidenceError as error:
            piece.problems.append(Problem(f"{error} {ended}."))
            return FAILED
        for case in piece.cases:
            if reason := objection(case.outcome, case.message, self.project.skips, self.project.xfail):
                case.outcome, case.message = "failed", reason
        if any(case.failed for case in piece.cases):
            piece.status = "failed"
        elif piece.exit_code:
            piece.problems.append(Problem(f"{ended}, though no case in its JUnit failed."))
        else:
            piece.status = "passed"
        state.report_cases(piece.cases)
        return PASSED if piece.status == "passed" else FAILED


def _new_piece(run: Run, state: ProjectRun) -> PieceResult:
    """The project's one piece, which is an error until it is shown to be anything else."""
    if flags := ", ".join(map(flag, run.options.given(misses="delegate"))):
        state.result.warnings.append(f"{state.project.id} ran as usual: {flags} cannot reach its runner.")
    state.pieces[0] = PieceResult(state.project.id, "error")
    return state.pieces[0]


def _run_commands(
    run: Run, state: ProjectRun, worker: Worker, commands: Sequence[Sequence[str]], junit: str = "{junit}"
) -> bool:
    """Whether the last one ran to its end, with any exit code. If not, the project's piece says why."""
    piece, supervisor = state.pieces[0], state.supervisor
    for number, command in enumerate(commands, 1):
        with run.folder.log(state.batch.name).open("a", encoding="utf-8") as file:
            print(f"$ {shlex.join(command)}", file=file)
        piece.exit_code = code = worker.run_command([word.replace("{junit}", junit) for word in command])
        if supervisor.stopping:
            piece.status = supervisor.stop.status if supervisor.stop else "interrupted"
            return False
        if code < 0 or (code and number < len(commands)):
            piece.status = status_of_signal(code) if code < 0 else "error"
            piece.problems.append(Problem(f"`{shlex.join(command)}` {ending(code)}."))
            return False
    return True
