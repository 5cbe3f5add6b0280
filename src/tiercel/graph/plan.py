"""The plan: the projects that the selectors choose, in order. `tasks/graphs.py` turns it into tasks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from msgspec import Struct, structs

from tiercel.config.model import TASK, CommandTask, Project, Workspace, reachable
from tiercel.errors import TiercelError, did_you_mean
from tiercel.graph.cells import without_picks
from tiercel.graph.key import report_key
from tiercel.graph.selectors import NONE, scope, select
from tiercel.tree import relative
from tiercel.words import some

_MOST_NAMED = 5


class TrialSettings(Struct, frozen=True):
    """How `tiercel tune` makes a batch differ from a run's."""

    only: frozenset[str] | None = None
    """The test files that are collected. Unlike targets, they do not change how pytest is started."""
    tested: frozenset[str] = frozenset()
    """If there are any, the other files are only imported."""
    probe: float | None = None
    """For a `Probe`: the seconds that may go into setting up session fixtures again."""
    patience: float | None = None
    """For how many seconds a session may record nothing before it counts as stuck."""


class Batch(Struct, frozen=True):
    """One project in a plan: all of it, or only its `targets`."""

    number: int
    """Its place in this plan, from 1."""
    project: Project
    targets: tuple[str, ...] = ()
    """Absolute paths and node ids, where only part of the project runs."""
    trial: TrialSettings = TrialSettings()

    @property
    def name(self) -> str:
        return f"batch-{self.number:03}"

    def named_files(self) -> list[str] | None:
        """Its test files, if its targets name them all, so that pytest need not be asked."""
        files = list(dict.fromkeys(target.partition("::")[0] for target in self.targets))
        return files if files and all(map(os.path.isfile, files)) else None

    def only_file(self) -> str | None:
        """The one file that its targets are in, if they are."""
        files = self.named_files() or []
        return files[0] if len(files) == 1 else None

    def targets_in(self, root: Path) -> list[str]:
        """The targets as the ids of cases spell them."""
        parts = (target.partition("::") for target in self.targets)
        return [relative(file, root) + colons + case for file, colons, case in parts]


class Plan(Struct, frozen=True):
    """What a command has selected. `key` names its report folder."""

    workspace: Workspace
    selectors: tuple[str, ...]
    cwd: Path
    """What paths among the selectors are relative to."""
    batches: tuple[Batch, ...]
    domains: tuple[str, ...]
    key: str
    whole: bool
    """Whether it holds every test of its domains."""
    stated: bool
    """Whether the selectors were given, and not implied."""
    title: str = ""
    """What to call it, where its selectors were not typed."""
    goals: tuple[str, ...] = ()
    """The ids of the tasks that were asked for themselves, and not only as what a project needs."""

    @property
    def tasks(self) -> list[CommandTask]:
        """Its goals and the tasks that they or its projects need, each after those that it needs."""
        tasks = self.workspace.tasks
        if not tasks:
            return []
        starts = [
            *self.goals,
            *(id for batch in self.batches if not batch.project.skipped for id in batch.project.needs),
        ]
        needed = set(reachable(starts, lambda id: tasks[id].needs if id in tasks else ()))
        return [task for id, task in tasks.items() if id in needed]

    @property
    def stages(self) -> list[list[Batch]]:
        """The batches by order. Each waits for all of the stage before it, and for no other."""
        return [list(stage) for _, stage in groupby(self.batches, lambda batch: batch.project.order)]

    @property
    def label(self) -> str:
        more = f" and {len(self.selectors) - _MOST_NAMED} more" if len(self.selectors) > _MOST_NAMED else ""
        return self.title or " ".join(self.selectors[:_MOST_NAMED]) + more

    @property
    def nothing(self) -> bool:
        """Whether it is the plan for `none`, which runs nothing and passes."""
        return self.key == NONE and not (self.domains or self.goals)

    @property
    def narrowed(self) -> bool:
        return any(batch.targets for batch in self.batches)

    @property
    def folder(self) -> str:
        return relative(self.cwd, self.workspace.root)


def plan(workspace: Workspace, selectors: Sequence[str] = (), cwd: Path | None = None) -> Plan:
    """The plan for these selectors; with none, for the domain that `cwd` is in, or else for `all`."""
    cwd = cwd or workspace.root
    words = (selectors,) if isinstance(selectors, str) else tuple(selectors)
    words = words if without_picks(words) else (scope(workspace, cwd), *words)
    selection = select(workspace, words, cwd)
    if not (selection.everywhere or selection.domains):
        return Plan(workspace, words, cwd, (), (), NONE, False, True)
    selection.whole |= _needed_projects(workspace, (*selection.whole, *selection.targets))
    chosen = selection.whole | selection.targets.keys()
    projects = [project for project in workspace.projects.values() if project.id in chosen]
    batches = tuple(
        Batch(number, project, () if project.id in selection.whole else tuple(selection.targets[project.id]))
        for number, project in enumerate(projects, 1)
    )
    domains = tuple(name for name in workspace.domains if selection.everywhere or name in selection.domains)
    covered = set(domains)
    owed = (project for project in workspace.projects.values() if project.domain in covered and not project.advisory)
    whole = all(project.id in selection.whole for project in owed)
    own = [id for id in chosen if workspace.projects[id].domain in covered]
    key = report_key(workspace, None if selection.everywhere else domains, set(own))
    return Plan(workspace, words, cwd, batches, domains, key, whole, bool(selectors))


def task_plan(workspace: Workspace, names: Sequence[str]) -> Plan:
    """The plan for the tasks of these names, which holds the projects that they need."""
    names = (names,) if isinstance(names, str) else names
    words = tuple(dict.fromkeys(word.strip() for name in names for word in name.split(",")))
    known = list(workspace.config.tasks)
    for word in words or [""]:
        if TASK + word not in workspace.tasks:
            listed = f" Tasks: {some(known, 60)}." if known else " [tool.tiercel.tasks] has none."
            problem = f'"{word}" is not a task.' if word else "Name a task."
            raise TiercelError(problem + (did_you_mean(word, known) or listed))
    goals = tuple(TASK + word for word in words)
    needed = _needed_projects(workspace, goals)
    # A level's name also stands for its areas, and an index does not.
    ids = (
        str(index) if len(workspace.projects_by_name[id]) > 1 else id
        for index, id in enumerate(workspace.projects, 1)
        if id in needed
    )
    return structs.replace(plan(workspace, list(ids) or [NONE]), goals=goals, title=some(words, _MOST_NAMED))


def _needed_projects(workspace: Workspace, ids: Iterable[str]) -> set[str]:
    """The projects that must have passed before any of these projects and tasks can run."""
    runnables = (workspace.tasks.get(id) or workspace.projects[id] for id in ids)
    needs = (id for each in runnables if not (isinstance(each, Project) and each.skipped) for id in each.needs)
    return workspace.projects.keys() & workspace.needed_by(needs)
