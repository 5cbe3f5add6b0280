import random
import signal
import threading
import time

import pytest

from support.workspace import wait_until
from tiercel.evidence.allowance import Allowance
from tiercel.graph.budget import Budget
from tiercel.graph.cancellation import Cancellation, Signals
from tiercel.graph.scheduler import Scheduler
from tiercel.graph.task import FAILED, PASSED, Graph, Group, Resources, Task


@pytest.fixture
def schedule(tmp_path):
    """Makes a scheduler for tasks whose specs are functions of their job."""

    def make(tasks, *, batches=1, workers=1, slots=None, seconds=(), cancellation=None):
        budget = Budget("test", batches, workers, slots or max(batches, workers), None, None, None, 0)
        cancellation = cancellation or Cancellation(Signals(), Allowance())
        estimates = dict(seconds)
        return Scheduler(
            Graph(tasks),
            budget,
            cancellation,
            tmp_path,
            lambda job: job.task.spec(job) or PASSED,
            lambda task: estimates.get(task.id, 0.0),
        )

    return make


def statuses(scheduler):
    scheduler.run()
    return {id: outcome.status for id, outcome in scheduler.outcomes.items()}


def passes(job):
    return PASSED


def fails(job):
    return FAILED


def on_worker(group):
    return Resources(group, worker=True)


def test_what_needs_a_failed_task_is_blocked_and_so_is_what_needs_that(schedule):
    tasks = [Task("a", fails), Task("b", passes, needs=["a"]), Task("c", passes, needs=["b"])]

    assert statuses(schedule(tasks)) == {"a": "failed", "b": "blocked", "c": "blocked"}


def test_what_is_only_after_a_failed_task_runs(schedule):
    assert statuses(schedule([Task("a", fails), Task("b", passes, after=["a"])]))["b"] == "passed"


def test_the_longest_path_starts_first(schedule):
    tasks = [Task("long", passes), Task("short", passes), Task("longer after short", passes, needs=["short"])]

    ended = statuses(schedule(tasks, seconds={"long": 5, "short": 1, "longer after short": 6}))

    assert list(ended) == ["short", "longer after short", "long"]


def test_a_lower_tier_starts_before_a_longer_task(schedule):
    tasks = [Task("long", passes, tier=1), Task("short", passes)]

    assert list(statuses(schedule(tasks, seconds={"long": 5}))) == ["short", "long"]


def test_equal_tasks_start_in_the_graphs_order(schedule):
    tasks = [Task(name, passes, resources=Resources(Group(name))) for name in "cab"]

    assert list(statuses(schedule(tasks))) == ["c", "a", "b"]


def test_what_waits_for_a_task_waits_for_the_tasks_that_it_adds(schedule):
    seen = []
    tasks = [
        Task("collect", lambda job: job.add([Task("file", fails, after=["collect"])])),
        Task("end", lambda job: seen.extend(job.predecessors()), after=["collect"]),
    ]

    schedule(tasks).run()

    assert [(task.id, outcome.status) for task, outcome in seen] == [("collect", "passed"), ("file", "failed")]


def test_what_needs_a_task_is_blocked_if_a_task_that_it_added_fails(schedule):
    tasks = [Task("collect", lambda job: job.add([Task("file", fails)])), Task("ship", passes, needs=["collect"])]

    assert statuses(schedule(tasks))["ship"] == "blocked"


def test_a_slot_passes_from_task_to_task_and_is_closed_before_its_group_ends(schedule):
    group, story = Group("shop"), []

    def test_file(job):
        if (slot := job.slots[0]).worker is None:
            slot.worker = slot.number
            slot.cleanup.callback(story.append, "closed")
        story.append(slot.worker)

    files = [Task(name, test_file, resources=on_worker(group)) for name in "ab"]
    schedule([*files, Task("end", lambda job: story.append("end"), after="ab", resources=Resources(group))]).run()

    assert story == [0, 0, "closed", "end"]


def test_a_worker_that_was_warmed_up_during_collection_gets_a_file(schedule):
    group, warmed, both, slots = Group("shop", parallel=True), threading.Event(), threading.Barrier(2), set()

    def note_slot(job):
        slots.add(job.slots[0])

    def test_file(job):
        note_slot(job)
        both.wait(30)

    def collect(job):
        note_slot(job)
        job.add([Task("warm", lambda job: note_slot(job) or warmed.set(), resources=on_worker(group))])
        warmed.wait(30)
        while "warm" not in scheduler.outcomes:
            time.sleep(0.001)
        job.add(Task(name, test_file, after=["collect"], resources=on_worker(group)) for name in "ab")

    scheduler = schedule([Task("collect", collect, resources=on_worker(group))], workers=8)
    scheduler.run()

    assert len(slots) == 2


