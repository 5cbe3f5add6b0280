"""`tune`: chooses the projects, tunes them, writes the plan, and says what it found."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from difflib import unified_diff
from itertools import islice
from pathlib import Path

from tiercel.config.footprints import AUTO
from tiercel.config.model import Project, Workspace
from tiercel.errors import TiercelError, explained
from tiercel.graph.load import load
from tiercel.graph.plan import Plan, plan
from tiercel.init.edits import applied
from tiercel.output.terminal import Terminal, plain
from tiercel.tasks.grouping import FEW_FILES
from tiercel.tree import relative
from tiercel.tune import balance
from tiercel.tune.division import Division
from tiercel.tune.progress import Steps
from tiercel.tune.table import TableEditor
from tiercel.tune.trials import Trials
from tiercel.tune.tuner import Tuner
from tiercel.words import plural, some

_LEVELS = ("unit", "contract")


def tune(start: Path, selectors: Sequence[str] = (), *, dry_run: bool = False) -> int:
    """Returns the exit code: 1 if no project could be tuned."""
    terminal, workspace = Terminal(sys.stdout), load(start)
    planned = plan(workspace, selectors or ["all"], start)
    projects = _choose(planned, terminal, is_stated=bool(selectors))
    terminal.say("Tuning", some([project.id for project in projects], 5))
    trials = Trials(planned, workspace.config.footprint or AUTO, steps := Steps(terminal))
    tuner = Tuner(planned, projects, trials, steps)
    tuner.tune()
    if not tuner.divisions:
        return 1
    finest = [id for id, division in tuner.divisions.items() if division == Division()]
    if len(finest) > 1:
        terminal.say("Plan", f"{some(finest)} have a session for each file, side by side")
    for id, division in tuner.divisions.items():
        if id not in finest or len(finest) == 1:
            _show_division(terminal, tuner, id, division)
    for id, (_, cause) in tuner.draft.moved.items():
        terminal.say("Later", f"{id} runs after the other projects of its order: {cause}")
    if tuner.draft.in_turn:
        terminal.say("Projects", f"run one at a time: {tuner.draft.in_turn}")
    _write(terminal, workspace, tuner, start, dry_run=dry_run)
    _show_gain(terminal, tuner, trials.budget.slots)
    if (own := workspace.config.footprint) not in (None, AUTO):
        terminal.say("Kept", f'footprint = "{own}". The gain is that of "{AUTO}".')
    elif own is None and (unproven := _unproven(workspace, tuner)):
        terminal.say(
            "Kept", f'the footprint, since "{AUTO}" would also spread {some(unproven)}. Tune that too.', "yellow"
        )
    return 0


def _choose(planned: Plan, terminal: Terminal, *, is_stated: bool) -> list[Project]:
    """Of a project with several cells, the first stands for all."""
    if any(batch.project.implicit for batch in planned.batches):
        raise TiercelError("The configuration has no project to write a plan for. Run `tiercel init --tune`.")
    if planned.narrowed:
        raise TiercelError("tune tries whole projects. Name a project or a domain, not a file or a test.")
    chosen: dict[str, Project] = {}
    for project in (batch.project for batch in planned.batches):
        if project.runs_pytest and project.paths and not project.skipped and (is_stated or project.level in _LEVELS):
            if project.requires or project.sweep:
                terminal.say("Not tuned", f"{project.id} requires a service, whose state no trial can see", "yellow")
            else:
                chosen.setdefault(project.name, project)
    if not chosen:
        advice = "" if is_stated else " It tries unit and contract projects, unless you name others."
        raise TiercelError(f'"{planned.label}" has no project to tune.{advice}')
    return list(chosen.values())


def _unproven(workspace: Workspace, tuner: Tuner) -> list[str]:
    """The projects that are parallel only by default, and were not shown to bear it."""
    results, sections = tuner.reference.results, workspace.config.projects
    empty = (id for id, result in results.items() if result.status in ("passed", "skipped") and not any(result.cases))
    known = {workspace.projects[id].name for id in (*tuner.divisions, *empty)}
    known |= {name for name, section in sections.items() if section.parallel}
    projects = (project for project in workspace.projects.values() if project.runs_pytest and not project.skipped)
    return sorted({project.name for project in projects if project.parallel} - known)


def _show_division(terminal: Terminal, tuner: Tuner, id: str, division: Division) -> None:
    if division.isolation == "project":
        spread = ", which pytest-xdist spreads" if division.parallel else ""
        terminal.say("Plan", f"{id} runs as one session{spread}: {division.cause}")
        return
    files = len(set[str]().union(*(session.files for session in tuner.final.sessions[id])))
    way = "" if division.parallel else f", one after another: {division.cause}"
    terminal.say("Plan", f"{id} has {plural(files, 'file')} in {plural(len(tuner.final.sessions[id]), 'session')}{way}")
    for tie in (tie for tie in division.ties if tie.cause):
        terminal.say("Together", f"{some(sorted(tie.files), 5)}: {tie.cause}")
    for file, starts in division.split.items():
        terminal.say("Split", f"{file}, into {len(starts) + 1} parts")
    if division.max_groups != "none":
        terminal.say("Grouped", f"short files, since a process for each takes over {balance.CPU_BOUND} times the CPU")


def _write(terminal: Terminal, workspace: Workspace, tuner: Tuner, start: Path, *, dry_run: bool) -> None:
    with explained():
        editor = TableEditor(workspace.root / "pyproject.toml")
        for id, division in tuner.divisions.items():
            pieces = tuner.final.results[id].pieces
            is_costly = sum(len(piece.names) for piece in pieces) > FEW_FILES or any(piece.unforked for piece in pieces)
            editor.set_division(workspace.projects[id], division, groups_by_itself=is_costly)
        for id, (order, cause) in tuner.draft.moved.items():
            editor.set_order(workspace.projects[id], order, cause)
        if tuner.final is not tuner.reference:
            name = None if workspace.config.footprint or _unproven(workspace, tuner) else AUTO
            editor.set_footprint(name, worker_memory=tuner.worker_memory, in_turn=tuner.draft.in_turn)
        edit = editor.edit()
        if edit.content == edit.path.read_bytes():
            terminal.say("Unchanged", "the configuration has this plan already", "green")
            return
        if not dry_run:
            with applied([edit]):
                load(workspace.root)
    if dry_run:
        before, after = (text.decode().splitlines() for text in (edit.path.read_bytes(), edit.content))
        terminal.say("Would write", f"to {relative(edit.path, start)}:", "green")
        terminal.write(
            f"{'':12}{plain(line)}".rstrip() for line in islice(unified_diff(before, after, lineterm=""), 2, None)
        )
    else:
        terminal.say("Wrote", f"the plan to {relative(edit.path, start)}; commit it, so that CI has it too", "green")


def _show_gain(terminal: Terminal, tuner: Tuner, workers: int) -> None:
    before, after = tuner.reference, tuner.final
    if after is before:
        terminal.say("Gain", f"none for a run that has to run everything, which takes {before.seconds:.1f} s")
        return
    ratio = before.seconds / after.seconds
    speed = f"{ratio:.1f} times as fast" if ratio >= 1.05 else "no faster"
    cpu = sum(map(after.cpu_seconds, tuner.divisions)) / (sum(map(before.cpu_seconds, tuner.divisions)) or 1.0)
    outcomes = "steady outcomes" if tuner.has_unsteady_tests else "outcomes"
    times = f"{before.seconds:.1f} s before, {after.seconds:.1f} s on {plural(workers, 'worker')}"
    terminal.say("Gain", f"{times}: {speed}, for {cpu:.2f} times the CPU, with the same {outcomes}", "green")
    if over := [id for id in tuner.divisions if balance.is_over_bound(id, before, after, workers)]:
        terminal.say("Warning", f"dividing {some(over)} still takes over {balance.CPU_BOUND} times the CPU", "yellow")
    if lower := [name for name, covered in before.covered.items() if after.covered.get(name, 0) < covered]:
        terminal.say("Coverage", f"is lower in {some(lower)}, by chance or because files no longer share a process")
