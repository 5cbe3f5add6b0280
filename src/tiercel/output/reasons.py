"""What `tiercel why` prints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tiercel.output.terminal import Terminal
from tiercel.tasks.pytest import SURVEY
from tiercel.words import plural

_MOST_NAMED = 10


class PieceReason(Struct):
    name: str
    reused: bool
    reason: str | None
    """Why no stored pass holds."""
    unstored: str | None
    """Why its last run was not stored."""
    seconds: float


class ProjectReasons(Struct):
    id: str
    note: str | None
    """Why there is nothing to say of its pieces."""
    pieces: list[PieceReason] = []


def show_reasons(terminal: Terminal, projects: Sequence[ProjectReasons], *, every: bool) -> None:
    terminal.write(line for project in projects for line in _lines(terminal, project, every))
    pieces = [piece for project in projects for piece in project.pieces if piece.name != SURVEY]
    due = [piece for piece in pieces if not piece.reused]
    parts = [f"{len(pieces) - len(due)} of {plural(len(pieces), 'known piece')} would be reused"]
    if seconds := sum(piece.seconds for piece in due):
        parts.append(f"the others last took {seconds:.1f} s")
    terminal.write(["", "; ".join(parts)])


def _lines(terminal: Terminal, project: ProjectReasons, every: bool) -> Iterator[str]:
    row = terminal.row
    yield row("Project", project.id + (f": {project.note}" if project.note else ""))
    groups: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for piece in project.pieces:
        if not piece.reused:
            groups[piece.reason, piece.unstored].append(
                "the search for its test files" if piece.name == SURVEY else piece.name
            )
    for (reason, unstored), names in groups.items():
        yield from (row("Run", name, "yellow") for name in (names if every else names[:_MOST_NAMED]))
        if not every and len(names) > _MOST_NAMED:
            yield row("Run", f"and {len(names) - _MOST_NAMED} more (-v names them)", "yellow")
        if reason:
            yield row("because", reason, "dim")
        if unstored:
            whose = "its last run was not stored" if len(names) == 1 else "of each, the last run was not stored"
            yield row("not stored", unstored, "dim") if reason else row("because", f"{whose}: {unstored}", "dim")
    reused = [piece.name for piece in project.pieces if piece.reused and piece.name != SURVEY]
    if reused:
        yield from (row("Reuse", name, "green") for name in (reused if every else [plural(len(reused), "piece")]))
