"""`build`: test a deploy, assemble its artifact, and publish it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from msgspec import structs

from tiercel import files, git
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.config.products import with_products
from tiercel.coverage.report_folder import outputs_lock, read_metadata
from tiercel.errors import BuildStopped, explained
from tiercel.graph.cancellation import Interrupted, Signals
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import prepare_state
from tiercel.locks import Lock
from tiercel.output.terminal import Terminal, for_people
from tiercel.release import messages, refusals
from tiercel.release.artifact import IGNORE_FILES, Artifact
from tiercel.release.deploys import deploys, products_of, suites_of
from tiercel.release.manifest import MANIFEST
from tiercel.release.publishing import releases
from tiercel.release.publishing.commit import Publication
from tiercel.release.publishing.targets import target_of
from tiercel.release.tracked import tracked
from tiercel.snapshot import Snapshot
from tiercel.words import some

_STOPPED = "The build stopped, since {}. The last artifact is as it was."


def build(
    workspace: Workspace,
    words: Sequence[str],
    options: Options,
    *,
    publish: bool = False,
    update_private: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
) -> None:
    """Builds these deploys, after their tests if `options.coverage`. An error leaves artifacts and targets alone."""
    target_keys = [key for key, asked in (("publish-private", update_private), ("publish", publish)) if asked]
    signals, terminal = Signals(), Terminal(sys.stdout) if dry_run or not options.coverage else for_people()
    with explained(), signals.handled(), signals.raising(), ExitStack() as cleanup:
        names, source = deploys(workspace, words), git.commit(workspace.root) if target_keys else None
        job = _Build(workspace, names, source or "", tracked(workspace), target_keys, overwrite, terminal, cleanup)
        if target_keys and not dry_run:
            job.complete_history()
        job.check(tests=options.coverage)
        if options.coverage:
            test = job.test_all_that_ships if target_keys else job.test_suites
            test(structs.replace(options, release=True), dry_run=dry_run)
        finish = job.show if dry_run else job.put_in_place
        for artifact, publications in job.prepare(job.assemble()).items():
            finish(artifact, publications)


@dataclass
class _Build:
    """The steps of one `build` command, and what they hand to each other."""

    workspace: Workspace
    deploys: list[str]
    source: str
    """The commit that is published."""
    tracked: list[str]
    target_keys: list[str]
    """The keys of a deploy that name the targets; none if it only builds."""
    overwrite: bool
    terminal: Terminal
    cleanup: ExitStack
    tested: Snapshot | None = None
    records: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """For each suite that ran, its report's record."""

    def check(self, *, tests: bool) -> None:
        """Refuses all that can be refused before any test."""
        workspace = self.workspace
        refusals.refuse_credentials(workspace)
        for name in self.deploys:
            refusals.check_deploy(workspace, name, self.tracked)
            refusals.check_replaceable(workspace, workspace.dist_dir / name, MANIFEST)
            for doubt in refusals.doubts(workspace, name):
                self.terminal.say("Warning", doubt, "yellow")
        prepare_state(workspace.state)
        if self.target_keys:
            refusals.refuse_uncommitted(workspace)
        if tests:
            refusals.refuse_untested(workspace)
        if tests and self.target_keys:
            self._check_targets()

    def complete_history(self) -> None:
        """Unshallows the clone. Only the history tells whether a release is older, or a product has moved."""
        if git.is_shallow(root := self.workspace.root) and releases.fetch_history(root):
            self.terminal.say("Fetched", "the history that this shallow clone lacked")

    def _check_targets(self) -> None:
        """Refuses early what publishing would overwrite, using artifacts that lack only their reports."""
        read = {name: self._read_targets(name) for name in self.deploys}
        for name, publications in read.items():
            if not self.overwrite and any(publication.parent for publication in publications):
                artifact = Artifact(self.workspace, name, self._scratch_folder(), self.tracked)
                artifact.finish(suites_of(self.workspace, name))
                for publication in publications:
                    publication.prepare(artifact.copier)
        messages.refuse_overwriting(chain.from_iterable(read.values()), undecided=(MANIFEST, *IGNORE_FILES))

    def test_suites(self, options: Options, *, dry_run: bool) -> None:
        """Runs the clients' suites, which is all that a build needs if it does not publish."""
        from tiercel.output.display import Display
        from tiercel.runner.run import run

        for name in self.deploys:
            if not suites_of(self.workspace, name):
                self.terminal.say("Warning", f"no client of {name} names a suite, so it is built untested", "yellow")
        suites = self._suites()
        if not dry_run:
            self.tested = Snapshot(self.workspace.root, self.tracked)
        for suite, selectors in suites:
            if dry_run:
                self.terminal.say("Would test", f"{suite.label}; until then, the reports that there are stand in")
                continue
            result = run(suite, options, display=Display(options))
            if result.signal:
                raise Interrupted(result.signal)
            self._accept(result, selectors)

    def test_all_that_ships(self, options: Options, *, dry_run: bool) -> None:
        """Before publishing, runs the checks, the tests of all that ships and the suites, in one run."""
        from tiercel.release.shipped import Shipped
        from tiercel.release.test_run import ReleaseTests

        active = with_products(self.workspace, products_of(self.workspace, self.deploys))
        shipped = [Shipped(active, name, self.tracked) for name in self.deploys]
        suites = [(plan(active, suite.selectors), selectors) for suite, selectors in self._suites()]
        tests = ReleaseTests(active, shipped, [suite for suite, _ in suites])
        if dry_run:
            tests.describe(self.terminal, options)
            return
        self.tested = Snapshot(self.workspace.root, self.tracked)
        if not (results := tests.run(self.terminal, options)):
            raise BuildStopped(_STOPPED.format(f"a check, a test or a gate of {some(self.deploys)} failed"))
        for result in results[: len(shipped)]:
            refusals.refuse_ignored(result, self.tested.files)
        for result, (_, selectors) in zip(results[len(shipped) :], suites, strict=True):
            self._accept(result, selectors)

    def _accept(self, result: Result, selectors: list[str]) -> None:
        """Takes a suite's report for the artifacts, or stops the build."""
        suite = result.plan
        if not result.passed:
            raise BuildStopped(_STOPPED.format(f'"{suite.label}" failed'))
        if not result.counts.passed:
            raise BuildStopped(_STOPPED.format(f'no test of "{suite.label}" ran'))
        if result.coverage and result.coverage.key != suite.key:
            raise BuildStopped(_STOPPED.format(f'only part of "{suite.label}" ran; name whole projects in "suite"'))
        refusals.refuse_ignored(result, self.tested.files if self.tested else ())
        self.records |= dict.fromkeys(selectors, read_metadata(result.coverage.folder) if result.coverage else None)

    def _suites(self) -> list[tuple[Plan, list[str]]]:
        """Each suite once, with the selectors that name it, and the products of the deploys that do."""
        workspace = self.workspace
        named: dict[str, list[tuple[str, str]]] = {}
        for name in self.deploys:
            for selector in suites_of(workspace, name):
                named.setdefault(plan(workspace, [selector]).key, []).append((name, selector))
        suites = []
        for pairs in named.values():
            active = with_products(workspace, products_of(workspace, (name for name, _ in pairs)))
            suites.append((plan(active, [pairs[0][1]]), [selector for _, selector in pairs]))
        return suites

    def assemble(self) -> list[Artifact]:
        """Makes each deploy's artifact in a staged folder."""
        workspace, artifacts = self.workspace, []
        if not workspace.dist_dir.exists():
            self.cleanup.callback(self._settle_new_dist)
        staged = self.cleanup.enter_context(files.staging(workspace.dist_dir, outputs_lock(workspace)))
        umask = os.umask(0o022)  # the same modes, whoever builds
        try:
            for name in self.deploys:
                (staged / name).mkdir()
                artifacts.append(artifact := Artifact(workspace, name, staged / name, self.tracked))
                if self.tested is not None:
                    refusals.refuse_left_out(workspace, artifact.left_out)
                    refusals.refuse_changed(workspace, self.tested, artifact.copier)
                artifact.finish([suite for suite, record in self.records.items() if record is None])
                for found in artifact.reports:
                    if found.record != self.records.get(found.report.suite or "", found.record):
                        raise BuildStopped(f'Another run replaced the report "{found.report.id}". Build again.')
        finally:
            os.umask(umask)
        return artifacts

    def _settle_new_dist(self) -> None:
        """Removes a new dist/ that stayed empty, or has git ignore it: it holds a copy of the tree."""
        dist = self.workspace.dist_dir
        with log.suppress(OSError), Lock(outputs_lock(self.workspace)):
            (dist / ".gitignore").write_text("*\n") if any(dist.iterdir()) else dist.rmdir()

    def prepare(self, artifacts: list[Artifact]) -> dict[Artifact, list[Publication]]:
        """Each artifact's commits. Every target is checked before any is changed."""
        if self.target_keys and git.commit(self.workspace.root) != self.source:
            raise BuildStopped(_STOPPED.format("HEAD moved meanwhile"))
        prepared = {artifact: self._read_targets(artifact.deploy) for artifact in artifacts}
        for artifact, publications in prepared.items():
            for publication in publications:
                publication.prepare(artifact.copier)
        every = list(chain.from_iterable(prepared.values()))
        if not self.overwrite:
            messages.refuse_overwriting(every)
        for publication in every[1:]:  # each is looked at once more as its turn comes
            publication.check_unmoved()
        return prepared

    def _read_targets(self, deploy: str) -> list[Publication]:
        """Reads each target as it is now, and only once if both keys name it."""
        targets = (target_of(self.workspace, deploy, key) for key in self.target_keys)
        unique = {target.address: target for target in targets}.values()
        return [Publication(self.workspace.root, self.source, deploy, each, self._scratch_folder()) for each in unique]

    @cached_property
    def _scratch(self) -> Path:
        return self.cleanup.enter_context(files.staging(self.workspace.state / "publish", outputs_lock(self.workspace)))

    def _scratch_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    def put_in_place(self, artifact: Artifact, publications: list[Publication]) -> None:
        """Publishes, and then replaces the last artifact, since a push is likeliest to fail."""
        workspace, target = self.workspace, self.workspace.dist_dir / artifact.deploy
        messages.contents(self.terminal, artifact, "Bundled")
        for publication in publications:
            publication.deliver()
            messages.losses(self.terminal, publication, "Overwrote")
            messages.published(self.terminal, publication)
        with Lock(outputs_lock(workspace)):
            refusals.check_replaceable(workspace, target, MANIFEST)
            files.swap_in(artifact.copier.top, target)
        messages.built(self.terminal, artifact, target, "Built")

    def show(self, artifact: Artifact, publications: list[Publication]) -> None:
        """Says what `put_in_place` would do."""
        messages.contents(self.terminal, artifact, "Would take")
        messages.built(self.terminal, artifact, self.workspace.dist_dir / artifact.deploy, "Would build")
        for publication in publications:
            messages.losses(self.terminal, publication, "Would undo")
            messages.planned(self.terminal, publication)
