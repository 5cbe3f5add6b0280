"""`tiercel merge`: a run whose batches ran elsewhere. From there on it is like any other."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from tiercel import files
from tiercel.changes.reach import Affected, Reach
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import reports_of
from tiercel.environments.pool import Environment
from tiercel.errors import EvidenceError, explained
from tiercel.evidence.results import BatchResult, Problem
from tiercel.graph import events
from tiercel.graph.budget import Budget
from tiercel.graph.plan import Batch
from tiercel.graph.result import Result
from tiercel.output import folders
from tiercel.output.display import ShownRun
from tiercel.output.views import ViewName
from tiercel.shards import durations
from tiercel.shards.code import Checkout
from tiercel.shards.gathering import Gathered, Joined
from tiercel.shards.parts import JOINED
from tiercel.shards.split import by_file, likely_files
from tiercel.tasks.coverage_settings import find_layers
from tiercel.tasks.measured_files import has_coverage
from tiercel.tasks.pytest import SURVEY
from tiercel.tasks.shard import packer_for
from tiercel.words import plural


def join(
    workspace: Workspace,
    named: Sequence[Path],
    options: Options,
    *,
    as_json: bool = False,
    view: ViewName | None = None,
    expect: Sequence[str] = (),
    problems: Sequence[Problem] = (),
    replicas: Mapping[str, Path] | None = None,
) -> Result:
    """Merges run folders, and shows the result. `problems` are failures that only the caller knows of.

    `replicas` are more run folders, by the names of places that each ran the whole selection.
    """
    with explained():
        run = _Joining(
            Gathered(workspace, named, expect, replicas or {}), options, problems, as_json, view or "summary"
        )
    with run:
        return run.finish()


class _Joining(ShownRun):
    _runs_batches = False

    def __init__(
        self, gathered: Gathered, options: Options, problems: Sequence[Problem], as_json: bool, view: ViewName
    ) -> None:
        super().__init__(gathered.plan, gathered.options(options), as_json=as_json, view=view)
        self._gathered = gathered
        self._given = problems
        self._filtered = bool(options.grep or options.pytest_args)
        self._durations_file = durations.path_of(gathered.plan.workspace, options)
        self._durations = durations.read(self._durations_file)

    def _environments(self, budget: Budget, batches: list[BatchResult]) -> dict[str, Environment]:
        """They only analyse sources, so one serves all the projects of a domain that run on its Python."""
        if self._gathered.flaws:
            return {}
        # One that is bound to a platform is the likeliest not to install here.
        projects = sorted((batch.project for batch in self._plan.batches), key=lambda one: bool(one.env.platforms))
        wheels = self._gathered.wheels
        kinds = {
            one.id: (one.id if one.id in wheels else one.domain, one.env.python)
            for one in projects
            if not (one.delegate or one.skipped or one.advisory)
        }
        firsts = {kind: id for id, kind in reversed(kinds.items())}
        wanted = set(firsts.values())
        made = super()._environments(budget, [one for one in batches if one.project in wanted])
        return {id: made[firsts[kind]] for id, kind in kinds.items()}

    def _start_merging(self) -> None:
        """Put off until the runs are known to be whole."""

    def _prepare(self) -> None:
        super()._prepare()
        gathered, context, plan = self._gathered, self._context, self._plan
        self._emit(events.Note("shard", f"joining {plural(len(gathered.folders), 'run')}"))
        record = {"format": 1, "runs": [part.manifest.run for part in gathered.parts]}
        files.write(context.folder.path / JOINED, msgspec.json.encode(record))
        unrelated = [Path(os.path.realpath(path)) for path in (*gathered.folders, self._durations_file)]
        reach = Reach(plan.workspace, context.store)
        gathered.compare(Checkout(plan.workspace, self._code, unrelated, lambda name: reach.of([name]) != Affected()))
        gathered.check_pythons({id: one.python for id, one in context.environments.items()})
        joined = gathered.join(filtered=self._filtered)
        batches = [(batch, joined[batch.project.id]) for batch in plan.batches if batch.project.id in joined]
        self._attempted = set(self._results)
        try:
            if not gathered.flaws:
                self._take_data(batches)
        except EvidenceError as error:
            gathered.flaws.append(str(error))
        for batch, one in batches:
            self._take(batch, one)
        self._result.problems += [*self._given, *map(Problem, gathered.flaws)]
        if self._options.measures and has_coverage(plan):
            if gathered.flaws:
                self._leave_nothing_stale()
            else:
                find_layers(plan, context, self._result.batches)
                super()._start_merging()

    def _take_data(self, batches: list[tuple[Batch, Joined]]) -> None:
        """Copies the coverage into this run, as one portable file for each batch."""
        context, folder = self._context, self._context.folder
        with closing(packer_for(context)) as packer:
            for batch, one in batches:
                id = batch.project.id
                for number, held in enumerate(one.sources if id in context.environments else ()):
                    names = (f"{batch.name}-{number}-{place}{suffix}" for place, (suffix, _) in enumerate(held.data))
                    copies = [folder.scratch / name for name in names]
                    for copy, (_, content) in zip(copies, held.data, strict=True):
                        copy.write_bytes(content)
                    held.data = []
                    if copies:
                        packer.add(id, context.environments[id].python, copies, origin=held.origin)
            packed = packer.finish(context.host.cores)
        for batch, one in batches:
            if one.result.pieces and (arcs := packed.get(batch.project.id)):
                one.result.pieces[0].data = [folder.write_arcs(batch, "joined.arcs", arcs)]

    def _take(self, batch: Batch, joined: Joined) -> None:
        folder, result = self._context.folder, joined.result
        result.order = batch.project.order
        self._result.batches[batch.number - 1] = self._results[batch.project.id] = result
        if log := "".join(held.log for held in joined.sources):
            folder.log(batch.name).write_text(log, encoding="utf-8", errors="backslashreplace")
        if not self._gathered.flaws:  # otherwise it has no coverage, and `--resume` must not build on it
            folder.write_result(batch, result)
        self._emit(events.CasesFinished(batch, list(result.cases)))
        self._emit(events.BatchFinished(batch, result))

    def _leave_nothing_stale(self) -> None:
        folders.remove_shared(self._plan.workspace)
        if reports := reports_of(self._plan, self._options):
            reports.remove_stale()

    def _strays(self) -> list[Problem]:
        return [] if self._gathered.flaws else super()._strays()

    def _conclude(self) -> None:
        if self._gathered.flaws:
            self._result.merge = "error"
            return
        self._record_durations()
        super()._conclude()

    def _record_durations(self) -> None:
        """Only of projects that ran whole: part of a file says nothing of how long the file takes."""
        workspace, recorded = self._plan.workspace, self._durations.milliseconds
        now = {id: pieces for id, pieces in recorded.items() if id in workspace.projects}
        for batch, result in zip(self._plan.batches, self._result.batches, strict=True):
            if result.whole and result.pieces and result.status != "skipped" and not batch.targets:
                # A file that only has a test's name must not weigh on a shard.
                idle = dict.fromkeys(likely_files(workspace, batch) if by_file(batch.project) else (), 0)
                now[result.project] = idle | durations.measured(result, recorded.get(result.project, {}))
                now[result.project].pop(SURVEY, None)
        try:
            if now != recorded:
                durations.write(self._durations_file, durations.Durations(durations.FORMAT, now))
        except OSError as error:
            self._emit(events.Note("warning", f"{self._durations_file} was not updated: {error.strerror}"))
