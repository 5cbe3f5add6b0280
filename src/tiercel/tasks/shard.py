"""A run as one shard: it runs its share, and in place of a merge it packs and seals its evidence."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tiercel import files, git
from tiercel.config.model import Project
from tiercel.config.options import Options
from tiercel.coverage.merge import Keep
from tiercel.coverage.packer import Packer
from tiercel.coverage.sources import Tree
from tiercel.errors import EvidenceError, TiercelError
from tiercel.evidence.data import damage
from tiercel.evidence.results import Problem
from tiercel.graph import events
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import SEAL
from tiercel.process import variables
from tiercel.process.context import Context
from tiercel.shards import code, durations, seal
from tiercel.shards.split import split
from tiercel.tasks.coverage_settings import find_layers
from tiercel.tasks.measured_files import has_coverage, inventories, test_modules, widen
from tiercel.tree import relative, within

_EMPTY = "This shard holds no test. The merge needs its run folder all the same."


def packer_for(context: Context) -> Packer:
    return Packer(context.workspace.root, variables.for_merge(context), context.folder.log("merge"), context.store)


class Sharding:
    def __init__(self, whole: Plan, options: Options) -> None:
        assert options.shard
        index, count = options.shard
        if not 1 <= index <= count:
            raise TiercelError(f"There is no shard {index} of {count}. They are numbered from 1.")
        if options.coverage_report or options.coverage_diff is not None:
            flag = "--coverage-report" if options.coverage_report else "--coverage-diff"
            raise TiercelError(f"A shard has only part of the coverage. Give {flag} to `tiercel merge`.")
        if options.failed:
            raise TiercelError("--failed selects other tests on each machine, so it cannot go with --shard.")
        self._whole = whole
        self._source = durations.path_of(whole.workspace, options)
        self._durations = durations.read(self._source)
        shared = split(whole, count, self._durations)
        self.plan = shared.narrowed(whole, index)
        self.shares = {batch.project.id: shared.share(batch.project.id, index) for batch in self.plan.batches}
        self._concluded = False

    def _note(self) -> events.Note:
        if not self.plan.batches:
            tests = (batch.project for batch in self._whole.batches if not batch.project.delegate)
            whole = next((project.id for project in tests if project.isolation == "project"), None)
            hint = f' {whole} is one piece, as its isolation is not "file" (see parallel in the table).'
            return events.Note("warning", _EMPTY + hint * bool(whole))
        by = os.path.relpath(self._source) if self._durations.digest else "file size, with no recorded durations"
        return events.Note("shard", f"balanced by {by}; `tiercel merge` will report and gate the coverage")

    @contextmanager
    def started(self, context: Context, result: Result, state: dict[str, str]) -> Iterator[None]:
        """`state` is the snapshot of the code."""
        context.shares = self.shares
        if context.options.measures and has_coverage(self.plan):
            find_layers(self.plan, context)
        context.emit(self._note())
        self._context, self._state, self._packer = context, state, packer_for(context)
        workspace, folder = context.workspace, context.folder
        self._began = folder.scratch.stat().st_ctime_ns
        (folder.path / SEAL).unlink(missing_ok=True)  # of the attempt that is resumed
        addopts = variables.inherited(context.options.release).get("PYTEST_ADDOPTS", "")
        self._seal = seal.Seal(
            projects=[batch.project.id for batch in self._whole.batches],
            durations=self._durations.digest,
            addopts=addopts and hashlib.sha256(os.fsencode(addopts)).hexdigest()[:12],
            commit=git.commit_if_known(workspace.root),
            pythons={id: code.python_version(one.python) for id, one in context.environments.items()},
            large=code.large_digests(workspace, state),
        )
        with closing(self._packer):
            if context.cov_layers:
                widen(context, inventories(self.plan, context), self._packer.surveyed)
            for batch in result.batches:
                data = [folder.path / one.path for piece in batch.pieces for one in piece.data]
                self.add(workspace.projects[batch.project], data, None)
            yield

    def add(self, project: Project, data: Sequence[Path], keep: Keep | None) -> None:
        if data:
            self._packer.add(project.id, self._context.environments[project.id].python, data, keep)

    def conclude(self, result: Result) -> None:
        try:
            if self._context.options.measures:
                self._pack(result)
            result.merge = "skipped"
        except EvidenceError as error:
            self._seal.problems.append(Problem(str(error)))
            result.merge = "error"
            result.problems += self._seal.problems
        if result.batches and all(batch.status == "passed" for batch in result.batches) and not result.counts.total:
            result.batches[0].warnings.append(_EMPTY)
        self._concluded = True

    def finish(self) -> None:
        """After the last write to the manifest."""
        if self._concluded:
            seal.write(self._context.folder.path, self._seal)

    def _pack(self, result: Result) -> None:
        """Each batch's data files give way to one that means the same in any checkout."""
        folder, packed = self._context.folder, self._packer.finish(self._context.host.cores)
        if edited := self._edited(result):
            raise EvidenceError(
                f"{edited} was changed while the tests ran, so their coverage cannot be trusted. "
                "If they change it themselves, list it under `omit` in coverage.py's settings."
            )
        for planned, batch in zip(self.plan.batches, result.batches, strict=True):
            if old := [data for piece in batch.pieces for data in piece.data]:
                if damaged := next(filter(None, (damage(folder.path, data) for data in old)), None):
                    raise EvidenceError(damaged)
                new = folder.write_arcs(planned, seal.ARCS, packed[batch.project])
                for piece in batch.pieces:
                    piece.data = [new] if piece is batch.pieces[0] else []
                folder.write_result(planned, batch)
                for path in {data.path for data in old} - {new.path}:
                    (folder.path / path).unlink()

    def _edited(self, result: Result) -> str | None:
        """A changed file that the merge will count."""
        context, workspace = self._context, self._context.workspace
        changed = set(self._changed())
        changed -= test_modules(workspace, result.batches) if changed else set()
        if not changed or not has_coverage(self.plan):
            return None
        find_layers(self._whole, context)  # the merge counts the other shards' domains too
        tree = Tree(workspace.root, list(inventories(self._whole, context).values()))
        counted = self._packer.counted(tree, sorted(map(os.path.realpath, changed)))
        return relative(counted[0], tree.workspace) if counted else None

    def _changed(self) -> Iterator[Path]:
        """The time shows an edit that was undone; the content, one that kept the time."""
        workspace = self._context.workspace
        sources = set(workspace.sources)
        for name, digest in self._state.items():
            if name.endswith(".py") and within(path := workspace.root / name, sources):
                with suppress(OSError):
                    info = path.stat()
                    touched = self._began < info.st_mtime_ns <= info.st_ctime_ns
                    if info.st_ctime_ns <= self._began or (not touched and files.digest(path).startswith(digest)):
                        continue
                yield path
