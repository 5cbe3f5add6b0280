"""Tasks that run a command: a delegate's own test runner, which hands back JUnit XML, and a check."""

from __future__ import annotations

import shlex
import time
from pathlib import Path

import msgspec

from tiercel.agent.policy import objection
from tiercel.cache.commands.outputs import OutputError
from tiercel.config.model import CommandTask, Project
from tiercel.config.options import flag
from tiercel.errors import EvidenceError
from tiercel.evidence.junit import read_junit
from tiercel.evidence.results import Case, PieceResult, Problem
from tiercel.graph.run_folder import tail
from tiercel.graph.scheduler import Job
from tiercel.graph.task import FAILED, PASSED, Outcome
from tiercel.process.secrets import secret_names
from tiercel.processes import ending
from tiercel.tasks.execution import Ending, Execution
from tiercel.tasks.run import Kind, ProjectRun, Run

_CHECK_OUTPUT_LINES = 60


class _RunCommands(Kind, frozen=True):
    """The project's one piece is an error until it is shown to be anything else."""

    project: Project

    @property
    def task(self) -> CommandTask:
        assert self.project.commands
        return self.project.commands

    def run(self, run: Run, job: Job) -> Outcome:
        state = run.projects[self.project.id]
        if flags := ", ".join(map(flag, run.options.given(misses="delegate"))):
            state.result.warnings.append(f"{self.project.id} ran as usual: {flags} cannot reach its runner.")
        piece = state.pieces[0] = PieceResult(self.project.id, "error")
        output = run.folder.log(state.batch.name)
        with Execution(run, self.task, output, (self.project.skips, self.project.xfail)) as execution:
            try:
                if entry := execution.reuse():
                    output.write_text(entry.log, encoding="utf-8")
                    _restore(state, piece, entry.attachment)
                else:
                    run.before_process()
                    self._execute(run, job, execution, piece)
                    cases = msgspec.json.encode(piece.cases) if self.task.cache else b""
                    execution.finish(passed=piece.status == "passed", attachment=cases)
            except OutputError as error:
                piece.status = "error"
                piece.problems.append(Problem(str(error)))
        state.report_cases(piece.cases)
        return PASSED if piece.status == "passed" else FAILED

    def _execute(self, run: Run, job: Job, execution: Execution, piece: PieceResult) -> None:
        raise NotImplementedError


class RunCheck(_RunCommands, frozen=True):
    """Runs a command whose exit code is its only case."""

    def _execute(self, run: Run, job: Job, execution: Execution, piece: PieceResult) -> None:
        state, began = run.projects[self.project.id], time.monotonic()
        with execution.start(state.supervisor, job.slots[0].number) as worker:
            if not _has_ended(piece, execution.run_commands(worker)):
                return
        case = Case(self.project.id.rpartition(":")[2], "passed", time.monotonic() - began, source="")
        if piece.exit_code:
            case.outcome, case.message = "failed", f"`{shlex.join(self.task.commands[0])}` {ending(piece.exit_code)}."
            case.output = tail(run.folder.log(state.batch.name), _CHECK_OUTPUT_LINES)
        state.context.allowance.expect(1)
        piece.cases, piece.status = [state.context.allowance.admit(case)], "failed" if case.failed else "passed"


class RunDelegate(_RunCommands, frozen=True):
    """Runs a delegate's set-up commands and then its test runner, and reads the JUnit XML that this writes."""

    def _execute(self, run: Run, job: Job, execution: Execution, piece: PieceResult) -> None:
        state = run.projects[self.project.id]
        junit = run.folder.blobs(state.batch.name) / "junit.xml"
        # Where there may be secrets, the run's folder gets only a masked copy.
        place = "{temp}/junit.xml" if secret_names(run.workspace) else str(junit)
        with execution.start(state.supervisor, job.slots[0].number, {"TIERCEL_JUNIT": place}) as worker:
            written = Path(execution.environ["TIERCEL_JUNIT"])
            if not _has_ended(piece, execution.run_commands(worker, str(written))):
                return
            if written != junit:
                from tiercel.process.secrets import copy_junit

                copy_junit(written, junit, execution.environ)
        ended = f"`{self.task.commands[-1][0]}` {ending(piece.exit_code or 0)}"
        try:
            piece.cases = read_junit(junit, self.task.cwd, run.workspace.root, state.context.allowance)
        except EvidenceError as error:
            piece.problems.append(Problem(f"{error} {ended}."))
            return
        for case in piece.cases:
            if reason := objection(case.outcome, case.message, self.project.skips, self.project.xfail):
                case.outcome, case.message = "failed", reason
        if any(case.failed for case in piece.cases):
            piece.status = "failed"
        elif piece.exit_code:
            piece.problems.append(Problem(f"{ended}, though no case in its JUnit failed."))
        else:
            piece.status = "passed"


def _has_ended(piece: PieceResult, ended: Ending) -> bool:
    """Whether the last command ran to its end, with any exit code. If not, the piece says why."""
    piece.exit_code = ended.exit_code
    piece.problems += filter(None, [ended.problem])
    piece.status = ended.status or piece.status
    return ended.status is None


def _restore(state: ProjectRun, piece: PieceResult, stored: bytes) -> None:
    piece.cases = msgspec.json.decode(stored, type=list[Case])
    state.context.allowance.expect(len(piece.cases))
    piece.status, piece.exit_code, piece.cached = "passed", 0, True
    for case in piece.cases:
        case.cached = True
