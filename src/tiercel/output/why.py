"""What `tiercel why` prints: which test files would run, and why the cache cannot answer for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tiercel.graph.run_folder import COLLECTION
from tiercel.output.terminal import Terminal
from tiercel.words import plural

_MAX_NAMED = 10


class PieceReason(Struct):
    name: str
    reused: bool
    reason: str | None
    """Why no cached pass is valid."""
    unstored: str | None
    """Why its last run was not cached."""
    seconds: float


class ProjectReasons(Struct):
    id: str
    note: str | None
    """Why there is nothing to say about its test files."""
    pieces: list[PieceReason] = []


class TaskReason(Struct):
    name: str
    reused: bool
    reason: str | None


def show_reasons(
    terminal: Terminal, tasks: Sequence[TaskReason], projects: Sequence[ProjectReasons], *, every: bool
) -> None:
    """With `every`, it names every task and test file, not only the first few."""
    for task in tasks:
        if task.reason:
            terminal.write(
                [terminal.row("Run", f"task {task.name}", "yellow"), terminal.row("because", task.reason, "dim")]
            )
    if reused := [f"task {task.name}" for task in tasks if task.reused]:
        names = reused if every or len(reused) <= _MAX_NAMED else [plural(len(reused), "task")]
        terminal.write(terminal.row("Reuse", name, "green") for name in names)
    if tasks and not projects:
        terminal.write(["", f"{len(reused)} of {plural(len(tasks), 'task')} would be reused"])
        return
    terminal.write(terminal.row(*row) for project in projects for row in _rows(project, every))
    pieces = [piece for project in projects for piece in project.pieces if piece.name != COLLECTION]
    to_run = [piece for piece in pieces if not piece.reused]
    total = f"{len(pieces) - len(to_run)} of {plural(len(pieces), 'known piece')} would be reused"
    if seconds := sum(piece.seconds for piece in to_run):
        total += f"; the others last took {seconds:.1f} s"
    terminal.write(["", total + (", unless those tasks' outputs change" if len(reused) < len(tasks) else "")])


def _rows(project: ProjectReasons, every: bool) -> Iterator[tuple[str, str, str]]:
    """Each row's label, text and colour."""
    yield "Project", f"{project.id}: {project.note}" if project.note else project.id, "cyan"
    by_reason: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for piece in project.pieces:
        if not piece.reused:
            name = "the search for its test files" if piece.name == COLLECTION else piece.name
            by_reason[piece.reason, piece.unstored].append(name)
    for (reason, unstored), names in by_reason.items():
        shown = names if every else names[:_MAX_NAMED]
        yield from (("Run", name, "yellow") for name in shown)
        if len(shown) < len(names):
            yield "Run", f"and {len(names) - len(shown)} more (-v names them)", "yellow"
        if reason:
            yield "because", reason, "dim"
            if unstored:
                yield "not stored", unstored, "dim"
        elif unstored:
            whose = "its last run was not stored" if len(names) == 1 else "of each, the last run was not stored"
            yield "because", f"{whose}: {unstored}", "dim"
    if reused := [piece.name for piece in project.pieces if piece.reused and piece.name != COLLECTION]:
        yield from (("Reuse", name, "green") for name in (reused if every else [plural(len(reused), "piece")]))
