"""Shares work among forks of this process, or does it all here where there is no fork."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from typing import TypeVar

from tiercel.agent.analyst.wire import DONE, Refusal, attempt
from tiercel.processes import ending

Result = TypeVar("Result")

_TICKETS = 256


def share(tasks: Sequence[Callable[[], Result]], processes: int) -> list[Result]:
    """The tasks' results. Each process takes the next task when it is free; this one takes the first."""
    if processes < 2 or not hasattr(os, "fork"):
        return [task() for task in tasks]
    tickets, issue = os.pipe()
    os.write(issue, bytes(range(1, min(len(tasks), _TICKETS))))
    os.close(issue)

    def work(ticket: bytes) -> dict[int, Result]:
        done = {}
        while ticket:
            for index in range(ticket[0], len(tasks), _TICKETS):
                done[index] = tasks[index]()
            ticket = os.read(tickets, 1)
        return done

    forks = [_fork(lambda: work(os.read(tickets, 1))) for _ in range(processes - 1)]
    results = work(b"\0")
    os.close(tickets)
    for pid, pipe in forks:
        with open(pipe, "rb") as answer:
            reply = answer.read()
        if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            raise Refusal(f"The coverage merge failed: a process that wrote reports {ending(code)}.")
        kind, value = pickle.loads(reply)
        if kind != DONE:
            raise Refusal(value, kind)
        results.update(value)
    return [results[index] for index in range(len(tasks))]


def _fork(work: Callable[[], object]) -> tuple[int, int]:
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, reading
    code = 1
    try:
        os.close(reading)
        with open(writing, "wb") as answer:
            pickle.dump(attempt(work), answer)
        code = 0
    finally:
        os._exit(code)
