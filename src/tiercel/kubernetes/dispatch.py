"""A run in Kubernetes: send it there, bring the results back, and merge them here."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from tiercel.agent import log
from tiercel.config.footprints import choose_footprint
from tiercel.config.options import Options
from tiercel.coverage.gates.apply import GateSet, takes_stdout
from tiercel.coverage.measured_files import has_coverage
from tiercel.errors import EvidenceError, TiercelError, explained
from tiercel.evidence.results import Problem
from tiercel.graph.cancellation import Signals
from tiercel.graph.plan import Plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import prepare_state
from tiercel.graph.selectors import from_root
from tiercel.kubernetes import dashboard, deployments, manifests
from tiercel.kubernetes.destination import Destination
from tiercel.kubernetes.jobs import SINGLE_POD, Job
from tiercel.kubernetes.kubectl import Kubectl
from tiercel.kubernetes.pods import Console, PodResult
from tiercel.output import github, json_output
from tiercel.output.allure import Allure
from tiercel.output.terminal import Terminal, for_people, wants_json
from tiercel.runner.merge_shards import join
from tiercel.shards import durations
from tiercel.shards.jobs import listing
from tiercel.tasks.coverage import check_report_folders, remove_stale_reports
from tiercel.words import plural, sentence

_KEPT_SECONDS = 86_400
_MOST_CAUSES = 10


class Dispatch:
    """One run, sent to a Job or to the pods of deployments."""

    def __init__(self, plan: Plan, options: Options, destination: Destination, *, as_json: bool, quiet: bool) -> None:
        """`quiet` leaves out what the pods print."""
        self._plan, self._options, self._destination, self._as_json = plan, options, destination, as_json
        self._terminal = for_people(as_json or destination.dry_run or takes_stdout(options))
        self._console = Console(self._terminal, quiet)
        footprint = choose_footprint(plan.workspace, options.footprint).name
        self._pod_options = replace(options, footprint=footprint) if os.environ.get("TIERCEL_FOOTPRINT") else options

    def run(self) -> int | None:
        """Returns the exit code, or None if nothing is selected."""
        plan, destination = self._plan, self._destination
        if destination.dry_run:
            dashboard.print_manifests(destination, [] if plan.nothing else [self._job()])
            return 0
        if plan.nothing:
            if destination.dashboard:
                dashboard.set_up(destination)
            return None
        GateSet(plan, self._options)  # so that a gate that cannot work costs no run
        kubectl = Kubectl.current(destination.namespace)
        if destination.dashboard:
            dashboard.apply(kubectl, destination)
        with explained():
            allure = self._remove_stale()
            publishes = allure and dashboard.is_present(kubectl)
            result = self._result(kubectl)
            if allure and publishes and not result.signal:
                dashboard.publish(kubectl, allure, destination.pending_seconds)
                Terminal(sys.stderr).say("Published", f"Allure's results to the dashboard in {kubectl.place}")
        return result.exit_code

    def _remove_stale(self) -> Path | None:
        """Removes the last run's reports. Returns Allure's folder, if one is asked for."""
        plan, options = self._plan, self._options
        prepare_state(plan.workspace.state)
        wanted = options.allure or options.allure_dir
        allure = Allure(Result(plan, options, plan.workspace.state, [])).folder if wanted else None
        if options.measures and has_coverage(plan):
            check_report_folders(plan)
            remove_stale_reports(plan, options)
        return allure

    def _result(self, kubectl: Kubectl) -> Result:
        """Runs the pods and merges their run folders, which are kept only if the merge fails."""
        into = _new_folder(self._plan.workspace.state / "pods")
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, into, ignore_errors=True)
            pods = self._send(kubectl, into)
            if not (arrived := {pod.name: pod.folder for pod in pods if pod.folder}):
                raise self._nothing_came(pods)
            stack.pop_all()
        shards, replicas = ([*arrived.values()], None) if self._destination.job else ([], arrived)
        workspace = self._plan.workspace
        try:
            result = join(
                workspace,
                [Path(os.path.relpath(folder)) for folder in shards],
                self._options,
                as_json=self._as_json,
                expect=from_root(workspace, self._plan.selectors, self._plan.cwd, os.path.relpath(workspace.root)),
                problems=_problems(pods),
                replicas=replicas,
            )
        except TiercelError as error:
            raise type(error)(f"{error}\nThe pods' run folders are kept in {os.path.relpath(into)}.") from None
        if result.merge != "error":
            shutil.rmtree(into, ignore_errors=True)
        return result

    def _send(self, kubectl: Kubectl, into: Path) -> list[PodResult]:
        plan, destination, signals = self._plan, self._destination, Signals()
        with ExitStack() as stack:
            stack.enter_context(signals.handled())
            if os.environ.get("GITHUB_ACTIONS") == "true":
                stack.enter_context(github.commands_stopped(self._terminal))
            self._terminal.say("Sending", f"{plan.label}: {plural(len(plan.batches), 'project')}")
            if destination.job:
                job = Job(kubectl, self._job(), into, self._console, destination.pending_seconds)
                with closing(job), signals.raising():
                    return job.run()
            with signals.raising():
                return deployments.run_in_each(
                    kubectl, destination.deployments, self._exec_command, into, self._console
                )

    def _exec_command(self, outbox: str) -> list[str]:
        return manifests.pod_command(self._plan, self._pod_options, "--shard=1/1", "--tethered", "--outbox", outbox)

    def _job(self) -> manifests.Manifest:
        plan, recorded = self._plan, durations.read(durations.path_of(self._plan.workspace, self._options))
        shards = self._destination.shards
        variables = manifests.durations_variables(recorded, shards) if shards > 1 and recorded.digest else {}
        if variables is None:
            text = "The recorded durations are too large for a Job's manifest, so its shards go without."
            self._terminal.say("Warning", text, "yellow")
        words = manifests.pod_command(plan, self._pod_options, "--outbox", manifests.OUTBOX)
        return manifests.job(plan.label, self._destination, words, variables or {})

    def _nothing_came(self, pods: list[PodResult]) -> TiercelError:
        """The error for a run of which no results came: exit 2 if no test could start, and else a failure."""
        problems = _problems(pods)
        first, *others = problems
        tail = (f"  | {line}" for line in first.detail.splitlines())
        text = "\n".join([first.message, *tail, *(other.message for other in others[:_MOST_CAUSES])])
        if not any(pod.started for pod in pods):
            return TiercelError(text)
        if wants_json(self._as_json):
            failed = json_output.empty_document(self._plan.workspace)
            failed.result = "failed"
            failed.failures = [json_output.Failure(None, 0, None, None, problem.message, 0.0) for problem in problems]
            json_output.print_json(failed)
        return EvidenceError(text)


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    for old in parent.iterdir():
        with log.suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(old)
    return Path(tempfile.mkdtemp(prefix="run-", dir=parent))


def _subject(group: list[PodResult]) -> str:
    names = listing([pod.name for pod in group])
    return "" if names == SINGLE_POD else f"{sentence(names)}: "


def _problems(pods: list[PodResult]) -> list[Problem]:
    """The pods' faults, as one problem for each cause."""
    alike: dict[str, list[PodResult]] = {}
    for pod in pods:
        if fault := pod.fault:
            alike.setdefault(fault, []).append(pod)
    return [Problem(f"{_subject(group)}{problem}.", detail=group[0].tail) for problem, group in alike.items()]
