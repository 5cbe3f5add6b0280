"""What a run tells its listeners. They show or store it, and decide nothing."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiercel.evidence.results import BatchResult, Case, PieceResult, TaskResult
from tiercel.graph.budget import Budget
from tiercel.graph.plan import Batch, Plan

NoteKind = Literal["build", "resume", "driver", "reuse", "shard", "warning"]


class RunStarted(Struct, frozen=True):
    plan: Plan
    budget: Budget


class RunPrepared(Struct, frozen=True):
    """The run has its folder. Batches that are not pending stand from the run that is resumed, and have no events."""

    batches: list[BatchResult]


class Note(Struct, frozen=True):
    kind: NoteKind
    text: str


class BatchStarted(Struct, frozen=True):
    batch: Batch
    result: BatchResult


class CasesCollected(Struct, frozen=True):
    """A pytest session has found this many cases, in so many files. Both are negative if it hands them back."""

    batch: Batch
    count: int
    files: int = 1


class PiecesListed(Struct, frozen=True):
    """The batch has this many test files, or 1 if they have one session."""

    batch: Batch
    count: int


class CasesFinished(Struct, frozen=True):
    batch: Batch
    cases: list[Case]


class SessionEnded(Struct, frozen=True):
    """A pytest session has run, and its result counts."""

    batch: Batch
    result: PieceResult
    folder: Path
    """Holds what its processes recorded."""
    workers: int
    has_costly_fixture: bool
    """Whether it needed a session fixture that a run sets up only once for each worker."""


class Undivided(Struct, frozen=True):
    """The batch runs as one session after all. The results of its earlier sessions are dropped."""

    batch: Batch
    reason: str


class BatchFinished(Struct, frozen=True):
    batch: Batch
    result: BatchResult


class TaskStarted(Struct, frozen=True):
    """A task of the configuration has to run, since the cache cannot answer for it."""

    result: TaskResult


class TaskFinished(Struct, frozen=True):
    result: TaskResult


BatchEvent = BatchStarted | PiecesListed | CasesCollected | CasesFinished | SessionEnded | Undivided | BatchFinished
Event = RunStarted | RunPrepared | Note | TaskStarted | TaskFinished | BatchEvent
Listener = Callable[[Event], None]
