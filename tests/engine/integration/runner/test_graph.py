import re
import sys

import pytest

from support.workspace import REPOSITORY


def edges(workspace, *arguments):
    """The edges that `--graph` draws, as (from, kind, to)."""
    text = workspace.tiercel("test", "--graph", *arguments).stdout
    names = dict(re.findall(r'^ +(t\d+)\["(.*)"\]$', text, re.MULTILINE))
    kinds = {"-->": "needs", "-.->": "after"}
    return {(names[a], kinds[arrow], names[b]) for a, arrow, b in re.findall(r"(t\d+) (\S+>) (t\d+)", text)}


@pytest.fixture
def two_levels(workspace):
    workspace.add_test("shop:unit", "pass")
    workspace.add_test("shop:e2e", "pass")
    return workspace


def test_the_drawn_graph_leads_from_an_environment_to_the_report(two_levels):
    assert edges(two_levels) >= {
        ("environment:shop:unit", "needs", "open"),
        ("open", "needs", "prepare"),
        ("start:shop:unit", "needs", "collect:shop:unit"),
        ("collect:shop:unit", "after", "shop:unit"),
        ("shop:unit", "after", "order-2"),
        ("order-2", "needs", "start:shop:e2e"),
        ("merge", "needs", "gates"),
        ("gates", "after", "report"),
    }


def test_a_shard_packs_its_coverage_and_does_not_merge_it(two_levels):
    tasks = {name for edge in edges(two_levels, "--shard", "1/2") for name in edge}

    assert "pack" in tasks and not tasks & {"merge", "gates"}


WITH_A_TASK = """
from tiercel.api import Options, load, plan
from tiercel.evidence.results import Problem
from tiercel.graph.task import FAILED, Outcome, Task
from tiercel.runner.run import run
from tiercel.tasks import graphs
from tiercel.tasks.run import Kind

class Fails(Kind, frozen=True):
    def run(self, run, job):
        return {outcome}

def shape(plan, options):
    graph = graphs.test_graph(plan, options)
    graph.add({task})
    return graph

result = run(plan(load()), Options(env="current", coverage=False), shape=shape)
print(result.verdict, result.batches[0].status, [failure.message for failure in result.failures])
"""


@pytest.mark.parametrize(
    ("outcome", "task", "expected"),
    [
        ("FAILED", "Task('mine', Fails())", "failed passed ['The task mine ended as failed.']"),
        (
            "Outcome.of([Problem('No.')])",
            "Task('mine', Fails()), needed_by=[graphs.READY]",
            "failed pending ['No.']",
        ),
        (
            "FAILED",
            "Task('mine', Fails(), ['start:shop:unit'], resources=graph['shop:unit'].resources), before=['shop:unit']",
            "failed error ['The task mine ended as failed.']",
        ),
    ],
    ids=["silently", "before the tests", "within a project"],
)
def test_a_run_in_which_any_task_fails_is_red_and_says_why(workspace, outcome, task, expected):
    workspace.add_test("shop:unit", "pass")

    run = workspace.run(sys.executable, "-c", WITH_A_TASK.format(outcome=outcome, task=task))

    assert run.last_line == expected


@pytest.mark.slow
def test_where_batches_run_at_once_the_project_that_took_longest_starts_first(workspace):
    workspace.table('[tool.tiercel.footprints.pair]\nbatches = 2\nmemory = "none"')
    for domain, body in {"ant": "pass", "bee": "pass", "cow": "time.sleep(1)"}.items():
        workspace.add_test(f"{domain}:unit", body)
    command = ("test", "--footprint", "pair", "--no-coverage", "--fresh")
    workspace.tiercel(*command)

    started = re.findall(r"Running (\w+):unit", workspace.tiercel(*command).text)

    assert "cow" in started[:2]


def manuals_examples():
    section = (REPOSITORY / "docs/architecture.md").read_text().partition("### A kind of task")[2]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:3]


def test_the_manuals_kind_of_task_fails_a_run_as_it_says(workspace):
    kind, addition, _ = manuals_examples()
    script = WITH_A_TASK.format(outcome="FAILED", task=addition.strip().removeprefix("graph.add(")[:-1])
    workspace.add_test("shop:unit", "pass")

    run = workspace.run(sys.executable, "-c", f"{kind}\nfrom tiercel.tasks.graphs import CHECKED, PREPARE\n{script}")

    assert run.last_line == "failed passed ['The workspace has no README.md.']"


def test_the_manuals_step_makes_its_project_an_error(workspace):
    imports, _, step = manuals_examples()
    task = (
        "Task('compile', Compile('shop:unit'), ['start:shop:unit'], resources=graph['collect:shop:unit'].resources), "
        "before=['collect:shop:unit', 'shop:unit']"
    )
    workspace.add_test("shop:unit", "pass")
    workspace.write("tests/shop/unit/helper.py", "def broken(:")

    run = workspace.run(sys.executable, "-c", imports + step + WITH_A_TASK.format(outcome="FAILED", task=task))

    assert run.last_line == "failed error ['The tests do not compile.']"


@pytest.mark.parametrize("place", ["before=[graphs.CHECKED]", "needed_by=[graphs.READY]"])
def test_a_task_that_failed_in_a_shard_fails_the_merge(workspace, place):
    task = f"Task('mine', Fails(), [graphs.PREPARE]), {place}"
    script = WITH_A_TASK.format(outcome="Outcome.of([Problem('The sky fell.')])", task=task)
    workspace.add_test("shop:unit", "pass")
    shard = workspace.run(sys.executable, "-c", script.replace("coverage=False", "coverage=False, shard=(1, 1)"))

    merge = workspace.tiercel("merge", str(shard.folder))

    assert merge.exit_code == 1 and "The sky fell." in merge.text


def test_projects_that_share_a_service_keep_their_order(workspace):
    workspace.table("""
        [tool.tiercel.services.db]
        ready = "127.0.0.1:1"
        [tool.tiercel.projects."ant:unit"]
        requires = ["db"]
        [tool.tiercel.projects."bee:unit"]
        requires = ["db"]
    """)
    workspace.add_test("ant:unit", "pass")
    workspace.add_test("bee:unit", "pass")

    assert ("ant:unit", "after", "start:bee:unit") in edges(workspace)


def test_an_advisory_cell_that_may_not_be_skipped_does_not_trip_fail_fast(two_levels):
    two_levels.table("""
        [tool.tiercel.projects."shop:unit"]
        skips = "forbid"
        env = { advisory = ["elsewhere"], variants = { elsewhere = { platforms = ["windows"] } } }
    """)

    assert two_levels.tiercel("test", "--fail-fast", "--no-coverage").exit_code == 0
