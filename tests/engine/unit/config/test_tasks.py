"""Mistakes in the tasks of a configuration, and the plans that their needs make."""

import random

import pytest

from tiercel.api import Options, TiercelError, load, plan, task_plan
from tiercel.tasks import graphs


@pytest.fixture
def shop(empty):
    empty.as_shop()
    empty.add_test("shop:unit", "pass")
    empty.add_test("shop:e2e", "pass")
    return empty


def task(name, *lines):
    return "\n".join([f"[tool.tiercel.tasks.{name}]", 'command = ["true"]', *lines, ""])


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (task("a", 'needs = ["b"]') + task("b", 'needs = ["a"]'), "needs forms a cycle: a -> b -> a."),
        (task("a", 'needs = ["a"]'), "tasks.a.needs forms a cycle: a -> a."),
        (task("a", 'needs = ["shop"]') + '[tool.tiercel.projects."shop:unit"]\nneeds = ["a"]', "forms a cycle"),
        (task("proto") + task("b", 'needs = ["prot"]'), 'not a task or a selector. Did you mean "proto"?'),
        ('[tool.tiercel.domains.bank]\nneeds = ["nothing"]', 'domains.bank.needs names "nothing"'),
        ('[tool.tiercel.checks.a]\ncommand = ["true"]\nneeds = ["nothing"]', 'checks.a.needs names "nothing"'),
        ('[tool.tiercel.services.a]\nready = 1\nneeds = ["nothing"]', 'services.a.needs names "nothing"'),
        ('[tool.tiercel.projects."shop:unit"]\nneeds = ["shop:e2e"]', "needs shop:e2e, which runs after it"),
        (task("a", 'outputs = ["x"]') + task("b", 'outputs = ["./x/"]'), 'overlaps "x", an output of a'),
        (task("a", 'outputs = ["x/y"]') + task("b", 'outputs = ["x"]'), 'overlaps "x", an output of b'),
        (task("a", 'outputs = ["../x"]'), "relative to the workspace and inside it"),
        (task("a", 'outputs = ["/tmp/x"]'), "relative to the workspace and inside it"),
        (task("a", 'outputs = ["."]'), "which no task can own"),
        (task("a", 'outputs = [".git/hooks"]'), "which no task can own"),
        (task("a", 'outputs = ["coverage"]'), "holds the coverage reports"),
        (task("a", 'outputs = ["*.txt"]'), "Name a file or a folder"),
        (task("a", 'outputs = ["src/shop/gen.py"]'), 'that task. Add "a" to the needs of the domain shop'),
        (task("a", 'outputs = ["src/shop/gen"]', 'needs = ["shop"]'), "so it cannot need tests"),
        (task("a", 'cwd = "nowhere"'), 'tasks.a.cwd names "nowhere", which does not exist'),
        (task("a", 'requires = ["redis"]'), 'names "redis", which is not a service'),
        (task("a", 'cache = "always"'), "tasks.a.cache must be"),
        (task("shop"), '"shop" is a selector'),
        (task("unit"), '"unit" is a selector'),
        ('[tool.tiercel.tasks.a]\noutputs = ["x"]', 'needs the key "command"'),
        ('[tool.tiercel.tasks.a]\ncommand = "make all"', "command must be a list"),
    ],
)
def test_a_mistake_is_one_error_that_names_it(shop, addition, message):
    shop.table(addition)

    with pytest.raises(TiercelError) as error:
        load(shop.root)

    assert message in str(error.value)


def test_an_unknown_task_is_refused_with_the_nearest_name(shop):
    shop.table(task("proto"))

    with pytest.raises(TiercelError, match='Did you mean "proto"'):
        task_plan(load(shop.root), ["porto"])


def test_a_domain_needs_the_tasks_of_the_domains_that_it_uses_and_of_its_services(shop):
    shop.add_test("till:unit", "pass")
    shop.table(task("proto") + task("seed") + task("other"))
    shop.table('[tool.tiercel.domains.bank]\nneeds = ["proto"]\n[tool.tiercel.domains.till]\nuses = ["bank"]')
    shop.table('[tool.tiercel.services.db]\nready = 1\nneeds = ["seed"]')
    shop.table('[tool.tiercel.projects."till:unit"]\nrequires = ["db"]')

    assert {task.name for task in plan(load(shop.root), ["till"]).tasks} == {"proto", "seed"}


def test_a_package_with_no_domains_needs_the_tasks_that_write_into_its_sources(empty):
    empty.write("src/shop/__init__.py")
    empty.write("pyproject.toml", task("gen", 'outputs = ["src/shop/gen.py"]') + task("docs", 'outputs = ["site"]'))

    assert [task.name for task in plan(load(empty.root)).tasks] == ["gen"]


def test_a_long_chain_of_tasks_loads(shop):
    shop.table(task("t0") + "".join(task(f"t{n}", f'needs = ["t{n - 1}"]') for n in range(1, 3000)))

    assert [task.name for task in task_plan(load(shop.root), ["t2999"]).tasks] == [f"t{n}" for n in range(3000)]


@pytest.mark.parametrize("seed", range(10))
def test_a_plan_has_just_what_its_goal_needs_and_its_graph_keeps_every_edge(shop, seed):
    chance, needs = random.Random(seed), {"shop:unit": [], "shop:e2e": []}
    for name in (f"t{number}" for number in range(12)):
        needs[name] = chance.sample(sorted(needs), chance.randint(0, 2))
    shop.table("".join(task(name, f"needs = {needs[name]}") for name in chance.sample([*needs][2:], 12)))
    wanted = [goal := chance.choice([*needs][2:])]
    for name in wanted:
        wanted += needs[name]

    planned = task_plan(load(shop.root), [goal])
    graph = graphs.tasks_graph(planned, Options(coverage=False))

    ids = {task.name: task.id for task in planned.tasks} | {b.project.id: b.project.id for b in planned.batches}
    assert ids.keys() == set(wanted)
    edges = {task.id: set(task.needs) for task in graph}
    assert all(ids[need] in edges[ids[name]] for name in ids for need in needs[name])
