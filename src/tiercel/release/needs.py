"""The tasks that a deploy needs, and which of their outputs it ships."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tiercel.config.model import CommandTask, Domain, Workspace, reachable
from tiercel.config.paths import glob_matcher
from tiercel.config.tasks import resolve_needs
from tiercel.errors import TiercelError
from tiercel.release.deploys import Withheld
from tiercel.tree import relative, walk, within


class Needs:
    """One deploy's own `needs`, and those of the domains that it ships."""

    def __init__(self, workspace: Workspace, deploy: str) -> None:
        self.workspace = workspace
        self.deploy = deploy
        self.withheld = Withheld(workspace, [deploy])
        tasks = workspace.tasks
        own = resolve_needs(workspace, workspace.config.deploys[deploy].needs, "")
        self._named = set(reachable(own, lambda id: tasks[id].needs if id in tasks and not tasks[id].commands else ()))
        """What it needs by name, or through tasks that only stand for others."""
        # Tests among a domain's needs only come before its own tests.
        of_domains = (id for id in self._of_domains() if id in tasks)
        self._reached = reachable(
            [*own, *of_domains], lambda id: tasks[id].needs if id in tasks and not self._owner(tasks[id]) else ()
        )
        self.tasks = [id for id in self._reached if id in tasks and not self._owner(tasks[id])]
        """Their ids, with those of all that they need, except a withheld product's."""
        self.projects = [id for id in self._reached if id not in tasks]
        """The tests that it or those tasks need."""

    def check(self, *, tests: bool) -> None:
        """Refuses what no build could make. `tests` says whether this one may run any."""
        workspace, deploy = self.workspace, self.deploy
        if self.projects and not tests:
            project = self.projects[0]
            needing = (workspace.tasks[id] for id in self.tasks if project in workspace.needs_of(id))
            through = next((f"the task {task.name}, which needs " for task in needing), "")
            raise TiercelError(
                f"{deploy} needs {through}{project}, and this build runs no test. Build it with --coverage."
            )
        for task in (workspace.tasks[id] for id in self._reached if id in workspace.tasks):
            if (owner := self._owner(task)) and (
                task.id in self._named or any(map(self.is_source, self._outputs(task)))
            ):
                raise TiercelError(
                    f"{deploy} needs the task {task.name}, which belongs to the product {owner}. It withholds that "
                    "product, so it cannot ship what the task makes."
                )

    def runs(self, name: str) -> bool:
        """Whether a path is among the outputs of its tasks."""
        producer = self._producer(name)
        return producer is not None and producer.id in self._ids

    def ships(self, name: str) -> bool:
        """Whether a file that one of its tasks made goes into the artifact."""
        producer = self._producer(name)
        if not (producer and producer.id in self._ids) or self.withheld.owner(name):
            return False
        return producer.id in self._named or name not in self.withheld

    def present_outputs(self, root: Path) -> set[str]:
        """The files that lie in a tree where its tasks write, and would ship if those had made them."""
        tops = (root / name for id in self.tasks for name in self._outputs(self.workspace.tasks[id]))
        paths = (f"{folder}/{name}" for top in tops for folder, _, names in walk(top) for name in names)
        return set(filter(self.ships, (relative(path, root) for path in paths)))

    def distrusts(self, name: str) -> bool:
        return may_be_made_from(self.withheld, self.workspace, name)

    def is_source(self, name: str) -> bool:
        """Whether a path lies among the sources that ship."""
        return name not in self.withheld and within(self.workspace.root / name, self.workspace.sources)

    @cached_property
    def _ids(self) -> set[str]:
        return set(self.tasks)

    def _producer(self, name: str) -> CommandTask | None:
        return self.workspace.producer_of(f"{self.workspace.root}/{name}")

    def _outputs(self, task: CommandTask) -> list[str]:
        return [relative(path, self.workspace.root) for path in task.outputs]

    def _owner(self, task: CommandTask) -> str | None:
        """The withheld product that holds the task's folder, or all its outputs."""
        owners = list(map(self.withheld.owner, self._outputs(task)))
        of_outputs = owners[0] if owners and all(owners) else None
        return self.withheld.owner(relative(task.cwd, self.workspace.root)) or of_outputs

    def _of_domains(self) -> Iterator[str]:
        workspace = self.workspace
        for name, section in workspace.config.domains.items():
            if section.needs and self._ships_domain(workspace.domains[name]):
                yield from resolve_needs(workspace, section.needs, "")

    def _ships_domain(self, domain: Domain) -> bool:
        """By its sources, or by its tests if it has none."""
        tests = (place for project in self.workspace.projects_by_name[domain.name] for place in project.places)
        return any(relative(place, self.workspace.root) not in self.withheld for place in domain.sources or tests)


def may_be_made_from(withheld: Withheld, workspace: Workspace, name: str) -> bool:
    """Whether a file of the workspace is a task's output, and so may hold what is withheld.

    Not if it is empty, or if the task's `inputs` single it out, and so say that someone wrote it.
    """
    root = workspace.root
    if not (withheld and (producer := workspace.producer_of(f"{root}/{name}"))):
        return False
    inside = [text for text in producer.inputs if within(os.path.normpath(root / text), producer.outputs)]
    return not (glob_matcher(inside)(name) or ((root / name).is_file() and not (root / name).stat().st_size))
