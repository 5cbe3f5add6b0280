"""`python -m tiercel.sweep JOB`: checks a service's routes, and reports each check as a test in a record."""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from tiercel.agent import log
from tiercel.agent.plugin.expression import Expression
from tiercel.agent.policy import objection
from tiercel.agent.protocol import Begin, CaseEnd, Collected, End, Outcome
from tiercel.agent.record import Record, clip
from tiercel.errors import did_you_mean
from tiercel.services.settings import SweepJob
from tiercel.sweep.client import Client, fence
from tiercel.sweep.http import RouteChecks
from tiercel.sweep.relations import Relations
from tiercel.sweep.resources import Resources
from tiercel.sweep.responses import Output
from tiercel.sweep.routes import load_routes
from tiercel.sweep.verdicts import Check, Finding, Stuck, Untried

_LONGEST_MESSAGE = 1_000


def main(job: SweepJob) -> int:
    """Returns the exit code."""
    record, began = Record(job.inbox), time.monotonic()
    if os.path.exists(debug_log := log.beside(job.inbox)):
        log.write_to(debug_log)
    record.write(_begin(job))
    client, checks, chosen = Client(job.origin, job.sweep, Output(job.logs)), list[Check](), list[Check]()

    def plan() -> None:
        checks.extend(_checks(client, job))
        chosen.extend(_matching(checks, job.grep) if job.grep else checks)

    planning = _attempt("sweep::plan", plan, client, job)
    if failed := planning["outcome"] != "passed":
        record.write({**planning, "event": "uncollected", "outcome": "error"})
    record.write(_collected(chosen, deselected=len(checks) - len(chosen), filtered=bool(job.grep)))
    planned = time.monotonic()
    for check in chosen:
        if failed and job.fail_fast:
            break
        record.write({"event": "start", "id": check.id, "worker": ""})
        if {check.id, check.subject}.isdisjoint(job.sweep.skip):
            case = _attempt(check.id, partial(_make, client, check), client, job)
        else:
            case = {"event": "case", "id": check.id, "outcome": "skipped", "message": "the sweep's `skip` lists it"}
        failed |= case["outcome"] in ("failed", "error")
        record.write(case)
    record.write(_end(job, failed=failed, planning=planned - began, checking=time.monotonic() - planned))
    return int(failed)


def _begin(job: SweepJob) -> Begin:
    return Begin(
        event="begin", run=job.run, piece=job.piece, pid=os.getpid(),
        worker="", workers=0, warm_up=0, unforked=None, asked={},
    )  # fmt: skip


def _collected(checks: list[Check], *, deselected: int, filtered: bool) -> Collected:
    return Collected(
        event="collected", ids=[check.id for check in checks], deselected=deselected, filtered=filtered,
        worker="", files={}, fruitful=[], ignored=False, unclaimed=[],
    )  # fmt: skip


def _end(job: SweepJob, *, failed: bool, planning: float, checking: float) -> End:
    return End(
        event="end", exit=int(failed), stopped=failed and job.fail_fast, collection=planning, tests=checking,
        worker="", first_setup=0, copies=[], halted=False, quit=False, assertions=0, warnings=[],
    )  # fmt: skip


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
        from tiercel.sweep.events import EventChecks, load_events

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
    """The checks that `pytest -k` would choose."""
    try:
        expression = Expression(grep)
    except ValueError as error:
        raise Stuck(f'--grep "{grep}" is not a valid expression: {error}.') from None

    def matches(check: Check) -> bool:
        return expression.evaluate(lambda word, _: word.lower() in check.id.lower())

    return list(filter(matches, checks))


def _attempt(id: str, action: Callable[[], object], client: Client, job: SweepJob) -> CaseEnd:
    began = time.monotonic()
    outcome: Outcome = "passed"
    message = detail = ""
    try:
        action()
    except Finding as finding:
        outcome, message, detail = "error" if isinstance(finding, Stuck) else "failed", str(finding), finding.detail
    except Untried as untried:
        forbidden = objection("skipped", str(untried), job.skips, "allow")
        outcome, message = "failed" if forbidden else "skipped", forbidden or str(untried)
    except Exception as error:
        outcome, detail = "error", traceback.format_exc()
        message = f"It could not be checked: {type(error).__name__}: {error}"
    case: CaseEnd = {"event": "case", "id": id, "outcome": outcome, "seconds": round(time.monotonic() - began, 6)}
    if outcome != "passed":
        case["message"], case["detail"] = clip(client.masked(message), _LONGEST_MESSAGE), clip(client.masked(detail))
    return case


if __name__ == "__main__":
    try:
        code = main(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=SweepJob))
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    os._exit(code)  # a Socket.IO client's threads may still be waiting for their server
