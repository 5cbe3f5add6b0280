"""`--list` and `--graph`: the plan, for people, as JSON or as Mermaid."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from itertools import groupby
from typing import Any, TextIO

from tiercel.config.model import TASK, CommandTask
from tiercel.graph.plan import Batch, Plan
from tiercel.graph.task import Graph
from tiercel.output.terminal import Terminal, plain
from tiercel.tree import relative
from tiercel.words import some


def show_plan(
    stream: TextIO, plan: Plan, *, as_json: bool, cases: Mapping[str, list[tuple[int, str]]] | None = None
) -> None:
    """Lists the plan's projects. `cases` holds each one's cases, as numbers and ids."""
    terminal = Terminal(stream)
    # Counted among all projects, so that an index means the same under any selector.
    index = {id: place for place, id in enumerate(plan.workspace.projects, 1)}
    if as_json:
        entries = []
        for batch in plan.batches:
            id = batch.project.id
            entry: dict[str, Any] = {"id": id, "order": batch.project.order, "index": index[id]}
            entry |= {"advisory": True} if batch.project.advisory else {}
            if cases is not None:
                entry["cases"] = [{"id": case, "index": number} for number, case in cases[id]]
            entries.append(entry)
        tasks = [{"name": task.name, "needs": _needs(task)} for task in plan.tasks]
        terminal.write([json.dumps({"projects": entries} | ({"tasks": tasks} if tasks else {}))])
        return
    if plan.tasks:
        table = [("task", "needs", "command"), *(_task_cells(task) for task in plan.tasks)]
        terminal.write([*terminal.table(table, ()), *([""] if plan.batches else [])])
        if not plan.batches:
            return
    rows = [
        (str(index[batch.project.id]), str(batch.project.order), batch.project.id, *_shape(plan, batch))
        for batch in plan.batches
    ]
    heading, *lines = terminal.table([("index", "order", "project", "pieces", "tests"), *rows], {0, 1})
    terminal.write([heading])
    for batch, line in zip(plan.batches, lines, strict=True):
        id = batch.project.id
        numbered = cases[id] if cases else []
        terminal.write([line, *(f"{index[id]:5} {number:<6} {plain(case)}" for number, case in numbered)])


def draw_graph(stream: TextIO, graph: Graph) -> None:
    """A solid arrow is a `needs` edge, and a dotted one an `after` edge. A box holds the tasks of one batch."""
    nodes = {task.id: f"t{number}" for number, task in enumerate(graph, 1)}
    lines = ["flowchart LR"]
    for group, grouped in groupby(graph, lambda task: task.resources.group):
        tasks = list(grouped)
        declared = [f'    {nodes[task.id]}["{task.id}"]' for task in tasks]
        if group and len(tasks) > 1:
            box = f'    subgraph {nodes[tasks[0].id]}box["{group.id}"]'
            declared = [box, *(f"    {line}" for line in declared), "    end"]
        lines += declared
    for task in graph:
        for id in task.predecessors:
            lines.append(f"    {nodes[id]} {'-->' if id in task.needs else '-.->'} {nodes[task.id]}")
    Terminal(stream).write(lines)


def _needs(task: CommandTask) -> list[str]:
    return [id.removeprefix(TASK) for id in task.needs]


def _task_cells(task: CommandTask) -> tuple[str, str, str]:
    return task.name, some(_needs(task)) or "-", plain(shlex.join(task.commands[0])) if task.commands else "-"


def _shape(plan: Plan, batch: Batch) -> tuple[str, str]:
    project, root = batch.project, plan.workspace.root
    if project.check:
        return "skipped" if project.skipped else "check", plain(shlex.join(project.check.command))
    if elsewhere := project.delegate or project.absent:
        return "skipped" if project.skipped else "delegated", plain(elsewhere.cwd)
    pieces = "each file" if project.isolation == "file" else "one, spread" if project.parallel else "one"
    where = batch.targets_in(root) or [relative(path, root) for path in project.paths]
    if project.sweep and not batch.targets:
        pieces, where = (
            f"{pieces} and a sweep" if where else "a sweep",
            where or [f"the routes of {project.sweep.service}"],
        )
    pieces = "skipped" if project.skipped else f"{pieces}, advisory" if project.advisory else pieces
    return pieces, plain(some(where, 1))
