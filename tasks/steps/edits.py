"""Seeded edits, after each of which a task must give what its bare command gives in a new checkout."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

from tasks.benchmark.commands import environment, run, say, tool
from tasks.steps.projects import UNRELATED, Project, put

_MOST_STANDING = 3
"""More edits at once would nearly always fail the command."""

State = dict[str, tuple[str | None, int]]
"""For each edited file, its version and the number in that."""


def check(project: Project, work: Path, variables: Mapping[str, str], edits: int, seed: int) -> bool:
    root, tally = work / project.name / "edited", Counter[str]()
    project.create(root)
    chance, before = Random(f"{project.name} {seed}"), State()
    for number, state in enumerate(_states(project, chance, edits)):
        for name in before.keys() | state.keys():
            if before.get(name) != state.get(name):
                project.write(root, name, *state.get(name, (project.files[name][0], 100)))
        before = state
        if chance.random() < 0.1:
            _remove_outputs(project, root)
        task = _run_task(root, variables)
        tally["reused" if task["cached"] else task["status"]] += 1
        faults = list(_differences(project, root, state, task, variables))
        if task["status"] == "passed":
            put(root / UNRELATED, f"Plan {number}\n")
            if not (again := _run_task(root, variables))["cached"]:
                faults.append(f"it ran again after an unrelated edit: {again['reason']}")
        for fault in faults:
            say(f"{project.name}, edit {number} of {sorted(state)}: {fault}")
        tally["wrong"] += bool(faults)
    counts = ", ".join(f"{tally[word]} {word}" for word in ("passed", "reused", "failed", "wrong"))
    print(f"{project.name}: {edits} edits; {counts}", flush=True)
    return not tally["wrong"]


def _states(project: Project, chance: Random, edits: int) -> Iterator[State]:
    """The first is the project as it starts. Later ones edit a file, undo an edit, or go back, as a checkout does."""
    names, history = [name for name, versions in project.files.items() if len(versions) > 1], [State()]
    yield history[0]
    for number in range(101, 101 + edits):
        state, luck = dict(history[-1]), chance.random()
        if luck < 0.15:
            state = chance.choice(history[-6:])
        elif state and (luck < 0.3 or len(state) == _MOST_STANDING):
            del state[chance.choice(sorted(state))]
        else:
            name = chance.choice(names)
            state[name] = chance.choice(project.files[name]), number
        history.append(state)
        yield state


def _run_task(root: Path, variables: Mapping[str, str]) -> Any:
    return json.loads(run([tool("tiercel"), "run", "step", "--json"], root, variables, (0, 1)))["tasks"][0]


def _differences(project: Project, root: Path, state: State, task: Any, variables: Mapping[str, str]) -> Iterator[str]:
    project.create(fresh := root.with_name("fresh"))
    for name, version in state.items():
        project.write(fresh, name, *version)
    for folder in (name for name in project.outputs if name.endswith("/")):
        (fresh / folder).mkdir()
    bare = subprocess.run(project.command, cwd=fresh, env=environment(variables), capture_output=True)
    if (task["exit_code"], task["status"]) != (bare.returncode, "failed" if bare.returncode else "passed"):
        yield f"the bare command exits {bare.returncode}, and the task is {task}"
    elif not bare.returncode and (wrong := _outputs(project, root) ^ _outputs(project, fresh)):
        yield f"these outputs differ: {sorted({name for name, *_ in wrong})}"


def _outputs(project: Project, root: Path) -> set[tuple[Path, bytes, bool]]:
    paths = (path for name in project.outputs for path in (root / name, *(root / name).rglob("*")) if path.is_file())
    return {(path.relative_to(root), path.read_bytes(), os.access(path, os.X_OK)) for path in paths}


def _remove_outputs(project: Project, root: Path) -> None:
    for path in (root / name for name in project.outputs):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
