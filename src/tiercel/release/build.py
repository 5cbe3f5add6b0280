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
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any

from msgspec import structs

from tiercel import files, git
from tiercel.agent import log
from tiercel.config.model import Workspace
from tiercel.config.options import Options, flag
from tiercel.config.products import with_products
from tiercel.coverage.report_folder import outputs_lock, read_metadata
from tiercel.errors import BuildStopped, TiercelError, explained
from tiercel.graph.cancellation import Interrupted, Signals
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import prepare_state
from tiercel.locks import Lock
from tiercel.output.terminal import Terminal, for_people
from tiercel.release import manifest, messages, refusals
from tiercel.release.artifact import IGNORE_FILES, Artifact, Made
from tiercel.release.deploys import deploys, products_of, suites_of
from tiercel.release.making import Making
from tiercel.release.manifest import MANIFEST
from tiercel.release.needs import Needs
from tiercel.release.publishing import releases
from tiercel.release.publishing.commit import Publication
from tiercel.release.publishing.targets import target_of
from tiercel.release.tracked import tracked
from tiercel.snapshot import Snapshot
from tiercel.words import some

if TYPE_CHECKING:
    from tiercel.release.clean_tree import CleanTree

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
    """Builds these deploys, after their tasks and any tests. An error leaves artifacts and targets alone."""
    target_keys = [key for key, asked in (("publish-private", update_private), ("publish", publish)) if asked]
    needs = {name: Needs(workspace, name) for name in deploys(workspace, words)}
    runs = options.coverage or any(each.tasks for each in needs.values())
    if not runs and (idle := [name for name in options.given() if name != "coverage"]):
        raise TiercelError(f"{flag(idle[0])} is for the tests, and this build runs none. Add --coverage.")
    signals, terminal = Signals(), for_people() if runs and not dry_run else Terminal(sys.stdout)
    with explained(), signals.handled(), signals.raising(), ExitStack() as cleanup:
        source, making = (target_keys and git.commit(workspace.root)) or "", Making(workspace.root, options)
        job = _Build(workspace, needs, making, source, tracked(workspace), target_keys, overwrite, terminal, cleanup)
        if target_keys and not dry_run:
            job.complete_history()
        job.check(tests=options.coverage)
        if dry_run:
            job.describe_tasks()
        else:
            job.run_first_tasks()
        if options.coverage:
            test = job.test_all_that_ships if target_keys else job.test_suites
            test(structs.replace(options, release=True), dry_run=dry_run)
        if not dry_run:
            job.run_other_tasks(options)
        finish = job.show if dry_run else job.put_in_place
        for artifact, publications in job.prepare(job.assemble()).items():
            finish(artifact, publications)


