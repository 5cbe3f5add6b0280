"""Which tasks a change reaches, and so which projects. A task whose inputs are not known is reached by any change.

A pass that holds for the files as they are now shows what the task reads. If it read nothing that changed, it would
have read and written the same before the change. A pass for other files proves nothing, so none is consulted.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property

from msgspec import Struct

from tiercel import git
from tiercel.agent import log
from tiercel.changes.impact import Affected, Impact, environment_inputs
from tiercel.changes.tool_files import is_tool_path
from tiercel.config.lock_files import pins_environments
from tiercel.config.model import CommandTask
from tiercel.config.paths import glob_matcher
from tiercel.tree import above

_DECLARE_PACKAGES = ("pyproject.toml", "setup.py", "setup.cfg")


class Reads(Struct, frozen=True):
    """The paths in the workspace that a task depends on, relative to it, under their own names and those of links."""

    files: frozenset[str] = frozenset()
    """Those whose content counts."""
    probed: frozenset[str] = frozenset()
    """Those of which it only counts what is there, or that nothing is."""
    listed: frozenset[str] = frozenset()


ReadsOf = Callable[[CommandTask], Reads | None]
"""Gives None where that is not known."""


class TaskImpact:
    """Follows one set of changed paths through some tasks."""

    def __init__(
        self,
        impact: Impact,
        names: Collection[str],
        tasks: Sequence[CommandTask],
        reads_of: ReadsOf,
        was_there: Callable[[str], bool],
        *,
        has_tests: bool,
    ) -> None:
        """`tasks` are each after those that it needs. `was_there` tells whether a path existed before the change.

        Unless the run `has_tests`, no import is scanned for the users of the tasks' outputs.
        """
        self._impact, self._workspace = impact, impact.owners.workspace
        self._names, self._tasks, self._reads_of, self._was_there = set(names), tasks, reads_of, was_there
        self._has_tests = has_tests
        self._is_reached = cache(self._find_reached)

    def widened(self, found: Affected) -> Affected:
        """With the tasks that the change or `found` reaches, the projects that need them, and their outputs' users."""
        projects, reached = self._workspace.projects, set(found.tasks)
        for task in (task for task in self._tasks if task.id not in found.tasks):
            follows = any(id in reached or (id in projects and found.holds(projects[id])) for id in task.needs)
            if follows or (task.commands and self._is_reached(task.id)):
                reached.add(task.id)
        for path in (path for id in reached - found.tasks for path in self._workspace.tasks[id].outputs):
            if self._has_tests and not found.everything:
                found |= self._impact.of_path(self._impact.owners.name(path), is_generated=True)
        needing = frozenset(id for id, project in projects.items() if not reached.isdisjoint(project.needs))
        return found | Affected(projects=needing, tasks=frozenset(reached))

    def _find_reached(self, id: str) -> bool:
        if why := self._why_reached(self._workspace.tasks[id]):
            log.debug("%s is reached: %s", id, why)
        return bool(why)

    def _why_reached(self, task: CommandTask) -> str | None:
        if "pyproject.toml" in self._names or self._has_link_or_submodule:
            return "the configuration, a link or a submodule changed"
        if task.id in self._producers:
            return "one of its outputs changed"
        if task.inputs and any(map(glob_matcher(task.inputs), self._names)):
            return "its `inputs` name a changed path"
        if task.has_virtualenv and self._reaches_virtualenv(task):
            return "what its virtualenv is made from changed"
        if (reads := self._reads_of(task)) is None:
            return "what it reads now is not known"
        ways = {top for name in (*reads.files, *reads.probed, *reads.listed) for top in above(name)}
        if not self._names.isdisjoint((*reads.files, *reads.probed, *ways)):  # one on the way may have been a link
            return "it reads a changed path"
        if task.cache == "inputs":
            return None
        if self._is_outside:
            return "a path outside the workspace changed"
        if self._came_or_went & (reads.files | reads.probed) or self._folders & reads.listed:
            return "a path came or went where it looks"
        if self._domains and any(map(self._may_be_built_from_a_change, reads.files)):
            return "it reads a file that git ignores, in a domain that changed"
        return None

    def _reaches_virtualenv(self, task: CommandTask) -> bool:
        names = (name.rpartition("/")[2] for name in self._names)
        if task.env.install == "wheel" or any(name in _DECLARE_PACKAGES or pins_environments(name) for name in names):
            return True
        return any(map(glob_matcher(environment_inputs(self._workspace, task.env)), self._names))

    def _may_be_built_from_a_change(self, name: str) -> bool:
        """Such as a compiled extension or what lies in `node_modules`, whose sources the task never opens."""
        if self._domains.isdisjoint(self._impact.owners.of(name).domains) or name in self._known_to_git:
            return False
        path = self._workspace.root / name
        return path.is_file() and not (is_tool_path(name) or self._workspace.producer_of(path))

    @cached_property
    def _has_link_or_submodule(self) -> bool:
        """Either changes what other names lead to."""
        paths = (self._workspace.root / name for name in self._names)
        return any(os.path.islink(path) or os.path.lexists(path / ".git") for path in paths)

    @cached_property
    def _is_outside(self) -> bool:
        return any(name.startswith("../") for name in self._names)

    @cached_property
    def _producers(self) -> set[str]:
        producers = (self._workspace.producer_of(self._workspace.root / name) for name in self._names)
        return {task.id for task in producers if task}

    @cached_property
    def _came_or_went(self) -> set[str]:
        """The files that were added or removed, and the folders that came or went with them."""
        root, tops = self._workspace.root, {top for name in self._names for top in (name, *above(name))} - {""}
        found = {top for top in tops if not (os.path.lexists(root / top) and self._was_there(top))}
        return found | {name for name in self._names if os.path.isdir(root / name)}  # in the place of a file

    @cached_property
    def _folders(self) -> set[str]:
        return {name.rpartition("/")[0] or "." for name in self._came_or_went}

    @cached_property
    def _domains(self) -> set[str]:
        return {domain for name in self._names for domain in self._impact.owners.of(name).domains}

    @cached_property
    def _known_to_git(self) -> set[str]:
        return set(git.files(self._workspace.root, "--cached", "--others", "--exclude-standard") or ())
