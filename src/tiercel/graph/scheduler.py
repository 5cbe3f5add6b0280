"""The scheduler: it starts each task once that is ready and fits the budget, longest path first."""

from __future__ import annotations

import heapq
import threading
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from tiercel.agent import log
from tiercel.graph.budget import Budget
from tiercel.graph.cancellation import Cancellation, Interrupted
from tiercel.graph.task import BLOCKED, CANCELLED, FAILED, Graph, Group, Outcome, Task
from tiercel.locks import Lock

_Rank = tuple[int, float, int, str]
"""A task's tier, the negated length of its path, its place in the graph, and its id. The lowest starts first."""
_Work = Callable[[], "list[_Work]"]
"""Something for a thread to do. It returns the work that it has made ready."""
_SIGNAL_SECONDS = 0.25
"""How often the main thread wakes. Only it runs signal handlers, and the system may signal any other thread."""


class Slot:
    """Room for one worker. It passes from task to task of a group, so a worker that is kept in it stays warm."""

    def __init__(self, locks: Path) -> None:
        self._locks = locks
        self.worker: Any = None
        self.cleanup = ExitStack()
        """Closed when the group has no more use for the slot."""
        self.is_used = False

    @cached_property
    def number(self) -> int:
        """Small, and unique among the running workers of every run in the workspace."""
        self.is_used = True
        locks = ((number, Lock(self._locks / str(number))) for number in count())
        number, lock = next((number, lock) for number, lock in locks if lock.acquire(wait=False))
        self.cleanup.callback(lock.release)
        return number


class Job:
    """A running task, and what it may ask of the scheduler."""

    def __init__(self, scheduler: Scheduler, task: Task, slots: list[Slot]) -> None:
        self._scheduler = scheduler
        self.task = task
        self.slots = slots
        """One if the task asked for a worker, until it calls `take_more_slots`."""

    def add(self, tasks: Iterable[Task]) -> None:
        """Adds tasks to the graph. Whatever waits for this task then waits for those too."""
        self._scheduler._expand(self.task, tasks)

    def take_more_slots(self) -> None:
        """Takes as many slots as its group may have and are free now."""
        self._scheduler._lend_slots(self)

    def predecessors(self) -> list[tuple[Task, Outcome]]:
        """The tasks that it waited for, those that were added on the way included."""
        return self._scheduler._predecessors(self.task)


class _GroupState:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.running = 0
        self.ready: list[_Rank] = []
        self.slots = 0
        """How many it has: in use, idle or closing."""
        self.idle: list[Slot] = []
        self.expanding: set[str] = set()
        """Running tasks that have added tasks. Idle slots are kept for what else they may add."""


