"""What the cache knows of the files that tasks read and made, for `--changed` and `--watch`. Nothing is run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from tiercel.agent import log
from tiercel.changes.tasks import Reads
from tiercel.config.model import CommandTask, Workspace
from tiercel.config.options import Options
from tiercel.errors import TiercelError
from tiercel.graph.plan import plan
from tiercel.graph.selectors import NONE
from tiercel.tree import real_path

if TYPE_CHECKING:
    from tiercel.runner.why import Explainer


class TaskFiles:
    """It looks at each file only once, so make a new one after anything that may have written."""

    def __init__(self, workspace: Workspace, options: Options) -> None:
        self._workspace = workspace
        self._options = Options(footprint=options.footprint, env=options.env)

    def reads(self, task: CommandTask) -> Reads | None:
        """From its list, if it vouches for one, or else from a pass that holds now. None if there is neither."""
        from tiercel.cache.commands.outputs import OutputError

        if task.cache == "inputs":
            matches = self._explainer.commands.states().matching(task.inputs).values()
            return Reads(self._with_targets(name for names in matches for name in names))
        with log.suppress(OutputError, TiercelError):  # the run will say what is wrong
            own = self._explainer.cache_of(task)
            if not isinstance(own, str) and not isinstance(entry := own.lookup(), str):
                used = defaultdict(dict, entry.inputs)
                files = (*used["read"], *used["stat"], *entry.declared)
                return Reads(*map(self._with_targets, (files, used["probe"], used["list"])))
        return None

    def made(self, task: CommandTask) -> Iterable[str]:
        """The files that are wholly its work."""
        return self._explainer.commands.for_task(task, {}, None).record.files

    def _with_targets(self, names: Iterable[str]) -> frozenset[str]:
        states, own = self._explainer.commands.states(), frozenset(names)
        return own.union(states.name(real_path(states.path(name), self._workspace.root)) for name in own)

    @cached_property
    def _explainer(self) -> Explainer:
        from tiercel.runner.why import Explainer

        return Explainer(plan(self._workspace, [NONE]), self._options)
