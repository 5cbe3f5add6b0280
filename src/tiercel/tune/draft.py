"""The plan so far: how each project is divided, and which projects must not run side by side."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count

from tiercel.config.model import Workspace
from tiercel.tune.division import Division
from tiercel.tune.trials import Trials


class Draft:
    def __init__(self, workspace: Workspace, trials: Trials) -> None:
        """Later `trials` keep the projects apart as it says."""
        self._workspace = workspace
        self._trials = trials
        self.divisions: dict[str, Division] = {}
        self.in_turn = ""
        """Why all projects have to run one at a time, if so."""
        self.moved: dict[str, tuple[int, str]] = {}
        """The projects that get an order of their own, with the cause."""

    def state(self) -> object:
        """Differs after any change that calls for another trial."""
        return dict(self.divisions), bool(self.in_turn), len(self.moved)

    def run_in_turn(self, cause: str) -> None:
        self.in_turn = self.in_turn or cause
        self._trials.run_projects_in_turn()

    def keep_apart(self, ids: Collection[str], cause: str) -> None:
        """Gives all but one of these projects an order of its own, which holds under every footprint."""
        for id in sorted(ids, key=lambda id: (self._can_move(id), id))[1:]:
            self.move(id, cause)

    def move(self, id: str, cause: str) -> None:
        projects = self._workspace.projects
        if not self._can_move(id):
            self.run_in_turn(cause)
        elif id not in self.moved:
            taken = {*(project.order for project in projects.values()), *self._trials.orders.values()}
            order = self._trials.orders[id] = next(order for order in count(projects[id].order) if order not in taken)
            self.moved[id] = order, cause

    def _can_move(self, id: str) -> bool:
        """Not if anything needs it, and so counts on its order."""
        workspace = self._workspace
        needs = (workspace.needs_of(other) for other in (*workspace.projects, *workspace.tasks))
        return id in self.divisions and not any(id in each for each in needs)
