"""Tasks, and the graph that their edges make."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from graphlib import TopologicalSorter
from typing import Literal

from msgspec import Struct, structs

from tiercel.evidence.results import Problem


class Outcome(Struct, frozen=True):
    """How a task ended. One that is `blocked` needed another that did not pass, and so never ran."""

    status: Literal["passed", "failed", "blocked", "cancelled"]
    problems: tuple[Problem, ...] = ()
    """Why it failed, for the run's summary. Failed tests are in their project's result instead."""

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Outcome:
        """Failed with these problems, or passed if there are none."""
        found = tuple(problems)
        return cls("failed" if found else "passed", found)

    def problem(self, task: str) -> Problem:
        """What to say of a task that did not pass, and gave no reason."""
        return Problem(f"The task {task} ended as {self.status}.")

    @property
    def passed(self) -> bool:
        return self.status == "passed"


PASSED, FAILED, BLOCKED, CANCELLED = Outcome("passed"), Outcome("failed"), Outcome("blocked"), Outcome("cancelled")


class Group(Struct, frozen=True):
    """Tasks that count as one batch of the footprint, such as those of a project.

    Once open, a group stays so while any of its tasks is running or ready, and has a worker slot all that time.
    """

    id: str
    parallel: bool = False
    """Whether it may take more slots, up to the footprint's `workers`."""
    locks: frozenset[str] = frozenset()
    """Names of things, such as services, that no two open groups may share."""


class Resources(Struct, frozen=True):
    """What a task takes while it runs. By default that is the main thread, where Ctrl+C ends it at once."""

    group: Group | None = None
    """With one, it runs on a thread of its own, and has to wind down by itself when the run is cancelled."""
    worker: bool = False
    """Whether it takes one of its group's worker slots."""
    background: bool = False
    """Whether it runs on a thread of its own, though it has no group."""


class Task(Struct, frozen=True):
    """A unit of work that the scheduler starts once the tasks before it have ended."""

    id: str
    spec: object
    """What it does: an instance of one of the kinds in `tiercel.tasks`."""
    needs: Collection[str] = ()
    """Tasks that must have passed."""
    after: Collection[str] = ()
    """Tasks that must have ended, in any way."""
    resources: Resources = Resources()
    tier: int = 0
    """Among ready tasks, a lower tier starts first, however long the others are."""
    always: bool = False
    """Whether it runs in a cancelled run too, because it cleans up."""
    optional: bool = False
    """Whether its project, and the run, can pass though it does not."""

    @property
    def predecessors(self) -> Iterable[str]:
        return dict.fromkeys((*self.needs, *self.after))


class Graph:
    """Tasks by id, in the order in which they were added. That order breaks the scheduler's ties."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        self._tasks: dict[str, Task] = {}
        for task in tasks:
            self.add(task)

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    def __contains__(self, id: str) -> bool:
        return id in self._tasks

    def __getitem__(self, id: str) -> Task:
        return self._tasks[id]

    def add(self, task: Task, *, before: Iterable[str] = (), needed_by: Iterable[str] = ()) -> None:
        """Adds a task. Those in `before` then run after it, and those in `needed_by` only if it passed."""
        if task.id in self._tasks:
            raise ValueError(f"There are two tasks called {task.id}.")
        self._tasks[task.id] = task
        for id in before:
            self._tasks[id] = structs.replace(self[id], after=(*self[id].after, task.id))
        for id in needed_by:
            self._tasks[id] = structs.replace(self[id], needs=(*self[id].needs, task.id))

    def replace(self, task: Task) -> None:
        """Puts a task in the place of the one with its id."""
        self._tasks[self[task.id].id] = task

    def without_groups(self, ids: Collection[str]) -> Graph:
        """The rest of the graph, as if the tasks of these groups had passed."""
        gone = {task.id for task in self if task.resources.group and task.resources.group.id in ids}
        return Graph(
            structs.replace(
                task,
                needs=[id for id in task.needs if id not in gone],
                after=[id for id in task.after if id not in gone],
            )
            for task in self
            if task.id not in gone
        )

    def between_groups(self) -> dict[str, list[str]]:
        """The predecessors of each task, where the last task of a group, which has the group's id, stands for it."""
        nodes = {task.id: task.resources.group.id if task.resources.group else task.id for task in self}
        edges: dict[str, list[str]] = {node: [] for node in nodes.values()}
        for task in self:
            edges[nodes[task.id]] += (nodes[id] for id in task.predecessors if nodes[id] != nodes[task.id])
        return edges

    def in_order(self) -> list[Task]:
        """The tasks, each after all of its predecessors. Refuses a cycle, and an edge from no task."""
        for task in self:
            if unknown := [id for id in task.predecessors if id not in self]:
                raise ValueError(f"The task {task.id} waits for {unknown[0]}, which is not in the graph.")
        return [self[id] for id in TopologicalSorter({task.id: task.predecessors for task in self}).static_order()]
