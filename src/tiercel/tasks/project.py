"""The tasks that start a project's batch, skip it, and give it its status."""

from __future__ import annotations

import time
from collections import Counter

from tiercel.agent.policy import objection
from tiercel.config.model import Project
from tiercel.evidence.ledger import NO_TESTS
from tiercel.evidence.results import Case, PieceResult, Problem, worst
from tiercel.graph import events
from tiercel.graph.scheduler import Job
from tiercel.graph.task import CANCELLED, FAILED, PASSED, Outcome
from tiercel.processes import signal_name
from tiercel.tasks.run import Kind, ProjectRun, Run

_WHOLE_PROJECT = "(the whole project)"


class StartProject(Kind, frozen=True):
    """Waits until no other run uses the project's services, and begins its batch."""

    project: Project

    def on_blocked(self, run: Run, cause: str) -> None:
        if name := run.blocker(cause):
            state = run.projects[self.project.id]
            state.result.status = "blocked"
            state.result.problems = [Problem(f"It did not run, because it needs {name}, which did not pass.")]
            run.folder.write_result(state.batch, state.result)
            run.emit(events.BatchFinished(state.batch, state.result))

    def run(self, run: Run, job: Job) -> Outcome:
        state = run.projects[self.project.id]
        if _uses_services(self.project):
            turn = run.services.turn(self.project, run.cancellation, run.emit)
            if not state.cleanup.enter_context(turn):
                state.cleanup.close()
                return CANCELLED
        if run.options.resume:
            run.folder.clear(state.batch.name)
        run.folder.blobs(state.batch.name).mkdir(exist_ok=True)
        state.result.status, state.result.started = "running", time.time()
        run.emit(events.BatchStarted(state.batch, state.result))
        return PASSED


class SkipProject(Kind, frozen=True):
    """Counts a project that does not run as one case, so that every tally and report shows it."""

    project: Project
    reason: str

    def run(self, run: Run, job: Job) -> Outcome:
        state = run.projects[self.project.id]
        state.context.allowance.expect(1)
        case = state.context.allowance.admit(skipped_project_case(self.project, self.reason))
        state.result.status = "failed" if case.failed else "skipped"
        state.pieces[0] = PieceResult(self.project.id, state.result.status, cases=[case])
        state.report_cases([case])
        return FAILED if case.failed else PASSED


class FinishProject(Kind, frozen=True):
    """Gives a batch its status from how its tasks ended, and stores its result."""

    project: Project

    def run(self, run: Run, job: Job) -> Outcome:
        state = run.projects[self.project.id]
        result = state.result
        with state.cleanup:
            state.supervisor.close()
            result.ended = time.time()
            result.pieces = [state.pieces[place] for place in sorted(state.pieces)]
            ended = [(task, outcome) for task, outcome in job.predecessors() if not task.optional]
            unpassed = {task.id: outcome for task, outcome in ended if not outcome.passed}
            result.unstarted = list(unpassed.values()).count(CANCELLED)
            _tell_cache(state)
            if result.status == "running":
                _set_status(run, state, unpassed)
            if _uses_services(self.project) and not run.cancellation.is_stopping:
                run.services.judge(self.project, result)
            has_passed = result.status in ("passed", "skipped")
            run.allowance.has_failure |= not (has_passed or self.project.advisory)
            run.folder.write_result(state.batch, result)
            run.emit(events.BatchFinished(state.batch, result))
        run.recorder.supervision_cpu += state.supervisor.cpu_seconds
        return PASSED if has_passed else FAILED


def skipped_project_case(project: Project, reason: str) -> Case:
    """Skipped, or failed if the project's `skips` does not allow that. An artifact may lack what was left out of it."""
    is_left_out = project.absent and project.absent.left_out
    fault = None if is_left_out else objection("skipped", reason, project.skips, project.xfail)
    id, message = f"{project.id}::{_WHOLE_PROJECT}", fault or f"{project.id} was skipped: {reason}"
    return Case(id, "failed" if fault else "skipped", message=message, collected=False, source="")


def _uses_services(project: Project) -> bool:
    return bool(project.requires and not project.skipped)


def _tell_cache(state: ProjectRun) -> None:
    """Nothing is cached of a batch in which something broke, since that may have touched its other files."""
    for cache in state.caches:
        stop, statuses = state.supervisor.stop, {piece.status for piece in state.pieces.values()}
        is_broken = statuses - {"passed", "failed", "pending", "interrupted"} or (stop and stop.status != "interrupted")
        cache.finish(sound=not is_broken)


def _set_status(run: Run, state: ProjectRun, unpassed: dict[str, Outcome]) -> None:
    """With `unpassed` tasks it cannot pass, whatever its tests say."""
    result, supervisor = state.result, state.supervisor
    statuses, stop = [piece.status for piece in result.pieces], supervisor.stop
    was_cut_short = result.unstarted or "interrupted" in statuses or (stop and stop.status in statuses)
    if run.cancellation.fault:
        result.status = "interrupted"
    elif was_cut_short and supervisor.stopping:
        result.status = stop.status if stop else "interrupted"
        is_explained = any(case.outcome == "error" for case in result.cases) or result.every_problem
        if stop and stop.message and not is_explained:
            result.problems.append(Problem(f"{stop.message.rstrip(',')}."))
    else:
        result.status = worst([*statuses, "pending" if result.unstarted else "passed"])
    if result.status == "passed" and unpassed:
        result.status = "error"
        result.problems = result.problems or [outcome.problem(id) for id, outcome in unpassed.items()][:1]

    codes = (piece.exit_code for piece in result.pieces if piece.status == result.status != "pending")
    code = next((code for code in codes if code and code != NO_TESTS), 0)
    if result.pieces or not unpassed:
        result.exit_code, result.signal = (None, signal_name(code)) if code < 0 else (code, None)
    first_case = next(result.cases, None)
    if result.status == "passed" and first_case and first_case.id == f"{result.project}::{_WHOLE_PROJECT}":
        result.status = "skipped"
    empty_files = (file for piece in result.pieces for file in piece.empty)
    result.warnings += [f"{file} is a test file, but yields no case." for file in dict.fromkeys(empty_files)]
    result.peak_memory_bytes = supervisor.peak_memory or None
    if run.options.diagnose:
        result.cpu_seconds = round(sum(keeper.cpu_seconds for keeper in supervisor.keepers), 3)
        result.phases |= _phases(result.pieces)


def _phases(pieces: list[PieceResult]) -> dict[str, float]:
    """A forked session shares the start-up of the first."""
    seconds: Counter[str] = Counter()
    for place, piece in enumerate(pieces):
        is_forked = place > 0 and piece.unforked is None
        seconds.update(piece.phases | {"start-up": 0.0} if is_forked else piece.phases)
    return {name: round(float(seconds[name]), 3) for name in ("start-up", "collection", "tests")}