@dataclass
class _Build:
    """The steps of one `build` command, and what they hand to each other."""

    workspace: Workspace
    deploys: dict[str, Needs]
    making: Making
    """The tasks that run in the workspace itself."""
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
    clean_trees: dict[str, CleanTree] = field(default_factory=dict)
    """For the deploys that need tasks and withhold anything."""
    made: dict[str, Made] = field(default_factory=dict)
    """By deploy, once its tasks have run."""

    def check(self, *, tests: bool) -> None:
        """Refuses all that can be refused before any test."""
        workspace = self.workspace
        refusals.refuse_credentials(workspace)
        for name, needs in self.deploys.items():
            refusals.check_deploy(workspace, name, self.tracked)
            needs.check(tests=tests)
            refusals.refuse_committed_outputs(needs, self.tracked)
            refusals.check_replaceable(workspace, workspace.dist_dir / name, MANIFEST)
            for doubt in refusals.doubts(workspace, name):
                self.terminal.say("Warning", doubt, "yellow")
        self._plan_clean_trees()
        prepare_state(workspace.state)
        if self.target_keys:
            refusals.refuse_uncommitted(workspace)
        if tests:
            refusals.refuse_untested(workspace)
        if tests and self.target_keys:
            self._check_targets()

    def _plan_clean_trees(self) -> None:
        for name, needs in self.deploys.items():
            if needs.tasks and needs.withheld:
                from tiercel.release.clean_tree import CleanTree

                self.clean_trees[name] = CleanTree(needs, self.tracked)

    def complete_history(self) -> None:
        """Unshallows the clone. Only the history tells whether a release is older, or a product has moved."""
        if git.is_shallow(root := self.workspace.root) and releases.fetch_history(root):
            self.terminal.say("Fetched", "the history that this shallow clone lacked")

    def _check_targets(self) -> None:
        """Refuses early what publishing would overwrite, using artifacts that lack only their reports and outputs."""
        read = {name: self._read_targets(name) for name in self.deploys}
        for name, publications in read.items():
            if not self.overwrite and any(publication.parent for publication in publications):
                artifact = Artifact(self.deploys[name], self._scratch_folder(), self.tracked, self._last_made(name))
                artifact.finish(suites_of(self.workspace, name))
                for publication in publications:
                    publication.prepare(artifact.copier)
        every = list(chain.from_iterable(read.values()))
        outputs = [name for each in every for name in each.edited if self.deploys[each.deploy].runs(name)]
        messages.refuse_overwriting(every, undecided=(MANIFEST, *IGNORE_FILES, *outputs))

    def _last_made(self, deploy: str) -> Made:
        """The outputs in the last artifact, which stand in for those of tasks that have not run."""
        folder = self.workspace.dist_dir / deploy
        last = manifest.read(folder) if self.deploys[deploy].tasks else None
        return Made(folder, last.files if last else {})

    def describe_tasks(self) -> None:
        for name, needs in self.deploys.items():
            self.made[name] = self._last_made(name)
            if names := [self.workspace.tasks[id].name for id in needs.tasks]:
                what = f"{some(names, len(names))} for {name}"
                self.terminal.say("Would run", f"{what}; until then, the last artifact's outputs stand in")

    def run_first_tasks(self) -> None:
        """Runs those that need no test, for the deploys that withhold nothing. The tests then see what will ship."""
        in_place = (id for name, needs in self.deploys.items() if name not in self.clean_trees for id in needs.tasks)
        self._make([id for id in in_place if not self.workspace.tasks[id].follows_tests])

    def run_other_tasks(self, options: Options) -> None:
        """Runs the tests that are needed and have not run, the tasks that waited, and then those of each clean tree."""
        in_place = (id for name, needs in self.deploys.items() if name not in self.clean_trees for id in needs.tasks)
        self._make([*(id for needs in self.deploys.values() for id in needs.projects), *in_place])
        for name in self.deploys:
            making = self.making
            if tree := self.clean_trees.get(name):
                self.terminal.say("Copying", f"what {name} ships, for its tasks to run in")
                folder = TemporaryDirectory(prefix="tiercel-", ignore_cleanup_errors=True)
                making = tree.make(Path(self.cleanup.enter_context(folder)), options)
            self.made[name] = Made(making.root, making.files)

    def _make(self, ids: list[str]) -> None:
        if ids and (failed := self.making.run(self._active, ids, f"the needs of {some(list(self.deploys))}")):
            raise BuildStopped(_STOPPED.format(f"{failed} failed"))

    @cached_property
    def _active(self) -> Workspace:
        return with_products(self.workspace, products_of(self.workspace, self.deploys))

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
            result = run(self.making.rest_of(suite), options, display=Display(options))
            if result.signal:
                raise Interrupted(result.signal)
            self._accept(result, selectors)

    def test_all_that_ships(self, options: Options, *, dry_run: bool) -> None:
        """Before publishing, runs the checks, the tests of all that ships and the suites, in one run."""
        from tiercel.release.shipped import Shipped
        from tiercel.release.test_run import ReleaseTests

        active = self.making.remaining(self._active)
        shipped = [Shipped(active, name, self.tracked) for name in self.deploys]
        suites = [(plan(active, suite.selectors), selectors) for suite, selectors in self._suites()]
        tests = ReleaseTests(active, shipped, [suite for suite, _ in suites])
        if dry_run:
            tests.describe(self.terminal, options)
            return
        self.tested = Snapshot(self.workspace.root, self.tracked)
        if not (results := tests.run(self.terminal, options)):
            raise BuildStopped(_STOPPED.format(f"a check, a test or a gate of {some(list(self.deploys))} failed"))
        for result in results[: len(shipped)]:
            self._note_tested(result)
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
        self._note_tested(result)
        self.records |= dict.fromkeys(selectors, read_metadata(result.coverage.folder) if result.coverage else None)

    def _note_tested(self, result: Result) -> None:
        held = {*(self.tested.files if self.tested else ()), *self.making.files}
        refusals.refuse_ignored(result, held, self.deploys.values())
        self.making.note_tests(result)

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
            for name, needs in self.deploys.items():
                (staged / name).mkdir()
                artifacts.append(artifact := Artifact(needs, staged / name, self.tracked, made := self.made[name]))
                if made.root != workspace.dist_dir / name:
                    refusals.check_outputs(needs, artifact, made.root)
                    if stale := sorted(needs.present_outputs(made.root) - {*artifact.copier.digests, *made.files}):
                        self.terminal.say("Stale", f"{some(stale)}, which no task of this build made, will not ship")
                if self.tested is not None:
                    refusals.refuse_left_out(workspace, artifact.left_out)
                    refusals.refuse_changed(workspace, self.tested, artifact.copier, needs)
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
