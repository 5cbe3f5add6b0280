"""Runs a task of the configuration: a command with outputs, which the cache may restore."""

from __future__ import annotations

import shlex
import time
from contextlib import ExitStack

from tiercel.cache.commands.outputs import OutputError
from tiercel.config.model import CommandTask
from tiercel.evidence.results import Problem, TaskResult
from tiercel.graph import events
from tiercel.graph.scheduler import Job
from tiercel.graph.task import CANCELLED, PASSED, Outcome
from tiercel.processes import ending
from tiercel.tasks.execution import Execution
from tiercel.tasks.run import Kind, Run


class RunTask(Kind, frozen=True):
    task: CommandTask

    def on_blocked(self, run: Run, cause: str) -> None:
        if name := run.blocker(cause):
            result = run.tasks[self.task.id]
            result.status, result.reason = "blocked", f"it needs {name}"
            run.emit(events.TaskFinished(result))

    def run(self, run: Run, job: Job) -> Outcome:
        result, began, problems = run.tasks[self.task.id], time.monotonic(), list[Problem]()
        result.status = "passed"
        if self.task.commands:
            with Execution(run, self.task, run.folder.log(f"task-{self.task.name}")) as execution:
                try:
                    if entry := execution.reuse():
                        result.cached, result.exit_code, result.log = True, 0, entry.log
                    else:
                        result.status, result.reason = "running", execution.reason
                        run.emit(events.TaskStarted(result))
                        self._execute(run, job, execution, result, problems)
                except OutputError as error:
                    result.status = "error"
                    problems.insert(0, Problem(str(error)))
                result.outputs, result.unstored = execution.outputs, execution.unstored
                result.warnings = execution.warnings
        else:
            result.cached = all(id in run.tasks and run.tasks[id].cached for id in self.task.needs)
        result.seconds = time.monotonic() - began
        run.allowance.has_failure |= result.status not in ("passed", "interrupted")
        run.emit(events.TaskFinished(result))
        return PASSED if result.status == "passed" else Outcome.of(problems) if problems else CANCELLED

    def _execute(self, run: Run, job: Job, execution: Execution, result: TaskResult, problems: list[Problem]) -> None:
        from tiercel.process.supervisor import Supervisor

        task = self.task
        with ExitStack() as held:
            if task.requires and not self._provide_services(run, held):
                problems += run.services.failures(task, closely=True)
                result.status = "error" if problems else "interrupted"
                return
            minutes = run.options.batch_timeout or task.timeout
            supervisor = held.enter_context(Supervisor(run.context, task.id, minutes, f"The task {task.name}"))
            if task.requires:
                run.services.guard(task, supervisor)
            with execution.start(supervisor, job.slots[0].number) as worker:
                ended = execution.run_commands(worker)
            result.exit_code, result.log = ended.exit_code, execution.log()
            result.status = ended.status or ("failed" if ended.exit_code else "passed")
            if task.requires and not run.cancellation.is_stopping:
                problems += run.services.failures(task, closely=True)
            if problems:
                result.status = "error"
            elif (stop := supervisor.stop) and stop.message and ended.status:
                problems.append(Problem(f"{stop.message.rstrip(',')}.", detail=result.log))
            elif result.status not in ("passed", "interrupted"):
                failure = f"`{shlex.join(task.commands[0])}` {ending(ended.exit_code)}"
                problems.append(Problem(f"The task {task.name} failed: {failure}.", detail=result.log))
            execution.finish(passed=result.status == "passed")

    def _provide_services(self, run: Run, held: ExitStack) -> bool:
        is_its_turn = held.enter_context(run.services.turn(self.task, run.cancellation, run.emit))
        return is_its_turn and all(run.services.provide(run.context, name) for name in self.task.requires)
