"""Shows that a difference comes from chance, or from which files share a process.

Only coverage.py can give an excuse: it must itself be seen to give Tiercel's answer for that point.
"""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import count
from typing import Protocol

from tasks.benchmark.points import Comparison, Measured, Point

# For a point that the reference never reached: how many test files to try, and how far above it to look.
_SUSPECTS = 3
_LINES_BACK = 20
_ATTEMPTS = 30


class Witness(Protocol):
    @property
    def whole(self) -> Measured: ...

    def executors(self, point: Point) -> set[str]: ...

    def executed_alone(self, point: Point, test_file: str, attempt: int) -> bool | None: ...


def find(comparison: Comparison, witness: Witness, peers: Sequence[Measured]) -> dict[Point, str]:
    """An excuse for each point that has one, searched until the witness will run nothing more."""
    searches = {point: _lost(point, witness) for point in comparison.lost}
    searches |= {point: _gained(point, witness, peers) for point in comparison.gained}
    return _run(searches)


def find_beside_peers(
    comparison: Comparison, witness: Witness, peers: Sequence[Measured], likely: Callable[[Point], list[str]]
) -> dict[Point, str]:
    """For differences from one of the peer's runs. It needs no whole reference, which can take minutes."""
    differing = [*comparison.lost, *comparison.gained]
    return _run({one: _unsteady(one, one in comparison.gained, witness, peers, likely) for one in differing})


def _unsteady(
    point: Point, executed: bool, witness: Witness, peers: Sequence[Measured], likely: Callable[[Point], list[str]]
) -> Iterator[str | None]:
    """A miss in a file that may never reach the point proves nothing, so that file must go both ways."""
    if any(peer.get(point.file, {}).get(point) == executed for peer in peers):
        yield "the peer's own runs differ on it"
    seen: dict[str, set[bool | None]] = {test_file: set() for test_file in likely(point)}
    for attempt in range(_ATTEMPTS):
        for test_file, answers in seen.items():
            answers.add(answer := witness.executed_alone(point, test_file, attempt))
            if answer is None:
                return
            if executed and answer:
                yield f"coverage.py too executes it in a run of {test_file} alone"
            if answers == {True, False}:
                yield f"under coverage.py it comes and goes between runs of {test_file} alone"
        yield None


def _run(searches: dict[Point, Iterator[str | None]]) -> dict[Point, str]:
    excuses = {}
    # The searches take turns, so that one hopeless point cannot use up the reruns of the others.
    while searches:
        for point, search in list(searches.items()):
            try:
                if excuse := next(search):
                    excuses[point] = excuse
                    del searches[point]
            except StopIteration:
                del searches[point]
    return excuses


def _lost(point: Point, witness: Witness) -> Iterator[str | None]:
    """Every test file that executed the point must be seen to miss it."""
    executors = sorted(witness.executors(point))
    if not executors or "" in executors:
        return
    for test_file in executors:
        for attempt in count():
            executed = witness.executed_alone(point, test_file, attempt)
            if executed is None:
                return
            if not executed:
                break
            yield None
    yield f"coverage.py too misses it in a run of {', '.join(executors)} alone"


def _gained(point: Point, witness: Witness, peers: Sequence[Measured]) -> Iterator[str | None]:
    """Some run must be seen to execute the point."""
    if any(peer.get(point.file, {}).get(point) for peer in peers):
        yield "coverage.py too executes it in a run of the peer"
    suspects = _suspects(point, witness)
    for attempt in count():
        seen = {test_file: witness.executed_alone(point, test_file, attempt) for test_file in suspects}
        for test_file, executed in seen.items():
            if executed:
                yield f"coverage.py too executes it in a run of {test_file} alone"
        if False not in seen.values():
            return
        yield None


def _suspects(point: Point, witness: Witness) -> list[str]:
    """Test files that came nearest to the point, those named like its file first."""
    reached = [
        other
        for other, executed in witness.whole[point.file].items()
        if executed and not other.destination and other.line <= point.line
    ]
    suspects: list[str] = []
    for earlier in sorted(reached, reverse=True)[:_LINES_BACK]:
        new = witness.executors(earlier) - {"", *suspects}
        suspects += sorted(new, key=lambda file: (-SequenceMatcher(None, file, point.file).ratio(), file))
        if len(suspects) >= _SUSPECTS:
            break
    return suspects[:_SUSPECTS]
