"""The one batch executor, which every front end calls."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile

from msgspec import structs

from tiercel.evidence.allowance import Allowance
from tiercel.evidence.ledger import NO_TESTS
from tiercel.evidence.results import BatchResult, PieceResult, Problem, worst
from tiercel.graph import events
from tiercel.graph.plan import Batch
from tiercel.process.context import Context
from tiercel.process.supervisor import Supervisor, has_given_up
from tiercel.processes import signal_name
from tiercel.tasks.not_run import is_unrun, unrun_case
from tiercel.tasks.pytest import SURVEY, Pieces


def run_batches(context: Context, batches: Sequence[Batch], results: Mapping[str, BatchResult]) -> None:
    """Runs batches of one order, as many at once as the footprint allows, and fills in their results."""
    waiting = iter(_in_turns(batches))

    def take_turns() -> None:
        try:
            while _goes_on(context):
                if (turn := next(waiting, None)) is None:
                    return
                for batch in takewhile(lambda _: _goes_on(context), turn):
                    with _with_its_services(context, batch) as is_due:
                        if is_due:
                            _run(context, batch, results[batch.project.id])
        except BaseException as error:
            context.fault = context.fault or error

    threads = [threading.Thread(target=take_turns) for _ in range(min(context.budget.batches, len(batches)) - 1)]
    for thread in threads:
        thread.start()
    take_turns()
    for thread in threads:
        thread.join()
    if context.fault:
        raise context.fault


def _in_turns(batches: Sequence[Batch]) -> list[list[Batch]]:
    """Tests that cannot run beside each other cannot run beside themselves in another cell either."""
    turns: dict[str, list[Batch]] = {}
    for batch in batches:
        turns.setdefault(batch.project.id if batch.project.parallel else batch.project.name, []).append(batch)
    return list(turns.values())


def _advising(context: Context) -> Context:
    """For an advisory project: it measures nothing, and its failures stop no other."""
    return structs.replace(context, options=structs.replace(context.options, coverage=False), allowance=Allowance())


def _goes_on(context: Context) -> bool:
    return not (context.signals.count or context.fault or has_given_up(context))


def _with_its_services(context: Context, batch: Batch) -> AbstractContextManager[bool]:
    if context.services and batch.project.requires and not batch.project.skipped:
        return context.services.turn(context, batch.project, lambda: _goes_on(context))
    return nullcontext(True)


def _run(context: Context, batch: Batch, result: BatchResult) -> None:
    project, began = batch.project, time.thread_time()
    with context.slots.take(lambda: _goes_on(context)) as slot:
        if slot is None:
            return
        context.folder.clear(batch.name)
        result.status, result.started = "running", time.time()
        context.emit(events.BatchStarted(batch, result))
        services = context.services if project.requires and not project.skipped else None
        is_served = services is None or services.provide(context, project, result)
        debugging = not context.options.capture and os.isatty(0)
        supervisor = Supervisor(context, context.options.batch_timeout or (None if debugging else project.timeout))
        if services:
            services.guard(project, supervisor)
        if not is_served:
            result.status = "interrupted"  # unless a service is to blame
        elif project.skipped:
            _skip(context, batch, project.skipped, result)
        elif project.delegate:
            from tiercel.tasks.command import run_delegate

            run_delegate(context, batch, project.delegate, supervisor, result, slot)
        elif project.id not in context.environments:
            result.status = "error"  # an advisory one, whose problems say why it has none
        else:
            own = _advising(context) if project.advisory else context
            Pieces(own, batch, supervisor, result).run(slot)
            if project.sweep:
                from tiercel.tasks.sweep import run_sweep

                run_sweep(own, batch, supervisor, result, slot)
        result.ended = time.time()
    if result.status == "running":
        _conclude(context, supervisor, result)
    if services and not (context.signals.count or context.fault):
        services.judge(project, result)
    context.allowance.has_failure |= result.status not in ("passed", "skipped") and not project.advisory
    context.folder.write_result(batch, result)
    context.emit(events.BatchFinished(batch, result))
    keepers = sum(worker.own_cpu_seconds for worker in supervisor.workers)
    context.supervision_cpu += time.thread_time() - began + supervisor.cpu_seconds + keepers


def _skip(context: Context, batch: Batch, why: str, result: BatchResult) -> None:
    context.allowance.expect(1)
    case = context.allowance.admit(unrun_case(batch.project, why))
    result.status = "failed" if case.failed else "skipped"
    result.pieces.append(PieceResult(batch.project.id, result.status, cases=[case]))
    context.emit(events.CasesFinished(batch, [case]))


def _conclude(context: Context, supervisor: Supervisor, result: BatchResult) -> None:
    pieces, stop = result.pieces, supervisor.stop
    cut_short = result.unstarted or any(piece.status in ("interrupted", stop and stop.status) for piece in pieces)
    if context.fault:
        result.status = "interrupted"
    elif cut_short and supervisor.stopping:
        result.status = stop.status if stop else "interrupted"
        told = any(case.outcome == "error" for case in result.cases) or result.every_problem
        if stop and stop.message and not told:
            result.problems.append(Problem(f"{stop.message.rstrip(',')}."))
    else:
        result.status = worst([*(piece.status for piece in pieces), "pending" if result.unstarted else "passed"])

    codes = [piece.exit_code for piece in pieces if piece.status == result.status != "pending"] or [0]
    code = next((code for code in codes if code and code != NO_TESTS), 0)
    result.exit_code, result.signal = (None, signal_name(code)) if code < 0 else (code, None)
    if result.status == "passed" and is_unrun(result):
        result.status = "skipped"
    result.warnings += [f"{file} is a test file, but yields no case." for piece in pieces for file in piece.empty]
    if context.options.capture and (hint := _repeated_set_up(result)):
        result.warnings.append(hint)

    result.peak_memory_bytes = supervisor.peak_memory or None
    if context.options.diagnose:
        result.cpu_seconds = round(sum(worker.cpu_seconds for worker in supervisor.workers), 3)
        phases: Counter[str] = Counter()
        for index, piece in enumerate(pieces):
            names = [
                "collection",
                "tests",
                *(["start-up"] if index == 0 or piece.unforked is not None else []),
            ]
            phases.update({name: piece.phases.get(name, 0.0) for name in names})
        result.phases |= {name: round(phases[name], 3) for name in ("start-up", "collection", "tests")}


def _repeated_set_up(result: BatchResult) -> str | None:
    """Each piece starts a session. Says so when that is where most of the time went."""
    pieces = [piece for piece in result.pieces if piece.phases and piece.name != SURVEY]
    starts = [piece.phases["start-up"] if piece.unforked is not None else 0.0 for piece in pieces]
    repeats = sorted(start + piece.phases["first set-up"] for start, piece in zip(starts, pieces, strict=True))[:-1]
    spent = sum(starts) + sum(piece.phases["collection"] + piece.phases["tests"] for piece in pieces)
    if sum(repeats) < max(2.0, spent / 2):
        return None
    cause = f" (its start-up cannot be shared: {pieces[0].unforked})" if pieces[0].unforked else ""
    return (
        f"{result.project} spent {sum(repeats):.0f} of {spent:.0f} s setting up again for each file{cause}. "
        'With isolation = "project" in the table it would set up once.'
    )
