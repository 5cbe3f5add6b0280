"""`python -m tiercel.sweep JOB`: makes the checks, and writes them to a piece's record as pytest's probe would."""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tiercel.agent.policy import objection
from tiercel.agent.record import Record, clip
from tiercel.errors import did_you_mean
from tiercel.services.job import SweepJob
from tiercel.sweep.client import Client, fence
from tiercel.sweep.document import load_routes
from tiercel.sweep.http import RouteChecks
from tiercel.sweep.output import Output
from tiercel.sweep.relations import Relations
from tiercel.sweep.resources import Resources
from tiercel.sweep.verdicts import Check, Finding, Stuck, Untried

_LONGEST = {"message": 1_000, "detail": 16_000}


def main(job: SweepJob) -> int:
    record, began = Record(job.inbox), time.monotonic()
    record.add(
        "begin", run=job.run, piece=job.piece, worker="", pid=os.getpid(), workers=0, warm_up=0, unforked=None, asked={}
    )
    client, checks, chosen = Client(job.origin, job.sweep, Output(job.logs)), list[Check](), list[Check]()

    def plan() -> None:
        checks.extend(_checks(client, job))
        chosen.extend(_matching(checks, job.grep) if job.grep else checks)

    planned = _outcome(plan, client, job)
    if failed := planned["outcome"] != "passed":
        record.add("uncollected", id="sweep::plan", **planned | {"outcome": "error"})
    record.add(
        "collected",
        worker="",
        ids=[check.id for check in chosen],
        files={},
        fruitful=[],
        deselected=len(checks) - len(chosen),
        ignored=False,
        filtered=bool(job.grep),
        unclaimed=[],
    )
    collected = time.monotonic()
    for check in chosen:
        if failed and job.fail_fast:
            break
        record.add("start", id=check.id, worker="")
        if {check.id, check.subject}.isdisjoint(job.sweep.skip):
            fields = _outcome(partial(_make, client, check), client, job)
        else:
            fields = {"outcome": "skipped", "message": "the sweep's `skip` lists it"}
        failed |= fields["outcome"] in ("failed", "error")
        record.add("case", id=check.id, **fields)
    times = {"collection": collected - began, "tests": time.monotonic() - collected, "first_setup": 0}
    unused = {"copies": [], "halted": False, "quit": False, "assertions": 0, "warnings": []}
    record.add("end", worker="", exit=int(failed), stopped=failed and job.fail_fast, **times, **unused)
    return int(failed)


def _make(client: Client, check: Check) -> None:
    client.reset()
    check.make()


def _checks(client: Client, job: SweepJob) -> list[Check]:
    fence(job.origin)
    sweep = job.sweep
    routes = load_routes(client)
    relations = Relations(routes)
    resources = Resources(client, relations)
    swept = relations.ordered([route for route in routes if route.address != sweep.reset])
    checks = [check for route in swept for check in RouteChecks(client, resources, route)]
    if job.events:
        from tiercel.sweep.described import load_events
        from tiercel.sweep.events import EventChecks

        described = load_events(Path(job.events))
        checks += [check for event in described.events for check in EventChecks(client, described, event)]
    if sweep.login and sweep.public is None and not any(check.name == "auth" for check in checks):
        checks.append(Check("sweep", "auth", _nothing_is_protected))
    subjects = {route.name for route in routes}
    every = subjects | {name for check in checks for name in (check.subject, check.id)}
    for key, names, known in (("skip", sweep.skip, every), ("public", sweep.public or (), subjects)):
        for name in (name for name in names if name not in known):
            raise Stuck(f'sweep.{key} names "{name}", which the sweep does not have.{did_you_mean(name, known)}')
    # With no `reset`, a limit that was made to bite would be in the way of every later check.
    return sorted(checks, key=lambda check: check.name == "rate-limit")


def _nothing_is_protected() -> None:
    raise Untried("the schema protects no route, though the sweep has a `login`; list the open ones in `public`")


def _matching(checks: list[Check], grep: str) -> list[Check]:
    """As `pytest -k` would choose. schemathesis brings pytest with it."""
    from _pytest.mark.expression import Expression

    try:
        expression = Expression.compile(grep)
    except Exception as error:  # its class differs between pytest's versions
        raise Stuck(f'--grep "{grep}" is not a valid expression: {getattr(error, "msg", error)}.') from None
    matches: Any = lambda id: lambda word, **_: word.lower() in id.lower()  # noqa: E731
    return [check for check in checks if expression.evaluate(matches(check.id))]


def _outcome(make: Callable[[], object], client: Client, job: SweepJob) -> dict[str, Any]:
    began = time.monotonic()
    fields = {"outcome": "passed"}
    try:
        make()
    except Finding as finding:
        outcome = "error" if isinstance(finding, Stuck) else "failed"
        fields = {"outcome": outcome, "message": str(finding), "detail": finding.detail}
    except Untried as untried:
        why = objection("skipped", str(untried), job.skips, "allow")
        fields = {"outcome": "failed" if why else "skipped", "message": why or str(untried)}
    except Exception as error:
        message = f"It could not be checked: {type(error).__name__}: {error}"
        fields = {"outcome": "error", "message": message, "detail": traceback.format_exc()}
    fields |= {name: clip(client.masked(fields[name]), most) for name, most in _LONGEST.items() if name in fields}
    return {**fields, "seconds": round(time.monotonic() - began, 6)}


if __name__ == "__main__":
    try:
        code = main(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=SweepJob))
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    os._exit(code)  # a Socket.IO client's threads may still be waiting for their server
