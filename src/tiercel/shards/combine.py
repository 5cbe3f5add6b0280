"""Combines what several runs hold of a project into one result, and proves that each test file ran exactly once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import structs

from tiercel.evidence.results import SETTLED, Asked, BatchResult, PieceResult, Status, TaskResult
from tiercel.graph.run_folder import COLLECTION
from tiercel.shards.jobs import listing
from tiercel.shards.runs import StoredRun
from tiercel.words import sentence

_BEST_FIRST: tuple[Status, ...] = (
    "skipped", "passed", "pending", "blocked", "failed", "running", "interrupted", "error", "signaled", "killed",
    "over-budget", "timeout",
)  # fmt: skip


def _severity(result: BatchResult | PieceResult | TaskResult) -> int:
    return _BEST_FIRST.index(result.status)


def of_shards(project: str, holders: Sequence[StoredRun]) -> tuple[BatchResult, list[str]]:
    """Combines the shards of one job. Also returns the flaws: test files that were lost, or that ran twice."""
    results = [run.evidence[project].result for run in holders]
    lists = [(run, listed) for run in holders if (listed := run.evidence[project].listed) is not None]
    # A listing that broke is that shard's own error, and says nothing against the others.
    lists = [(run, listed) for run, listed in lists if listed or run.evidence[project].result.status in SETTLED]
    places = {name: place for place, name in enumerate(dict.fromkeys(name for _, own in lists for name in own))}
    every = [piece for result in results for piece in result.pieces]
    collections = [piece for piece in every if piece.name == COLLECTION]
    pieces = sorted(
        (piece for piece in every if piece.name != COLLECTION), key=lambda piece: places.get(piece.name, -1)
    )
    batch = _combined(results, [max(collections, key=_severity), *pieces] if collections else pieces)

    flaws = [
        f"{sentence(run)} did not find {listing(lacking)} in {project}, as other shards did."
        for run, listed in lists
        if len(listed) < len(places) and (lacking := sorted(places.keys() - set(listed)))
    ]
    flaws += _doubled(project, holders, pieces)
    unrun = sorted(places.keys() - set(_names(pieces)))
    if unrun and batch.status in SETTLED and len(unrun) > batch.unstarted:
        flaws.append(f"No shard ran {listing(unrun)} of {project}.")
    batch.unstarted = max(batch.unstarted, len(unrun))
    if flaws and batch.status in ("passed", "skipped"):
        batch.status = "pending" if unrun else "error"
    return batch, flaws


def _doubled(project: str, holders: Sequence[StoredRun], pieces: list[PieceResult]) -> Iterator[str]:
    if doubled := [name for name, times in Counter(_names(pieces)).items() if times > 1]:
        ran = [str(run) for run in holders if doubled[0] in _names(run.evidence[project].result.pieces)]
        yield f"{listing(doubled)} of {project} ran more than once: in {listing(ran)}."


def _names(pieces: list[PieceResult]) -> list[str]:
    return [name for piece in pieces for name in piece.names]


def of_jobs(results: Sequence[BatchResult]) -> BatchResult:
    """Combines jobs that each ran all or part of the project. A test that ran twice counts once, in the worse job."""
    if len(results) == 1:
        return results[0]
    ranked = sorted(results, key=lambda result: (_severity(result), result.whole), reverse=True)
    if ranked[0].whole:
        batch = _combined(ranked[:1], ranked[0].pieces)
        batch.warnings.append(f"{batch.project} ran in {len(results)} jobs, and counts once.")
        return batch
    seen: set[str] = set()
    pieces = []
    for result in ranked:
        pieces += [
            structs.replace(piece, cases=[case for case in piece.cases if case.id not in seen])
            for piece in result.pieces
        ]
        seen.update(case.id for case in result.cases)
    return _combined(ranked, pieces)


def ran_every_test(results: Sequence[BatchResult]) -> bool:
    """Whether the jobs together ran every test. If each had a filter, the most that any collected is the total."""
    if not all(any(piece.filtered for piece in result.pieces) for result in results):
        return True
    sums = [(len(list(result.cases)), sum(piece.deselected for piece in result.pieces)) for result in results]
    # A job that deselected nothing may have been kept from collecting, as by `--ignore`.
    collected = [ran + deselected for ran, deselected in sums if deselected]
    return bool(collected) and len({case.id for result in results for case in result.cases}) >= max(collected)


def of_replicas(results: Mapping[str, BatchResult]) -> BatchResult:
    """Combines pods that each ran all of the project. Every result counts, and a failure says where it happened."""
    for name, result in results.items():
        for problem in result.every_problem:
            problem.message = f"In {name}: {problem.message}"
        for case in result.cases:
            case.message = f"In {name}: {case.message}" if case.failed else case.message
    return _combined(list(results.values()), [piece for result in results.values() for piece in result.pieces])


def of_tasks(results: Iterable[TaskResult]) -> list[TaskResult]:
    """One result for each task, however many runs had it: the worst, and of passes one that was not reused."""
    worst: dict[str, TaskResult] = {}
    for result in results:
        pair = (worst.get(result.name, result), result)
        worst[result.name] = max(pair, key=lambda each: (_severity(each), not each.cached))
    return list(worst.values())


def _combined(results: Sequence[BatchResult], pieces: list[PieceResult]) -> BatchResult:
    """One result with these pieces and the worst status. Its duration is the sum of theirs."""
    worst = max(results, key=_severity)
    started = min((result.started for result in results if result.started), default=None)
    phases: Counter[str] = Counter()
    for result in results:
        phases.update(result.phases)
    return structs.replace(
        worst,
        started=started,
        ended=started and started + sum(result.seconds for result in results),
        problems=[problem for result in results for problem in result.problems],
        warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
        asked=next((result.asked for result in results if result.asked != Asked()), Asked()),
        pieces=pieces,
        unstarted=sum(result.unstarted for result in results),
        peak_memory_bytes=max(result.peak_memory_bytes or 0 for result in results) or None,
        cpu_seconds=sum(result.cpu_seconds or 0 for result in results) or None,
        phases=dict(phases),
    )
