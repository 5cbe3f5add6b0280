"""Runs the tasks that deploys need, each once in a tree, and keeps account of the files that they wrote."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from tiercel.config.model import TASK, CommandTask, Workspace
from tiercel.config.options import Options
from tiercel.evidence.results import BatchResult
from tiercel.graph.cancellation import Interrupted
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.graph.selectors import NONE
from tiercel.release.copier import digest_of

if TYPE_CHECKING:
    from tiercel.cache.commands.observed import Observed

Check = Callable[[CommandTask, "Observed | None"], None]
"""Raises `OutputError` if what a task made may not ship."""


class Making:
    """The tasks of one build in one tree: the workspace, or a deploy's clean tree."""

    def __init__(self, root: Path, options: Options, check: Check | None = None) -> None:
        self.root = root
        self.files: dict[str, str] = {}
        """The digest of each file that a task wrote, as that task left it."""
        self.passed: set[str] = set()
        """The ids of the tasks that it ran, and of the projects that need not run again."""
        self._options = structs.replace(options, coverage=False, coverage_driver="auto", release=True)
        self._check = check

    def run(self, workspace: Workspace, ids: Iterable[str], title: str) -> str | None:
        """Runs these tasks and projects and all that they need, unless it has passed. Returns what failed, if any."""
        from tiercel.output.display import Display
        from tiercel.runner.run import Runner
        from tiercel.tasks.graphs import tasks_graph

        workspace = self._without_passed_tests(self.remaining(workspace))
        if not (due := [id for id in dict.fromkeys(ids) if id not in self.passed]):
            return None
        needed = set(workspace.needed_by(due))
        indexes = [str(index) for index, id in enumerate(workspace.projects, 1) if id in needed]
        goals = tuple(id for id in due if id in workspace.tasks)
        planned = structs.replace(plan(workspace, indexes or [NONE]), goals=goals, title=title)
        with Runner(planned, self._options, shape=tasks_graph, display=Display(self._options)) as runner:
            runner.run.inspect = self._inspect
            result = runner.finish()
        if result.signal:
            raise Interrupted(result.signal)
        if not result.passed:
            failed = (f"the task {task.name}" for task in result.tasks if task.status not in ("passed", "blocked"))
            return "a test that it needs" if any(map(_has_failed, result.batches)) else next(failed, "a task")
        self.passed.update(task.id for task in planned.tasks)
        self.note_tests(result)
        return None

    def note_tests(self, result: Result) -> None:
        """Takes the projects that passed whole in a run of this build."""
        self.passed.update(batch.project for batch in result.batches if batch.whole and batch.status == "passed")

    def remaining(self, workspace: Workspace) -> Workspace:
        """The workspace in which the tasks that have passed do nothing, so that what is tested is what ships."""
        done = {
            id: structs.replace(task, commands=(), has_virtualenv=False, requires=())
            for id, task in workspace.tasks.items()
            if id in self.passed
        }
        return structs.replace(workspace, tasks=workspace.tasks | done) if done else workspace

    def rest_of(self, planned: Plan) -> Plan:
        return structs.replace(planned, workspace=self.remaining(planned.workspace))

    def _without_passed_tests(self, workspace: Workspace) -> Workspace:
        def unmet(needs: Collection[str]) -> tuple[str, ...]:
            return tuple(id for id in needs if id.startswith(TASK) or id not in self.passed)

        tasks: dict[str, CommandTask] = {}
        for id, task in workspace.tasks.items():
            needs = unmet(task.needs)
            waits = any(need not in tasks or tasks[need].follows_tests for need in needs)
            tasks[id] = structs.replace(task, needs=needs, follows_tests=waits)
        projects = {id: structs.replace(each, needs=unmet(each.needs)) for id, each in workspace.projects.items()}
        return structs.replace(workspace, tasks=tasks, projects=projects)

    def _inspect(self, task: CommandTask, written: list[str], observed: Observed | None) -> None:
        if task.id.startswith(TASK):
            if self._check:
                self._check(task, observed)
            paths = {name: self.root / name for name in written}
            self.files.update((name, digest_of(path)) for name, path in paths.items() if os.path.lexists(path))


def _has_failed(batch: BatchResult) -> bool:
    return batch.status not in ("passed", "skipped", "blocked")
