"""The result of a run, and its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiercel.config.options import Options
from tiercel.evidence.gate import Gate
from tiercel.evidence.results import BatchResult, Counts, Problem, Status, TaskResult
from tiercel.graph.plan import Plan
from tiercel.ratio import Ratio


class Coverage(Struct, frozen=True):
    key: str
    folder: Path
    statements: Ratio
    branches: Ratio
    files: dict[str, tuple[Ratio, Ratio]]
    """Statements and branches, by path."""
    text: str
    lower_bound: bool
    """Whether a pytest session or a child process left no data, so that more may have run than this shows."""

    @property
    def brief(self) -> str:
        parts = [
            f"{ratio.covered} of {ratio.total} {noun} ({ratio.percent()})" if ratio.total else f"no {noun}"
            for noun, ratio in (("statements", self.statements), ("branches", self.branches))
        ]
        return ", ".join(parts) + ("; a lower bound" if self.lower_bound else "")


class Failure(Struct, frozen=True):
    suite: str | None
    """None for one that belongs to the run as a whole."""
    case: int
    """Its place in its project, from 1; 0 outside any case."""
    id: str | None
    file: str | None
    line: int
    message: str
    detail: str = ""
    output: str = ""
    seconds: float = 0.0


class Result(Struct):
    """The tasks fill it in. The verdict is derived from it, so nothing that shows or stores it can change that."""

    plan: Plan
    options: Options
    folder: Path
    batches: list[BatchResult]
    problems: list[Problem] = []
    merge: Status = "pending"
    coverage: Coverage | None = None
    gates: list[Gate] = []
    printed: list[str] = []
    """Reports that were asked for without a path."""
    signal: int | None = None
    seconds: float = 0.0
    tasks: list[TaskResult] = []

    @property
    def counts(self) -> Counts:
        return Counts.of(case for batch in self.batches for case in batch.cases)

    @property
    def assertions(self) -> int:
        return sum(piece.assertions for batch in self.batches for piece in batch.pieces)

    def advises(self, project: str | None) -> bool:
        """Whether what this project finds blocks nothing."""
        return project is not None and self.plan.workspace.projects[project].advisory

    @property
    def verdict(self) -> Literal["passed", "failed", "interrupted"]:
        if self.signal:
            return "interrupted"
        sound = not self.problems and self.merge in ("passed", "skipped")
        sound = sound and all(task.status == "passed" for task in self.tasks)
        batches = all(
            batch.status in ("passed", "skipped") for batch in self.batches if not self.advises(batch.project)
        )
        return "passed" if sound and batches and not any(gate.blocks for gate in self.gates) else "failed"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else 0 if self.passed else 1

    @property
    def failures(self) -> list[Failure]:
        """What blocked a project comes before that project."""
        batches = [failure for batch in self.batches if batch.status != "blocked" for failure in _failures(batch)]
        blocked = (failure for batch in self.batches if batch.status == "blocked" for failure in _failures(batch))
        return [*batches, *_outside(None, self.problems), *blocked]

    @property
    def missed_gates(self) -> list[Failure]:
        return [
            Failure(None, 0, None, None, 0, f"Gate {gate.name}: {gate.text}.", "\n".join(map(" ".join, gate.notes)))
            for gate in self.gates
            if gate.blocks
        ]


def _failures(batch: BatchResult) -> Iterator[Failure]:
    place = 0
    for case in batch.cases:
        place += case.collected
        if case.failed:
            where = (place if case.collected else 0, case.id, case.file or None, case.line)
            yield Failure(batch.project, *where, case.message, case.detail, case.output, case.seconds)
    yield from _outside(batch.project, batch.every_problem)


def _outside(suite: str | None, problems: list[Problem]) -> Iterator[Failure]:
    return (Failure(suite, 0, None, problem.file or None, 0, problem.message, problem.detail) for problem in problems)
