"""`build`: test a deploy, assemble its artifact, and publish it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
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
from tiercel.release.artifact import Artifact
from tiercel.release.deploys import deploys, products_of, reports_of
from tiercel.release.manifest import MANIFEST
from tiercel.release.publishing import releases
from tiercel.release.publishing.commit import Publication
from tiercel.release.publishing.targets import target_of
from tiercel.release.tracked import tracked
from tiercel.snapshot import Snapshot
from tiercel.words import some

_STOPPED = "The build stopped, since {}. The last artifact is as it was."
# An artifact's reports bear on these.
_AFTER_REPORTS = (MANIFEST, ".gitignore", "docs/.gitignore", "docs/coverage/.gitignore")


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
    privacy = [private for private, asked in ((True, update_private), (False, publish)) if asked]
    signals, terminal = Signals(), Terminal(sys.stdout) if dry_run or not options.coverage else for_people()
    with explained(), signals.handled(), signals.raising(), ExitStack() as stack:
        job = _Build(workspace, deploys(workspace, words), stack, privacy, terminal, overwrite=overwrite)
        if privacy and not dry_run:
            job.complete_history()
        job.check(tests=options.coverage)
        if options.coverage:
            test = job.test_all_that_ships if privacy else job.test_suites
            test(structs.replace(options, release=True), dry_run=dry_run)
        artifacts = job.assemble()
        for artifact, prepared in zip(artifacts, job.prepare(artifacts), strict=True):
            job.show(artifact, prepared) if dry_run else job.put_in_place(artifact, prepared)


class _Build:
    def __init__(
        self,
        workspace: Workspace,
        names: list[str],
        stack: ExitStack,
        privacy: list[bool],
        terminal: Terminal,
        *,
        overwrite: bool,
    ) -> None:
        self._workspace = workspace
        self._names = names
        self._stack = stack
        self._privacy = privacy
        self._terminal = terminal
        self._overwrite = overwrite
        self._source = (git.commit(workspace.root) if privacy else None) or ""
        self._tracked = tracked(workspace)
        self._scratch: Path | None = None
        self._tested: Snapshot | None = None
        self._records: dict[str, dict[str, Any] | None] = {}
        """For each suite that ran, its report's record."""

    def check(self, *, tests: bool) -> None:
        """Refuses all that can be refused before any test."""
        workspace = self._workspace
        refusals.refuse_credentials(workspace)
        for name in self._names:
            refusals.check_deploy(workspace, name, self._tracked)
            refusals.refuse_leaks(workspace, name, self._tracked)
            refusals.check_replaceable(workspace, workspace.dist_dir / name, MANIFEST)
            for doubt in refusals.doubts(workspace, name):
                self._terminal.say("Warning", doubt, "yellow")
        prepare_state(workspace.state)
        if self._privacy:
            refusals.refuse_uncommitted(workspace)
        if tests:
            refusals.refuse_untested(workspace)
        if tests and self._privacy:
            self._check_targets()

    def complete_history(self) -> None:
        """Unshallows the clone. Only the history tells whether a release is older, or a product has moved."""
        if git.is_shallow(root := self._workspace.root) and releases.fetch_history(root):
            self._terminal.say("Fetched", "the history that this shallow clone lacked")

    def _check_targets(self) -> None:
        """Refuses early what publishing would overwrite, using artifacts that lack only their reports."""
        workspace, read = self._workspace, {name: self._publications(name) for name in self._names}
        for name in (name for name in read if not (self._overwrite or all(each.is_first for each in read[name]))):
            artifact = Artifact(workspace, name, self._scratch_folder(), self._tracked)
            artifact.finish([report.suite for report in reports_of(workspace, name) if report.suite])
            for publication in read[name]:
                publication.prepare(artifact.copier)
        messages.refuse_overwriting(chain.from_iterable(read.values()), undecided=_AFTER_REPORTS)

    def test_suites(self, options: Options, *, dry_run: bool) -> None:
        """Runs the clients' suites, which is all that a build needs if it does not publish."""
        from tiercel.output.display import Display
        from tiercel.runner.run import run

        for name in self._names:
            if not any(report.suite for report in reports_of(self._workspace, name)):
                self._terminal.say("Warning", f"no client of {name} names a suite, so it is built untested", "yellow")
        suites = self._suites()
        if not dry_run:
            self._tested = Snapshot(self._workspace.root, self._tracked)
        for suite, selectors in suites:
            if dry_run:
                self._terminal.say("Would test", f"{suite.label}; until then, the reports that there are stand in")
                continue
            result = run(suite, options, display=Display(options))
            if result.signal:
                raise Interrupted(result.signal)
            self._accept(result, selectors)

    def test_all_that_ships(self, options: Options, *, dry_run: bool) -> None:
        """Before publishing, runs the checks, the tests of all that ships and the suites, in one run."""
        from tiercel.release.shipped import Shipped
        from tiercel.release.test_run import Proof

        active = with_products(self._workspace, products_of(self._workspace, self._names))
        shipped = [Shipped(active, name, self._tracked) for name in self._names]
        suites = [(plan(active, suite.selectors), selectors) for suite, selectors in self._suites()]
        proof = Proof(active, shipped, [suite for suite, _ in suites])
        if dry_run:
            proof.describe(self._terminal, options)
            return
        self._tested = Snapshot(self._workspace.root, self._tracked)
        passed, results = proof.run(self._terminal, options)
        if not passed:
            raise BuildStopped(_STOPPED.format(f"a check, a test or a gate of {some(self._names)} failed"))
        for result in results[: len(shipped)]:
            refusals.refuse_ignored(result, self._tested.files)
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
        refusals.refuse_ignored(result, self._tested.files if self._tested else ())
        self._records |= dict.fromkeys(selectors, read_metadata(result.coverage.folder) if result.coverage else None)

    def _suites(self) -> list[tuple[Plan, list[str]]]:
        """Each suite once, with the selectors that name it, and the products of the deploys that do."""
        workspace = self._workspace
        named: dict[str, list[tuple[str, str]]] = {}
        for name in self._names:
            for selector in (report.suite for report in reports_of(workspace, name) if report.suite):
                named.setdefault(plan(workspace, [selector]).key, []).append((name, selector))
        suites = []
        for pairs in named.values():
            active = with_products(workspace, products_of(workspace, (name for name, _ in pairs)))
            suites.append((plan(active, [pairs[0][1]]), [selector for _, selector in pairs]))
        return suites

    def assemble(self) -> list[Artifact]:
        workspace, artifacts = self._workspace, []
        if not workspace.dist_dir.exists():
            self._stack.callback(self._settle_new_dist)
        staged = self._stack.enter_context(files.staging(workspace.dist_dir, outputs_lock(workspace)))
        umask = os.umask(0o022)  # the same modes, whoever builds
        try:
            for name in self._names:
                (staged / name).mkdir()
                artifacts.append(artifact := Artifact(workspace, name, staged / name, self._tracked))
                if self._tested is not None:
                    refusals.refuse_left_out(workspace, artifact.left_out)
                    refusals.refuse_changed(workspace, self._tested, artifact.copier)
                artifact.finish([suite for suite, record in self._records.items() if record is None])
                for found in artifact.reports:
                    if found.record != self._records.get(found.report.suite or "", found.record):
                        raise BuildStopped(f'Another run replaced the report "{found.report.id}". Build again.')
        finally:
            os.umask(umask)
        return artifacts

    def _settle_new_dist(self) -> None:
        """Removes a new dist/ that stayed empty, or has git ignore it: it holds a copy of the tree."""
        dist = self._workspace.dist_dir
        with log.suppress(OSError), Lock(outputs_lock(self._workspace)):
            (dist / ".gitignore").write_text("*\n") if any(dist.iterdir()) else dist.rmdir()

    def prepare(self, artifacts: list[Artifact]) -> list[list[Publication]]:
        """Each artifact's commits. Every target is checked before any is changed."""
        if not self._privacy:
            return [[] for _ in artifacts]
        if git.commit(self._workspace.root) != self._source:
            raise BuildStopped(_STOPPED.format("HEAD moved meanwhile"))
        prepared = [self._publications(artifact.deploy) for artifact in artifacts]
        for artifact, publications in zip(artifacts, prepared, strict=True):
            for publication in publications:
                publication.prepare(artifact.copier)
        every = [publication for publications in prepared for publication in publications]
        if not self._overwrite:
            messages.refuse_overwriting(every)
        for publication in every[1:]:  # each is looked at once more as its turn comes
            publication.check_unmoved()
        return prepared

    def _publications(self, deploy: str) -> list[Publication]:
        """Reads each target as it is now."""
        workspace, found = self._workspace, []
        targets = (target_of(workspace, deploy, private=private) for private in self._privacy)
        for target in {target.address: target for target in targets}.values():
            found.append(Publication(workspace.root, self._source, deploy, target, self._scratch_folder()))
            found[-1].read_target()
        return found

    def _scratch_folder(self) -> Path:
        workspace = self._workspace
        if self._scratch is None:
            self._scratch = self._stack.enter_context(
                files.staging(workspace.state / "publish", outputs_lock(workspace))
            )
        return Path(mkdtemp(dir=self._scratch))

    def put_in_place(self, artifact: Artifact, publications: list[Publication]) -> None:
        """Publishes, and then replaces the last artifact, since a push is likeliest to fail."""
        workspace, target = self._workspace, self._workspace.dist_dir / artifact.deploy
        messages.contents(self._terminal, artifact, "Bundled")
        for publication in publications:
            publication.deliver()
            messages.losses(self._terminal, publication, "Overwrote")
            messages.published(self._terminal, publication)
        with Lock(outputs_lock(workspace)):
            refusals.check_replaceable(workspace, target, MANIFEST)
            files.swap_in(artifact.copier.top, target)
        messages.built(self._terminal, artifact, target, "Built")

    def show(self, artifact: Artifact, publications: list[Publication]) -> None:
        messages.contents(self._terminal, artifact, "Would take")
        messages.built(self._terminal, artifact, self._workspace.dist_dir / artifact.deploy, "Would build")
        for publication in publications:
            messages.losses(self._terminal, publication, "Would undo")
            messages.planned(self._terminal, publication)
