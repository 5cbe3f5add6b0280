"""`build`: test what a deploy's clients name, then assemble its artifact."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from msgspec import structs

from tiercel.errors import BuildStopped
from tiercel.plan.graph import plan
from tiercel.release import artifact, reports
from tiercel.release.deploys import deploys, reports_of
from tiercel.report.folders import check_ours
from tiercel.report.terminal import Terminal, plural
from tiercel.run import snapshot
from tiercel.run.folder import prepare_state
from tiercel.run.options import Options
from tiercel.run.signals import Interrupted, Signals
from tiercel.table.model import Workspace
from tiercel.workflow.showing import ShownRun
from tiercel.workflow.testing import explained


def build(workspace: Workspace, words: Sequence[str], options: Options) -> None:
    """With `options.coverage` the suites run first. Any error leaves the last artifacts as they were."""
    terminal, signals = Terminal(sys.stdout), Signals()
    names = deploys(workspace, words)
    named = {deploy: reports_of(workspace, deploy) for deploy in names}
    with explained(), signals.handled(), signals.raising():
        tracked = artifact.tracked(workspace)
        for deploy in names:
            check_ours(workspace, workspace.dist_dir / deploy, artifact.MANIFEST)
        prepare_state(workspace.state)
        if options.coverage:
            artifact.refuse_untested(workspace)
            suites = [report.suite for listed in named.values() for report in listed if report.suite]
            _test(workspace, suites, structs.replace(options, release=True), set(tracked))
        code = snapshot.snapshot(workspace, code_only=True)
        for deploy in names:
            found = [reports.find(workspace, report, code) for report in named[deploy]]
            count = artifact.assemble(workspace, deploy, found)
            for one in found:
                _tell(terminal, one)
            terminal.say("Built", f"{os.path.relpath(workspace.dist_dir / deploy)}: {plural(count, 'file')}", "green")


def _test(workspace: Workspace, suites: list[str], options: Options, tracked: set[str]) -> None:
    before = {name: digest for name, digest in snapshot.snapshot(workspace).items() if name in tracked}
    for suite in {one.key: one for one in (plan(workspace, [suite]) for suite in suites)}.values():
        with ShownRun(suite, options) as run:
            result = run.finish()
        if result.signal:
            raise Interrupted(result.signal)
        if not result.passed:
            raise BuildStopped(f'The build stopped, since "{suite.label}" failed. The last artifact is as it was.')
        if result.coverage and result.coverage.key != suite.key:
            raise BuildStopped(
                f'The build stopped, since only part of "{suite.label}" ran. Name whole projects in "suite".'
            )
        artifact.refuse_ignored(result, tracked)
    now = snapshot.snapshot(workspace)
    if edited := next((name for name, digest in before.items() if now.get(name) != digest), None):
        raise BuildStopped(f"The build stopped, since {edited} changed while the tests ran. Build again.")


def _tell(terminal: Terminal, found: reports.Found) -> None:
    id = found.report.id
    if found.folder:
        terminal.say("Bundled", f"{os.path.relpath(found.folder)} as docs/coverage/{id}")
    for caveat in found.caveats:
        terminal.say(
            "Warning",
            f'the report "{id}" is {"bundled, but" if found.folder else "left out:"} {caveat}',
            "yellow",
        )
