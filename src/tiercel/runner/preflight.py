"""`audit`, and `preflight`, which is the audit with every check, test and gate."""

from __future__ import annotations

import sys
from pathlib import Path

from msgspec import structs

from tiercel.audit import Finding
from tiercel.audit.imports import imports
from tiercel.audit.mirrors import mirrors
from tiercel.audit.uncollected import Layout
from tiercel.config.model import Workspace
from tiercel.config.options import Options
from tiercel.config.products import with_present_products
from tiercel.coverage.measured_files import not_sources
from tiercel.coverage.sources import Inventory, Tree
from tiercel.errors import explained
from tiercel.evidence.results import Problem
from tiercel.graph.plan import Plan, plan
from tiercel.graph.result import Result
from tiercel.graph.run_folder import prepare_state
from tiercel.graph.scheduler import Job
from tiercel.graph.task import Graph, Outcome, Task
from tiercel.output.display import Display
from tiercel.output.json_output import print_json
from tiercel.output.terminal import Terminal
from tiercel.runner.run import run
from tiercel.tasks.graphs import OPEN, test_graph
from tiercel.tasks.run import Kind, Run
from tiercel.words import plural

SCHEMA = 1


def audit(workspace: Workspace, *, unclaimed: bool = True) -> list[Finding]:
    """Applies the audit's rules. It starts no test, and imports none of the workspace's code."""
    with explained():
        prepare_state(workspace.state)
        layout = Layout(workspace)
        found = [*layout.uncollected(unclaimed=unclaimed), *imports(workspace)]
        if workspace.config.audit.mirror:
            every = Inventory(Path(sys.executable), workspace.root, workspace.sources, not_sources(workspace))
            sources = sorted(source.name for source in Tree(workspace.root, [every]).scan().values())
            found += mirrors(workspace, layout.tests, sources)
    return found


def show_audit(workspace: Workspace, *, as_json: bool) -> int:
    found, terminal = audit(workspace), Terminal(sys.stdout)
    if as_json:
        findings = [finding._asdict() for finding in found]
        print_json({"schema": SCHEMA, "result": "failed" if found else "passed", "findings": findings})
        return int(bool(found))
    for finding in found:
        terminal.say(finding.rule, str(finding), "red")
    if found:
        terminal.say("Failed", f"the audit has {plural(len(found), 'finding')}", "red")
    else:
        mirrored = ", and each test file mirrors a source" * workspace.config.audit.mirror
        terminal.say("Passed", f"every test is collected, imports follow `uses`{mirrored}", "green")
    return int(bool(found))


class Audit(Kind, frozen=True):
    def run(self, run: Run, job: Job) -> Outcome:
        findings = audit(run.workspace, unclaimed=False)  # the run asks pytest itself for those
        return Outcome.of(Problem(f"Audit: {finding}", finding.file) for finding in findings)


def preflight_graph(plan: Plan, options: Options) -> Graph:
    graph = test_graph(plan, options)
    graph.add(Task("audit", Audit()), before=[OPEN])
    return graph


def preflight(workspace: Workspace, options: Options, *, as_json: bool = False) -> Result:
    """One run and one verdict, which no variable can weaken and no cached result stands in for."""
    everything = plan(with_present_products(workspace), ["all"], Path.cwd())
    options = structs.replace(options, release=True)
    return run(everything, options, shape=preflight_graph, display=Display(options, as_json=as_json))
