"""A shard's tasks. In place of a merge, it packs its coverage and seals its evidence for `tiercel merge`."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tiercel import git
from tiercel.config.model import Project
from tiercel.coverage.measured_files import has_coverage, inventories, test_modules, with_also_measured
from tiercel.coverage.packer import Packer
from tiercel.coverage.settings import find_settings
from tiercel.coverage.sources import Tree
from tiercel.errors import EvidenceError
from tiercel.evidence.data import damage
from tiercel.evidence.results import Problem
from tiercel.graph.result import Result
from tiercel.graph.run_folder import SEAL
from tiercel.graph.scheduler import Job
from tiercel.graph.task import PASSED, Outcome
from tiercel.process import variables
from tiercel.shards import checkout, runs
from tiercel.shards.shard import EMPTY
from tiercel.tasks.coverage import add_finished_batches
from tiercel.tasks.run import Keep, Kind, Run
from tiercel.tree import relative, within


class StartPacking(Kind, frozen=True):
    """Notes the shard's commit, Pythons and options, and starts to read its coverage as the sessions end."""

    packing: Packing

    def run(self, run: Run, job: Job) -> Outcome:
        self.packing.start(run)
        run.coverage = self.packing
        add_finished_batches(run)
        return PASSED


class Pack(Kind, frozen=True):
    """Replaces each batch's data files with one that means the same in any checkout."""

    packing: Packing

    def run(self, run: Run, job: Job) -> Outcome:
        return Outcome.of(self.packing.finish(run.result))


def new_packer(run: Run) -> Packer:
    return Packer(
        run.workspace.root, variables.for_helpers(run.workspace, run.options), run.folder.log("merge"), run.store
    )


def find_coverage_settings(run: Run, packer: Packer) -> None:
    """Finds what the tests must measure, in a run that has no merge of its whole plan to do that."""
    settings = find_settings(run.plan, run.options, run.environments, run.store)
    known = inventories(run.plan, settings, run.environments, run.not_sources())
    run.use_coverage_settings(with_also_measured(settings, run.workspace, known, run.not_sources(), packer.surveyed))


class Packing:
    """What the two tasks share."""

    def start(self, run: Run) -> None:
        assert run.shard
        self._run, self._shard, self._is_packed = run, run.shard, False
        run.on_finish.append(self._write_seal)
        run.emit(run.shard.note())
        self._packer = run.cleanup.enter_context(closing(new_packer(run)))
        if run.options.measures and has_coverage(run.plan):
            find_coverage_settings(run, self._packer)
        (run.folder.path / SEAL).unlink(missing_ok=True)  # of the attempt that is resumed
        addopts = variables.inherited(run.options.release).get("PYTEST_ADDOPTS", "")
        self._seal = runs.Seal(
            projects=[batch.project.id for batch in run.shard.whole.batches],
            durations=run.shard.durations.digest,
            addopts=addopts and hashlib.sha256(os.fsencode(addopts)).hexdigest()[:12],
            commit=git.commit_if_known(run.workspace.root),
            pythons={id: checkout.python_version(environment.python) for id, environment in run.environments.items()},
            large=checkout.large_digests(run.workspace, run.snapshot.files),
        )

    def add(self, project: Project, data_files: Sequence[Path], keep: Keep | None = None) -> None:
        if data_files:
            self._packer.add(project.id, self._run.environments[project.id].python, data_files, keep)

    def finish(self, result: Result) -> list[Problem]:
        problems = []
        try:
            if self._run.options.measures:
                self._pack(result)
            result.merge = "skipped"
        except EvidenceError as error:
            problems.append(Problem(str(error)))
            result.merge = "error"
        if result.batches and all(batch.status == "passed" for batch in result.batches) and not result.counts.total:
            result.batches[0].warnings.append(EMPTY)
        self._is_packed = True
        return problems

    def _write_seal(self) -> None:
        """Whatever failed outside the batches is in the seal, so that it fails the merge too."""
        result = self._run.result
        if self._is_packed or (result.problems and not result.signal):
            self._seal.problems = list(result.problems)
            runs.write_seal(result.folder, self._seal)

    def _pack(self, result: Result) -> None:
        folder, packed = self._run.folder, self._packer.finish(self._run.host.cores)
        if edited := self._edited(result):
            raise EvidenceError(
                f"{edited} was changed while the tests ran, so their coverage cannot be trusted. "
                "If they change it themselves, list it under `omit` in coverage.py's settings."
            )
        for planned, batch in zip(self._run.plan.batches, result.batches, strict=True):
            if old := [data for piece in batch.pieces for data in piece.data]:
                if damaged := next(filter(None, (damage(folder.path, data) for data in old)), None):
                    raise EvidenceError(damaged)
                new = folder.write_arcs(planned, runs.SHARD_ARCS, packed[batch.project])
                for piece in batch.pieces:
                    piece.data = [new] if piece is batch.pieces[0] else []
                folder.write_result(planned, batch)
                for path in {data.path for data in old} - {new.path}:
                    (folder.path / path).unlink()

    def _edited(self, result: Result) -> str | None:
        """A changed file that the merge will count."""
        run, workspace, whole = self._run, self._run.workspace, self._shard.whole
        sources = set(workspace.sources)
        names = (name for name in run.snapshot.files if name.endswith(".py") and within(workspace.root / name, sources))
        changed = {workspace.root / name for name in run.snapshot.changed(names)}
        changed -= test_modules(workspace, result.batches) if changed else set()
        if not changed or not has_coverage(self._run.plan):
            return None
        settings = find_settings(whole, run.options, run.environments, run.store)  # other shards' domains count too
        tree = Tree(workspace.root, list(inventories(whole, settings, run.environments, run.not_sources()).values()))
        counted = self._packer.counted(tree, sorted(map(os.path.realpath, changed)))
        return relative(counted[0], tree.workspace) if counted else None
