"""Finds the missing edge: a task or a project that reads the output of a task which it does not need."""

from __future__ import annotations

from collections.abc import Iterable

from tiercel.config.model import CommandTask, Project, Runnable, Workspace
from tiercel.tree import relative


def missing_edge(workspace: Workspace, reader: Runnable, paths: Iterable[str], verb: str = "reads") -> str | None:
    """The error for the first such path. That output may be absent or outdated, so the result would be by chance."""
    needed = None
    for path in paths:
        producer = workspace.producer_of(path)
        if producer and producer.id != reader.id and producer.id not in reader.needs:
            needed = set(workspace.needed_by(reader.needs)) if needed is None else needed
            if producer.id not in needed:
                return _message(workspace, reader, f"{verb} {relative(path, workspace.root)}", producer)
    return None


def _message(workspace: Workspace, reader: Runnable, what: str, producer: CommandTask) -> str:
    whose = f"the needs of the domain {reader.domain}" if isinstance(reader, Project) else "its needs"
    is_cycle = reader.id in workspace.needed_by([producer.id])
    advice = f"That task needs {reader.name}, so leave the file out of what {reader.name} reads."
    advice = advice if is_cycle else f'Add "{producer.name}" to {whose}.'
    return f"{reader.name} {what}, an output of the task {producer.name}, but does not need that task. {advice}"
