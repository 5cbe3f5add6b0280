"""A run in Kubernetes: send it there, bring the results back, and merge them here."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tiercel.config.footprint import choose_footprint
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import Gating, reports_of, takes_stdout
from tiercel.errors import EvidenceError, TiercelError, explained
from tiercel.evidence.results import Problem
from tiercel.graph.cancellation import Signals
from tiercel.graph.key import PARTIAL
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import prepare_state
from tiercel.graph.selectors import from_root
from tiercel.kubernetes import command, dashboard, deployments, manifests
from tiercel.kubernetes import dashboard_run as dashboards
from tiercel.kubernetes.destination import Destination
from tiercel.kubernetes.jobs import SOLE, Job
from tiercel.kubernetes.kubectl import Kubectl
from tiercel.kubernetes.pods import Returned, Voice
from tiercel.output import audience, document, folders
from tiercel.output.allure import Allure
from tiercel.output.github import GitHub
from tiercel.output.terminal import Terminal
from tiercel.runner.merge_shards import join
from tiercel.shards import durations
from tiercel.shards.jobs import listing
from tiercel.tasks.measured_files import has_coverage
from tiercel.words import plural, sentence

_KEPT_SECONDS = 86_400
_MOST_CAUSES = 10


class Dispatch:
    def __init__(
        self, plan: Plan, options: Options, forwarded: Sequence[str], where: Destination, *, as_json: bool, quiet: bool
    ) -> None:
        """`forwarded` are the options for the pods. `quiet` leaves out what they print."""
        self._plan, self._options, self._where, self._as_json = plan, options, where, as_json
        self._terminal = terminal = audience.for_people(as_json or where.dry_run or takes_stdout(options))
        self._voice = Voice(terminal.say, None if quiet else lambda name, line: terminal.say(name, f"| {line}", "dim"))
        footprint = choose_footprint(plan.workspace, options.footprint).name
        from_variable = not options.footprint and os.environ.get("TIERCEL_FOOTPRINT")
        self._forwarded = [*forwarded, f"--footprint={footprint}"] if from_variable else forwarded

    def run(self) -> int | None:
        """The exit code; None if nothing is selected."""
        plan, where = self._plan, self._where
        if where.dry_run:
            dashboards.print_manifests(where, [] if plan.nothing else [self._job()])
            return 0
        if plan.nothing:
            if where.dashboard:
                dashboards.set_up_dashboard(where)
            return None
        Gating(plan, self._options)  # so that a gate that cannot work costs no run
        kubectl = Kubectl.current(where.namespace)
        if where.dashboard:
            dashboards.apply_dashboard(kubectl, where)
        with explained():
            allure = self._remove_stale()
            publishes = allure and dashboards.has_dashboard(kubectl)
            result = self._result(kubectl)
            if allure and publishes and not result.signal:
                dashboard.publish(kubectl, allure, where.patience)
                Terminal(sys.stderr).say("Published", f"Allure's results to the dashboard in {kubectl.place}")
        return result.exit_code

    def _remove_stale(self) -> Path | None:
        """Returns Allure's folder, if one is asked for."""
        plan, options = self._plan, self._options
        prepare_state(plan.workspace.state)
        wanted = options.allure or options.allure_dir
        allure = Allure(Result(plan, options, plan.workspace.state, [])).folder if wanted else None
        if options.measures and has_coverage(plan):
            for key in (plan.key, plan.key + PARTIAL):
                folders.check_ours(plan.workspace, plan.workspace.coverage_dir / key, folders.RECORD)
            folders.remove_shared(plan.workspace)
            if reports := reports_of(plan, options):
                reports.remove_stale()
        return allure

    def _result(self, kubectl: Kubectl) -> Result:
        """The pods' run folders are kept if they came, and could not be merged."""
        into = _new_folder(self._plan.workspace.state / "pods")
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, into, ignore_errors=True)
            returned = self._send(kubectl, into)
            if not (arrived := {one.name: one.folder for one in returned if one.folder}):
                raise self._nothing_came(returned)
            stack.pop_all()
        shards, replicas = ([*arrived.values()], None) if self._where.job else ([], arrived)
        workspace = self._plan.workspace
        try:
            result = join(
                workspace,
                [Path(os.path.relpath(one)) for one in shards],
                self._options,
                as_json=self._as_json,
                expect=from_root(workspace, self._plan.selectors, self._plan.cwd, os.path.relpath(workspace.root)),
                problems=_problems(returned),
                replicas=replicas,
            )
        except TiercelError as error:
            raise type(error)(f"{error}\nThe pods' run folders are kept in {os.path.relpath(into)}.") from None
        if result.merge != "error":
            shutil.rmtree(into, ignore_errors=True)
        return result

    def _send(self, kubectl: Kubectl, into: Path) -> list[Returned]:
        plan, where, signals = self._plan, self._where, Signals()
        with ExitStack() as stack:
            stack.enter_context(signals.handled())
            if os.environ.get("GITHUB_ACTIONS") == "true":
                (github := GitHub(self._terminal)).begin()
                stack.callback(github.end)
            self._terminal.say("Sending", f"{plan.label}: {plural(len(plan.batches), 'project')}")
            if where.job:
                job = stack.enter_context(Job(kubectl, self._job(), into, self._voice, where.patience))
                with signals.raising():
                    return job.run()
            with signals.raising():
                return deployments.run_in_each(kubectl, where.deployments, self._exec_command, into, self._voice)

    def _exec_command(self, outbox: str) -> list[str]:
        words = [*self._forwarded, "--shard=1/1", "--tethered", "--outbox", outbox]
        return command.command(self._plan, words, self._options.pytest_args)

    def _job(self) -> manifests.Manifest:
        plan, recorded = self._plan, durations.read(durations.path_of(self._plan.workspace, self._options))
        variables = command.carrying(recorded, self._where.shards) if self._where.shards > 1 and recorded.digest else {}
        if variables is None:
            text = "The recorded durations are too large for a Job's manifest, so its shards go without."
            self._terminal.say("Warning", text, "yellow")
        words = command.command(plan, [*self._forwarded, "--outbox", manifests.OUTBOX], self._options.pytest_args)
        return manifests.job(manifests.job_name(plan.label), self._where, words, variables or {})

    def _nothing_came(self, returned: list[Returned]) -> TiercelError:
        """Tests that could not start are the environment's fault. Those that started and died have failed."""
        problems = _problems(returned)
        first, *others = problems
        tail = (f"  | {line}" for line in first.detail.splitlines())
        text = "\n".join([first.message, *tail, *(one.message for one in others[:_MOST_CAUSES])])
        if not any(one.started for one in returned):
            return TiercelError(text)
        if audience.wants_json(self._as_json):
            failed = document.of_nothing(self._plan.workspace)
            failed.result = "failed"
            failed.failures = [document.Failure(None, 0, None, None, one.message, 0.0) for one in problems]
            Terminal(sys.stdout).write([document.line(failed)])
        return EvidenceError(text)


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    for old in parent.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(old)
    return Path(tempfile.mkdtemp(prefix="run-", dir=parent))


def _subject(some: list[Returned]) -> str:
    names = listing([one.name for one in some])
    return "" if names == SOLE else f"{sentence(names)}: "


def _problems(returned: list[Returned]) -> list[Problem]:
    """One for each cause."""
    alike: dict[str, list[Returned]] = {}
    for one in returned:
        if fault := one.fault:
            alike.setdefault(fault, []).append(one)
    return [Problem(f"{_subject(some)}{trouble}.", detail=some[0].tail) for trouble, some in alike.items()]