class Scheduler:
    def __init__(
        self,
        graph: Graph,
        budget: Budget,
        cancellation: Cancellation,
        slot_locks: Path,
        execute: Callable[[Job], Outcome],
        estimate: Callable[[Task], float] = lambda task: 0.0,
        on_blocked: Callable[[Task, str], None] = lambda task, cause: None,
    ) -> None:
        """`execute` runs a task, and `estimate` says how many seconds that should take.

        `on_blocked` is told of a task that will not run, and of the first that it needed which did not pass.
        """
        self.graph = graph
        self.outcomes: dict[str, Outcome] = {}
        self._budget = budget
        self._cancellation = cancellation
        self._slot_locks = slot_locks
        self._execute = execute
        self._estimate = estimate
        self._on_blocked = on_blocked
        self._changed = threading.Condition()
        self._successors: dict[str, list[str]] = defaultdict(list)
        self._added: dict[str, list[str]] = defaultdict(list)
        """By task, the tasks that it has added."""
        self._parents: dict[str, str] = {}
        self._unmet: Counter[str] = Counter()
        self._paths: dict[str, float] = {}
        self._places: dict[str, int] = {}
        self._groups: dict[str, _GroupState] = {}
        self._open: list[_GroupState] = []
        self._unopened: list[tuple[_Rank, _GroupState]] = []
        self._foreground: list[_Rank] = []
        self._background: list[_Rank] = []
        self._until: str | None = None
        tasks = list(graph)
        self._link(tasks)
        for task in reversed(graph.in_order()):
            self._measure_path(task)
        self._release(task for task in tasks if not self._unmet[task.id])

    def run(self, until: str | None = None) -> None:
        """Runs the graph; or returns as soon as the task `until` has ended, while others may go on.

        If a task raises, the others are cancelled, and its error is raised here once they have ended.
        """
        with self._changed:
            self._until = until
            work = self._dispatch()
        while True:
            self._spawn(work)
            with self._changed:
                while not (self._foreground or self._may_return()):
                    self._changed.wait(_SIGNAL_SECONDS)
                if self._may_return():
                    break
                task = self.graph[heapq.heappop(self._foreground)[-1]]
            work = self._perform(Job(self, task, []))
        if self._cancellation.fault:
            raise self._cancellation.fault

    def cancel(self, reason: BaseException) -> None:
        """Stops whatever `run(until)` has left running, and waits for the tasks that clean up."""
        if len(self.outcomes) < len(self._places):
            self._cancellation.abort(reason)
            with suppress(type(reason)):
                self.run()

    def _may_return(self) -> bool:
        has_reached = self._until in self.outcomes and not self._cancellation.fault
        return has_reached or len(self.outcomes) == len(self._places)

    # Running tasks. These methods are called without the lock.

    def _spawn(self, work: list[_Work]) -> None:
        for first in work:
            threading.Thread(target=self._keep_working, args=(first,), daemon=True).start()

    def _keep_working(self, first: _Work) -> None:
        """A thread goes on with what it has made ready, since starting one for each task would cost more."""
        work = [first]
        while work:
            self._spawn(work[1:])
            work = work[0]()

    def _perform(self, job: Job) -> list[_Work]:
        task, outcome = job.task, self._outcome_of(job)
        with self._changed:
            if group := task.resources.group:
                state = self._groups[group.id]
                state.running -= 1
                state.idle += job.slots
                state.expanding.discard(task.id)
            self._release(self._end(task, outcome))
            return self._dispatch()

    def _outcome_of(self, job: Job) -> Outcome:
        task, cancellation = job.task, self._cancellation
        group = task.resources.group
        if not task.always and (cancellation.starts_nothing(group.id) if group else cancellation.is_stopping):
            return CANCELLED
        log.debug("starting %s", task.id)
        try:
            if group or task.resources.background or task.always:
                return self._execute(job)
            with cancellation.signals.raising():
                return self._execute(job)
        except Interrupted:
            return CANCELLED
        except BaseException as error:
            cancellation.abort(error)
            return FAILED

    def _close_slot(self, state: _GroupState, slot: Slot) -> list[_Work]:
        try:
            slot.cleanup.close()
        except BaseException as error:
            self._cancellation.abort(error)
        with self._changed:
            state.slots -= 1
            return self._dispatch()

    def _expand(self, parent: Task, tasks: Iterable[Task]) -> None:
        added = list(tasks)
        with self._changed:
            successors = [id for id in self._successors[parent.id] if self._parents.get(id) != parent.id]
            for task in added:
                self.graph.add(task)
                self._successors[task.id] += successors
                self._parents[task.id] = parent.id
            self._unmet.update(dict.fromkeys(successors, len(added)))
            self._link(added)
            self._added[parent.id] += (task.id for task in added)
            for task in reversed(added):
                self._measure_path(task)
            if group := parent.resources.group:
                self._groups[group.id].expanding.add(parent.id)
            self._release([task for task in added if not self._unmet[task.id]])
            work = self._dispatch()
        self._spawn(work)

    def _lend_slots(self, job: Job) -> None:
        assert job.task.resources.group
        with self._changed:
            while slot := self._take_slot(self._groups[job.task.resources.group.id]):
                job.slots.append(slot)

    def _predecessors(self, task: Task) -> list[tuple[Task, Outcome]]:
        with self._changed:
            return [(self.graph[id], self.outcomes[id]) for id in self._with_added(task, task.predecessors)]

    # The state of the graph. These methods are called with the lock.

    def _link(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._places[task.id] = len(self._places)
            if (group := task.resources.group) and group.id not in self._groups:
                self._groups[group.id] = _GroupState(group)
            for id in task.predecessors:
                if id not in self.outcomes:
                    self._successors[id].append(task.id)
                    self._unmet[task.id] += 1

    def _with_added(self, task: Task, predecessors: Iterable[str]) -> list[str]:
        """These predecessors of a task, and the tasks that they added. It waits for none of its own siblings."""
        ids = list(predecessors)
        for id in ids:
            if id != self._parents.get(task.id):
                ids += self._added.get(id, ())
        return ids

    def _measure_path(self, task: Task) -> None:
        rest = max((self._paths[id] for id in self._successors[task.id]), default=0.0)
        self._paths[task.id] = self._estimate(task) + rest

    def _release(self, tasks: Iterable[Task]) -> None:
        """Queues tasks whose predecessors have all ended, or blocks them."""
        due = list(tasks)
        while due:
            task = due.pop()
            if cause := next((id for id in self._with_added(task, task.needs) if not self.outcomes[id].passed), None):
                try:
                    self._on_blocked(task, cause)
                except Exception as error:
                    self._cancellation.abort(error)
                due += self._end(task, BLOCKED)
                continue
            rank = (task.tier, -self._paths[task.id], self._places[task.id], task.id)
            if group := task.resources.group:
                state = self._groups[group.id]
                if not state.ready and state not in self._open:
                    insort(self._unopened, (rank, state), key=lambda waiting: waiting[0])
                heapq.heappush(state.ready, rank)
            else:
                heapq.heappush(self._background if task.resources.background else self._foreground, rank)

    def _end(self, task: Task, outcome: Outcome) -> list[Task]:
        """Returns the tasks that waited for nothing else."""
        log.debug("%s: %s", task.id, outcome.status)
        self.outcomes[task.id] = outcome
        successors = self._successors[task.id]
        self._unmet.subtract(successors)
        return [self.graph[id] for id in successors if not self._unmet[id]]

    def _dispatch(self) -> list[_Work]:
        """Gives resources to whatever can start now. A new group goes before another worker for an open one."""
        work: list[_Work] = []
        while self._background:
            work.append(partial(self._perform, Job(self, self.graph[heapq.heappop(self._background)[-1]], [])))
        for state in self._open:
            work += self._close_idle_slots(state)
        self._open = [state for state in self._open if state.running or state.ready or state.slots]
        self._open_groups()
        for state in sorted((state for state in self._open if state.ready), key=lambda state: state.ready[0]):
            work += self._start_ready(state)
            work += self._close_idle_slots(state)
        if self._foreground or self._may_return():
            self._changed.notify()
        return work

    def _open_groups(self) -> None:
        place = 0
        while place < len(self._unopened) and len(self._open) < self._budget.batches and self._has_free_slot():
            state = self._unopened[place][1]
            if all(state.group.locks.isdisjoint(other.group.locks) for other in self._open):
                self._open.append(self._unopened.pop(place)[1])
            else:
                place += 1

    def _start_ready(self, state: _GroupState) -> list[_Work]:
        """A task without a worker waits until its group's workers are gone, so that it can account for them."""
        work: list[_Work] = []
        while state.ready:
            task = self.graph[state.ready[0][-1]]
            slot = self._take_slot(state) if task.resources.worker else None
            if slot is None and (task.resources.worker or state.slots):
                break
            heapq.heappop(state.ready)
            state.running += 1
            work.append(partial(self._perform, Job(self, task, [slot] if slot else [])))
        return work

    def _take_slot(self, state: _GroupState) -> Slot | None:
        if state.idle:
            return state.idle.pop()
        most = self._budget.workers if state.group.parallel else 1
        if state.slots and (state.slots >= most or not self._has_free_slot()):
            return None
        state.slots += 1
        return Slot(self._slot_locks)

    def _has_free_slot(self) -> bool:
        return sum(max(1, state.slots) for state in self._open) < self._budget.slots

    def _close_idle_slots(self, state: _GroupState) -> list[_Work]:
        is_wanted = state.expanding or (state.ready and self.graph[state.ready[0][-1]].resources.worker)
        if is_wanted or not state.idle:
            return []
        used = [slot for slot in state.idle if slot.is_used]
        state.slots -= len(state.idle) - len(used)
        state.idle.clear()
        return [partial(self._close_slot, state, slot) for slot in used]