def test_an_error_cancels_all_but_cleanup_and_is_raised_at_the_end(schedule):
    tasks = [
        Task("broken", lambda job: 1 / 0),
        Task("next", passes, after=["broken"]),
        Task("cleanup", passes, after=["next"], always=True),
    ]
    scheduler = schedule(tasks)

    with pytest.raises(ZeroDivisionError):
        scheduler.run()

    assert [outcome.status for outcome in scheduler.outcomes.values()] == ["failed", "cancelled", "passed"]


def test_fail_fast_cancels_batches_but_not_the_merge(schedule):
    allowance = Allowance()
    allowance.has_failure = True
    tasks = [Task("test", passes, resources=Resources(Group("shop"))), Task("merge", passes, after=["test"])]

    ended = statuses(schedule(tasks, cancellation=Cancellation(Signals(), allowance, fail_fast=True)))

    assert ended == {"test": "cancelled", "merge": "passed"}


def test_running_until_a_task_leaves_the_main_threads_later_tasks(schedule):
    scheduler = schedule([Task("a", passes), Task("b", passes, after=["a"])])

    scheduler.run(until="a")

    assert list(scheduler.outcomes) == ["a"]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([Task("a", passes, needs=["b"])], "waits for b, which is not in the graph"),
        ([Task("a", passes, needs=["b"]), Task("b", passes, after=["a"])], "cycle"),
        ([Task("a", passes), Task("a", passes)], "two tasks called a"),
    ],
)
def test_a_malformed_graph_is_refused(schedule, tasks, message):
    with pytest.raises(ValueError, match=message):
        schedule(tasks)


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_ends_with_its_edges_and_its_budget_kept(schedule, seed):
    chance = random.Random(seed)
    batches, workers = chance.randint(1, 3), chance.randint(1, 3)
    slots = chance.choice([batches * workers, max(batches, workers)])
    groups = [Group(f"g{n}", chance.random() < 0.6, frozenset(chance.sample("xyz", n % 2))) for n in range(5)]
    running, ran, lock = [], [], threading.Lock()

    def new_task(id, earlier, group):
        outcome, pause, children = chance.choice([PASSED] * 4 + [FAILED]), chance.random() / 1000, []
        resources = Resources(group, worker=bool(group) and chance.random() < 0.7, background=chance.random() < 0.5)
        if "." not in id and chance.random() < 0.2:
            children = [new_task(f"{id}.{n}", [id], group) for n in range(4)]

        def run(job):
            with lock:
                assert all(outcome.passed for task, outcome in job.predecessors() if task.id in job.task.needs)
                running.append(job)
                ran.append(id)
                check_budget()
            job.add(children)
            time.sleep(pause)
            with lock:
                running.remove(job)
            return outcome

        edges = chance.sample(earlier, min(len(earlier), chance.randint(0, 3)))
        return Task(id, run, needs=edges[:1], after=edges[1:], resources=resources)

    def check_budget():
        busy = [job.task.resources.group for job in running if job.task.resources.group]
        numbers = [slot.number for job in running for slot in job.slots]
        locks = [name for group in set(busy) for name in group.locks]
        assert len(set(busy)) <= batches and len(locks) == len(set(locks))
        assert len(set(numbers)) == len(numbers) <= slots
        for group in busy:
            taken = sum(len(job.slots) for job in running if job.task.resources.group == group)
            assert taken <= (workers if group.parallel else 1)

    tasks = []
    for number in range(30):
        tasks.append(new_task(f"t{number}", [task.id for task in tasks], chance.choice([None, *groups])))
    scheduler = schedule(tasks, batches=batches, workers=workers, slots=slots)

    ended = statuses(scheduler)

    assert sorted(ran) == sorted(task.id for task in scheduler.graph if ended[task.id] != "blocked")


def test_a_signal_that_lands_on_another_thread_is_noticed_while_a_task_runs(schedule):
    signals = Signals()

    def signals_itself(job):
        time.sleep(0.1)  # until the main thread waits
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        wait_until(lambda: signals.count, 10)

    task = Task("a", signals_itself, resources=Resources(background=True))
    with signals.handled():
        assert statuses(schedule([task], cancellation=Cancellation(signals, Allowance()))) == {"a": "passed"}
